"""The switcher in a real terminal."""

import os
import re
import signal
import time
from pathlib import Path

import pytest

from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.machine import Gate, Machine
from tests.support.sandbox import Sandbox
from tests.support.window import Window

BACK, DOWN = "\x1d", "\x1b[B"


@pytest.fixture(scope="module")
def own_hub(tmp_path_factory):
    """The shared one has other tests' sessions in its list."""
    with Sandbox(tmp_path_factory.mktemp("switcher") / "home") as box:
        yield box


@pytest.fixture
def here(own_hub, tmp_path):
    with Machine(own_hub, tmp_path) as place:
        place.library.prune()
        yield place


def asking(here, name):
    session = here.spawn(f"read -p 'Deploy {name}? ' it; echo got-$it; sleep 1000", name=name)
    assert session.wait(timeout=30).reason == "needs_input"
    return session


def test_it_starts_on_who_needs_you_and_comes_back_to_the_next(here, switcher):
    asking(here, "older")
    asking(here, "newer")
    gate = Gate(here.folder)
    here.spawn(f"{gate.waits}; read -p 'Third? '", name="late")
    with switcher(here.hub) as window:
        window.selects("newer", "question", "Deploy")
        window.shows("2 need you")
        window.shows("\nDeploy newer?")
        window.type("\r")
        window.lacks("need you")
        window.shows("Deploy newer?")
        window.type("yes\r")
        window.shows("got-yes")
        window.type(BACK)
        window.selects("older")
        gate.open()
        eventually(lambda: "late" in window.lines[2] and "Third?" in window.lines[2])
        assert "older" in window.selected
        window.type("\t")
        window.selects("late")
        window.type("q")
        assert window.status() == 0
        assert window.is_restored()


def test_it_filters_renames_dismisses_reads_and_kills(here, switcher):
    here.spawn("echo the-end; exit 3", name="build").wait(timeout=30)
    dev, other = here.spawn("sleep 1000", name="dev"), here.spawn("sleep 1000", name="other")
    with switcher(here.hub) as window:
        window.selects("build", "failed")
        window.type("m")
        window.selects("build", "exited")
        window.type("\r")
        window.shows("─ build ─")
        window.shows("the-end")
        window.type("q/dev")
        window.shows("1 of 3")
        window.type("\trother\r")
        window.shows("is called 'other'")
        window.escape(closes="1 of 3")
        window.type("r\x1b[200~api\x1b[201~\r")
        window.selects("api")
        window.type("x")
        window.shows("Kill api")
        # Neither another key nor a paste is a yes.
        window.type("\r\x1b[200~xy\x1b[201~?")
        window.shows("Kill it, after a question")
        assert not dev.view().exited
        window.type("qxy")
        window.selects("api", "exited")
        assert not other.view().exited


def test_it_starts_a_shell_and_keeps_the_form_after_an_error(here, switcher):
    with switcher(here.hub) as window:
        window.shows("No sessions yet")
        window.type("swork\tmissing\r")
        window.shows("missing")
        eventually(lambda: re.search(r"Folder +missing\n.*missing", "\n".join(window.lines)))
        window.type(f"\x15{here.folder}\r")
        window.lacks("New shell")
        window.shows("$" if os.getuid() else "#")
        window.type("echo in-$PWD\r")
        eventually(lambda: f"in-{here.folder}" in here.library.session("work").text())
        window.type("exit\r")
        window.selects("work", "exited")


def test_the_mouse_selects_scrolls_presses_keys_and_attaches(here, switcher):
    for name in "three", "two", "one":
        here.spawn(f"echo I am {name}; sleep 1000", name=name)
    with switcher(here.hub, env={"NO_COLOR": "1"}) as window:
        window.selects("one")
        window.type("\x1b[<65;5;5M")
        window.selects("two")
        window.click("three")
        window.shows("\nI am three")
        window.click("r rename")
        window.shows("Rename three")
        window.click("esc cancel")
        window.lacks("Rename three")
        window.resize(140, 40)
        eventually(lambda: re.search("x kill +tab next", window.lines[-1]))
        assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])(;\d+)*m", window.output)
        window.click("one", times=2)
        eventually(lambda: "I am one" in window.lines and "Strix" not in window.lines[0])


def test_what_a_session_prints_stays_text(here, switcher):
    title, clipboard = r"\e]2;TITLE\a", r"\e]52;c;YQ==\a"
    report = r"\e]7501;state=blocked:msg=$(printf 'ask\e]2;x\a\xc2\x9b2J' | base64)\a"
    here.spawn(f'printf "{title}{clipboard}\\e[31mred{report}"; read').wait(timeout=30)
    with switcher(here.hub) as window:
        window.shows("\nred")
        assert not re.search(rb"\x1b\](2|52);|\xc2\x9b", window.output)
        at = window.lines.index("red")
        assert next(window.emulator.styled_rows(range(at, at + 1)))[0].style.fg == 1


@pytest.mark.parametrize(
    ("number", "is_attached"),
    [(signal.SIGTERM, False), (signal.SIGINT, False), (signal.SIGHUP, True)],
)
def test_a_signal_leaves_the_terminal_as_it_was(here, switcher, number, is_attached):
    here.spawn(r"printf '\e[?1049h\e[?1000h\e[?25lfull'; sleep 1000")
    with switcher(here.hub) as window:
        window.shows("\nfull")
        if is_attached:
            window.type("\r")
            eventually(lambda: window.lines[0] == "full")
        window.process.send_signal(number)
        assert window.status() == 128 + number
        assert window.is_restored()


def test_a_fault_leaves_the_terminal_as_it_was_and_says_so(here, switcher, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from strix_frontends.cli.switcher.listing import Listing\nListing.hold = None\n"
    )
    with switcher(here.hub, env={"PYTHONPATH": str(tmp_path), "STRIX_DEBUG": ""}) as window:
        window.shows("No sessions yet")
        window.type("j")
        assert window.status() == 1
        assert window.is_restored()
        assert window.lines[0].startswith("strix: TypeError")


def test_without_a_terminal_it_is_the_help_and_a_name_attaches_at_once(here):
    assert "commands:" in here.hub.strix(status=2).stderr
    assert "strix sessions list" in here.hub.strix("attach", status=2).stderr
    here.spawn("echo ready; read; exit 7", name="dev")
    with Window(here.hub, "strix", "attach", "dev", env={"PYTHONPROFILEIMPORTTIME": "1"}) as window:
        eventually(lambda: window.lines and b"ready" in window.output)
        window.type("\r")
        assert window.status() == 7
        assert b"live_fleet" in window.output
        assert b"urwid" not in window.output


def test_it_goes_on_through_restarts_of_the_hub_and_an_offline_node(tmp_path, switcher):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub:
        web = fleet.add_node("web")
        far = hub.spawn(
            "read -p 'Go? '; echo went; read; echo on; sleep 99", node="web", name="far"
        )
        far.wait(timeout=30)
        hub.spawn("sleep 1000", name="near")
        with switcher(fleet.hub) as window:
            window.shows("far ")
            window.type("/far\t")
            window.selects("far", "web", "question")
            window.shows("\nGo?")
            with web.unreachable():
                window.selects("far", "offline")
                window.shows("web is offline")
                window.shows("Out of reach")
                assert "enter attach" not in window.lines[-2]
            hub.sessions("web")
            window.selects("far", "question")
            dead = fleet.hub.pid("hub.lock")
            fleet.hub.kill()
            eventually(lambda: window.lines and _hub_other_than(fleet.hub, dead))
            fleet.await_online(web)
            far.send("", submit=True)
            window.shows("\nwent")
            fleet.hub.strix("hub", "stop")
            window.shows("the hub is stopped")
            assert not (fleet.hub.strix_home / "hub.sock").exists()
            fleet.hub.strix("hub", "start")
            fleet.await_online(web)
            far.send("", submit=True)
            window.shows("\non")
            window.lacks("stopped")
            os.kill(fleet.hub.pid("hub.lock"), signal.SIGSTOP)
            window.type("rlater\rq")
            assert window.status() == 0
            assert window.is_restored()


def _hub_other_than(box, pid):
    return (box.strix_home / "hub.lock").read_text().strip() not in ("", str(pid))


def _wake_ups(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/status")
    return [re.findall(r"ctxt_switches:\s+(\d+)", each.read_text()) for each in tasks]


def test_with_500_sessions_it_answers_keys_and_at_rest_does_nothing(here, switcher):
    for number in range(500):
        here.spawn("exec sleep 1000", shell="/bin/sh", name=f"job-{number}")
    with switcher(here.hub) as window:
        window.shows("500 sessions")
        window.type(DOWN * 300)
        window.selects("job-199")
        window.type("/job-42\x7f\x7f250\t")
        window.selects("job-250")

        def is_at_rest():
            before = window.lines, len(window.output), _wake_ups(window.process.pid)
            time.sleep(1.5)
            return before == (window.lines, len(window.output), _wake_ups(window.process.pid))

        eventually(is_at_rest)
    here.hub.strix("hub", "stop", "--kill-sessions")


def test_a_node_of_the_last_release_has_its_question_and_preview(old_node, switcher):
    old_node.spawn("read -p 'Still there? '", name="on-old-node").wait(timeout=30)
    with switcher(old_node.hub) as window:
        window.shows("Strix")
        window.type("/on-old-node\t")
        window.selects("old", "question")
        window.shows("\nStill there?")
