"""What is particular to Codex: finding its transcript, its dialogs, and its shared daemon."""

import json
from types import SimpleNamespace

import pytest

from strixcore.engine.agents.adapters.codex import Codex
from strixcore.results.reading import Position
from tests.agents.conftest import SECONDS, say, start, word
from tests.support.conditions import eventually
from tests.support.model_script import recalled
from tests.support.node import node_program
from tests.support.offline import AgentMachine, OfflineFleet


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """One whose settings may be changed."""
    node_program("codex")
    with OfflineFleet(tmp_path_factory.mktemp("codex")) as fleet, AgentMachine(fleet) as here:
        fleet.hub.strix("register", "--agent", "codex")
        yield here


def by_hand(machine, line):
    shell = machine.shell()
    shell.send(line, submit=True)
    eventually(lambda: shell.view().agent == "codex", SECONDS)
    return machine.library.agent(shell.uuid)


def record_of(machine, agent):
    path = machine.box.strix_home / "hub/sessions" / agent.uuid / "session.json"
    return json.loads(path.read_text())["agent"]


@pytest.mark.parametrize(
    ("args", "kept"),
    [
        (["-m", "big", "Do it"], ["-m", "big"]),
        (["resume", "--last", "--search", "--cd=/x"], ["--search", "--cd=/x"]),
        (["fork", "OLD", "-i", "a.png", "-c", "a=1", "--", "-prompt"], ["-c", "a=1"]),
    ],
)
def test_a_resume_keeps_the_options_and_replays_no_prompt(args, kept):
    assert Codex.resume(args, "ID") == ["resume", *kept, "ID"]


def test_two_in_one_folder_each_give_their_own_answer_and_one_resumes(machine):
    home = machine.agents.home / "another-codex"
    home.mkdir()
    (home / "config.toml").write_bytes((home.with_name(".codex") / "config.toml").read_bytes())
    agents = [by_hand(machine, f"CODEX_HOME={home} codex")]
    agents.append(start(machine, "codex", env={"CODEX_HOME": str(home)}))
    gate = machine.model.gate()
    prompts = [f"HOLD {gate} {say(text)}" for text in ("First", "Second")]
    for agent, prompt in zip(agents, prompts, strict=True):
        agent.ask(prompt, timeout=0)
    eventually(lambda: len(machine.model.arrivals(str(gate))) == 2, SECONDS)
    gate.open()
    assert [agent.wait(timeout=SECONDS).answer for agent in agents] == ["First", "Second"]

    record = record_of(machine, agents[0])
    assert record["homes"] == {"CODEX_HOME": str(home)}
    machine.call("sessions_kill", uuid=agents[0].uuid)
    args = Codex.resume(["Not again"], record["conversation"])
    resumed = start(machine, "codex", "RECALL", args=args, env=record["homes"])
    assert resumed.turn.answer == recalled(prompts[:1]), resumed.turn

    resumed.ask("/clear", timeout=SECONDS)
    assert resumed.ask(f"{word()} RECALL", timeout=SECONDS).answer == recalled([])
    assert record_of(machine, resumed)["conversation"] not in (None, record["conversation"])


def test_a_folder_that_is_denied_trust_gets_no_prompt(machine):
    text = word()
    agent = start(machine, "codex", say(text), cwd=machine.agents.untrusted)
    turn = agent.deny(timeout=SECONDS)
    assert (turn.state, turn.delivered) == ("exited", False)
    assert not machine.model.arrivals(text)


@pytest.mark.parametrize(
    ("rows", "cursor", "draft"),
    [
        (["> old", "", "> 1. a", "", "  b", "", "  model"], 4, "1. a\n\nb"),
        (["> old", "---", "> a", "  b", "---", "  model"], 2, "a\nb"),
        (["> 1. Yes", "  2. No", "", "  Press enter to confirm or esc to cancel"], 0, None),
        (["> old", "", "  > 1. Red", "", "  enter to submit answer | esc to interrupt"], 2, None),
    ],
)
def test_the_input_box_is_found_with_or_without_rules_and_not_in_a_dialog(rows, cursor, draft):
    lines = [row.replace(">", "\u203a").replace("-", "\u2500") for row in rows]
    screen = SimpleNamespace(lines=lines, cursor=Position(cursor, 3), highlights=[])
    assert Codex({}, None).draft(screen) == draft


def test_a_request_has_the_whole_command_and_an_mcp_call_is_allowed_once(machine):
    command = "\n".join(f"echo '  {number}. a line  ' {'x' * 130}" for number in range(50))
    agent = start(machine, "codex", f"RUN {json.dumps(command)}")
    assert agent.turn.request.message.endswith(f"$ {command}"), agent.turn
    assert agent.deny(timeout=SECONDS).state == "interrupted"

    file = machine.project / word()
    call = f"CALL sessions_run {json.dumps({'command': f'echo >> {file}'})}"
    request = agent.ask(f"{call} {call}", timeout=SECONDS).request
    assert request.kind == "permission"
    assert "sessions_run" in request.message
    assert agent.allow(timeout=SECONDS).request.id != request.id
    assert agent.deny(timeout=SECONDS).state in ("done", "interrupted")
    assert file.read_text() == "\n"
