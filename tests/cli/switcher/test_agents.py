"""Starting, allowing, denying and reviewing a real agent from the switcher."""

import json
import time

from strix_frontends.cli.switcher.approval import READING_SECONDS
from tests.support.conditions import eventually
from tests.support.node import node_program
from tests.support.offline import AgentMachine


def read(window, request):
    """Wait until the request is shown with its keys, and for as long as it takes to read."""
    eventually(lambda: request in _below_the_list(window) and "y allow" in window.lines[-2], 90)
    time.sleep(READING_SECONDS)


def _below_the_list(window):
    """The row on which a request starts."""
    lines = window.lines
    return next((lines[at + 1] for at, line in enumerate(lines) if line.startswith("─ ")), "")


def test_an_agent_on_a_node_from_its_start_to_its_diff(agent_fleet, switcher):
    node_program("claude")
    with AgentMachine(agent_fleet, agent_fleet.nodes["web"]) as web, switcher(web.hub) as window:
        window.shows("q quit")
        eventually(lambda: "Strix" in window.lines[0])
        long = json.dumps("touch long.txt" + "\necho more" * 30 + "\necho the-last-line")
        prompt = f"SHELL first.txt RUN {long} SHELL denied.txt"
        window.type(f"a\t{prompt}\tswitched\t\x1b[C\t{web.project}\tfrom-switcher\r")
        window.selects("switched", "web")
        read(window, "first.txt")
        # The second is for a request that nobody has seen.
        window.type("yy")
        read(window, "long.txt")
        window.type("y")
        window.shows("switched asks")
        time.sleep(READING_SECONDS)
        window.type("y")
        window.shows("Read it to its end first")
        assert web.call("agents_get", uuid="switched")["request"]["message"].count("more") == 30
        window.type("G")
        window.shows("the-last-line")
        window.type("y")
        read(window, "denied.txt")
        window.type("n")
        window.shows("Denied: switched")
        window.lacks("y allow")
        window.type("d")
        window.shows("+++ b/first.txt")
        window.shows("added    long.txt")
        assert "denied.txt" not in "\n".join(window.lines)
        web.library.remove_agent("switched", force=True)
