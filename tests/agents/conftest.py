"""Real agents against the mock model. An agent joins these tests by having an adapter."""

import json
import uuid

import pytest

from strixcore.engine.agents.adapters import adapters
from tests.support.node import node_program
from tests.support.offline import AgentMachine

SECONDS = 90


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
def started(kind, web):
    agent = start(web, kind, name=f"{kind}-{word()}")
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


def screen(machine, agent):
    return "\n".join(machine.call("sessions_screen", uuid=agent.uuid)["lines"])
