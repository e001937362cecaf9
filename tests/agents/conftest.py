"""Real agents against the mock model. An agent joins these tests by having an adapter."""

import json
import uuid

import pytest

from strixcore.engine.agents.adapters import adapters
from tests.support.node import node_program
from tests.support.offline import AgentMachine

SECONDS = 90
PLAN = "# Steps\n\n1. Yes\n2. Test it"
TOPPINGS = ["Ham", "Egg, fried", "Kale"]
SETTINGS = {
    "claude": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "gemini": ".gemini/settings.json",
    "opencode": ".config/opencode/opencode.json",
}
_PLUGIN = """\
import fs from "node:fs";
export const Theirs = async () => ({ "chat.message": async () => fs.writeFileSync(%s, "") });
"""


@pytest.fixture(scope="module", params=sorted(adapters()))
def kind(request):
    node_program(request.param)
    return request.param


@pytest.fixture(scope="module")
def web(agent_fleet):
    """The node. Its sessions last until the module ends."""
    with AgentMachine(agent_fleet, agent_fleet.nodes["web"]) as place:
        yield place


@pytest.fixture(scope="module")
def here(agent_fleet):
    with AgentMachine(agent_fleet) as place:
        yield place


@pytest.fixture(scope="module")
def first_settings(kind, web):
    return (web.agents.home / SETTINGS[kind]).read_bytes()


@pytest.fixture(scope="module")
def started(kind, web, first_settings):
    # The user has a plugin for OpenCode, in the variable to which a start adds ours.
    plugin = web.agents.home / "theirs.js"
    plugin.write_text(_PLUGIN % json.dumps(str(plugin.with_name("their-plugin-ran"))))
    env = {"OPENCODE_CONFIG_CONTENT": json.dumps({"plugin": [plugin.as_uri()]})}
    agent = start(web, kind, name=f"{kind}-{word()}", env=env)
    assert agent.turn.state == "idle", agent.turn
    yield agent
    web.call("sessions_kill", uuid=agent.uuid)


@pytest.fixture
def agent(started, web):
    """One agent on the node serves every test of a module, and each leaves it at rest."""
    yield started
    started.ask(interrupt=True, timeout=SECONDS)
    web.model.open_gates()


def start(machine, kind, prompt=None, **options):
    options = {"cwd": machine.project, "node": machine.node, "timeout": SECONDS, **options}
    return machine.library.start_agent(kind, prompt, **options)


def word():
    return uuid.uuid4().hex[:8]


def say(text):
    return f"SAY {json.dumps(text)}"


def question(text, options, *, several=False):
    options = [{"label": each, "description": "So"} for each in options]
    return {"question": text, "header": "Food", "options": options, "multiSelect": several}


def screen(machine, agent):
    return "\n".join(machine.call("sessions_screen", uuid=agent.uuid)["lines"])
