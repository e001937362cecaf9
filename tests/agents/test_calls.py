"""What holds for any agent, shown with a stand-in that starts at once."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from strixcore import BadRequest, NotFound, Unavailable
from strixcore.engine import ops
from strixcore.engine.agents.adapter import hook_command
from strixcore.engine.agents.adapters import adapters
from strixcore.engine.agents.hooks import Hooks
from strixcore.engine.dispatch.schema import describe_tool
from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.sshd import Sshd
from tests.support.window import Window

STAND_IN = Path(__file__).with_name("stand_in.py")
CLEAR = b"\x1b]7501;state=clear\x1b\\"


@pytest.fixture
def env(tmp_path):
    (program := tmp_path / "claude").write_text(f"#!{sys.executable} -S\n{STAND_IN.read_text()}")
    program.chmod(0o755)
    os.mkfifo(tmp_path / "go")
    return {"PATH": str(tmp_path)}


def start(machine, env, prompt=None, **options):
    options = {"cwd": machine.folder, "node": machine.node, "env": env, "timeout": 60, **options}
    return machine.library.start_agent("claude", prompt, **options)


def test_a_missing_agent_is_named_with_its_remedy_and_leaves_no_session(machine):
    before = machine.library.sessions(machine.node)
    with pytest.raises(NotFound, match=r"agent_not_found: claude .*npm install"):
        start(machine, {"PATH": "/nonexistent"})
    assert len(machine.library.sessions(machine.node)) <= len(before)


def test_a_session_with_no_agent_and_a_prompt_with_a_key_in_it_are_refused(local, env):
    with pytest.raises(BadRequest, match="not_an_agent"):
        local.call("agents_ask", uuid=local.spawn("cat").uuid, prompt="Hello")
    with pytest.raises(BadRequest, match="bad_prompt"):
        start(local, env, "Hello\x1b[201~\r")


def test_a_node_that_is_too_old_says_so(old_node):
    with pytest.raises(Unavailable, match="strix nodes update"):
        start(old_node, None)


def test_one_that_exits_as_it_starts_gives_its_last_words(local, env):
    (local.folder / "claude").write_text("#!/bin/sh\necho unknown option; exit 2\n")
    turn = start(local, env, "Hello").turn
    assert (turn.state, turn.delivered, turn.answer) == ("exited", False, "unknown option")
    assert turn.error == "Claude Code exited with 2"


def test_an_unknown_version_gives_the_screen_and_a_repeated_call_acts_once(machine, env):
    asked = {"agent": "claude", "cwd": str(machine.folder), "env": env, "key": os.urandom(8).hex()}
    first, again = (machine.here("agents_start", prompt="one", **asked) for _ in range(2))
    assert first == again
    assert (first["state"], first["delivered"]) == ("done", True)
    assert "unknown to Strix" in first["hint"]
    for _ in range(2):
        turn = machine.call("agents_ask", uuid=first["uuid"], prompt="two", key="second")
        assert turn["answer"].splitlines()[1:] == ["took one", "took two"]


def test_a_wait_on_several_neither_repeats_nor_misses_one(local, env):
    hub = local.library
    begun = [start(local, env, prompt, timeout=0) for prompt in ("hold", "one")]
    slow, quick = begun
    turn = hub.wait_for_agents(begun, timeout=60)
    assert (turn.uuid, turn.state) == (quick.uuid, "done")
    assert hub.wait_for_agents(begun, after=turn.next, timeout=0).state == "working"

    (local.folder / "go").write_text("")
    slow.wait(timeout=60)
    quick.ask("two", timeout=60)
    quick.ask("ask", timeout=60)
    heard = []
    for _ in range(3):
        turn = hub.wait_for_agents(begun, after=turn.next, timeout=60)
        heard.append((turn.uuid, turn.request.message if turn.request else turn.answer.split()[-1]))
    assert sorted(heard) == sorted(
        [(slow.uuid, "hold"), (quick.uuid, "two"), (quick.uuid, "rm it")]
    )
    assert hub.wait_for_agents(begun, after=turn.next, timeout=0).next == turn.next

    # A dialog that the adapter does not know gets no key that might be a lasting yes.
    with pytest.raises(BadRequest, match="unknown_dialog"):
        quick.allow()
    local.call("sessions_send_input", uuid=quick.uuid, text="n")
    assert quick.wait(after=quick.turn.next, timeout=60).answer.endswith("took 6e")


def test_a_look_at_an_agent_that_has_just_blocked_finds_its_request(local, env):
    after = local.call("events_read", timeoutMs=0)["next"]
    agent = start(local, env, "ask", timeout=0)
    local.call("events_read", after=after, uuids=[agent.uuid], kinds=["blocked"], timeoutMs=60_000)
    assert agent.wait(timeout=0).request.message == "rm it"


def test_the_command_line_passes_arguments_on(local, env):
    where = "--cwd", local.folder, "--env", f"PATH={env['PATH']}"
    done = local.hub.strix(
        "agents", "start", "claude", *where, "hi", "--wait", "--", "--json", "-q"
    )
    assert done.stdout == "arguments: ['--json', '-q']\ntook hi\n"


def test_an_attached_terminal_is_given_the_reports_and_has_them_cleared(local, env):
    shell = local.shell()
    shell.send(f"{local.folder}/claude", submit=True)
    eventually(lambda: shell.view().agent == "claude")
    with Window(local.hub, "strix", "sessions", "attach", shell.uuid) as window:
        window.shows("arguments")
        eventually(lambda: window.lines and b"]7501;state=idle:app=claude-code" in window.output)
        window.type("ask\r")
        eventually(lambda: window.lines and b"state=blocked" in window.output)
        local.call("sessions_kill", uuid=shell.uuid, signal="TERM")
        eventually(lambda: window.lines and CLEAR in window.output.rpartition(b"=blocked")[2])
        window.type("printf '\\e]7501;state=working\\a'; cat\r")
        eventually(lambda: window.lines and b"state=working\a" in window.output)
        window.type("\x1d")
        assert window.status() == 0
        assert CLEAR in window.output.rpartition(b"state=working\a")[2]


def test_a_flood_of_reports_holds_up_no_other_agent(local, env):
    states = "".join(f"\\033]7501;state={each}:app=claude\\007" for each in ("working", "done"))
    agent = start(local, env, "one")
    flood = local.spawn(f"yes \"$(printf '{states}')\"")
    eventually(lambda: flood.view().agent)
    assert agent.ask("two", timeout=60).answer.endswith("took two")


def test_a_hook_is_silent_outside_strix_and_waits_on_disk_for_a_daemon(tmp_path):
    hooks = Hooks(tmp_path / "it's here")
    os.close(hooks.open())
    inside = {"STRIX_HOOKS": str(hooks.folder), "STRIX_SESSION": "one", "CLAUDE_CONFIG_DIR": "/c"}
    for number, env in enumerate([{}, inside, inside]):
        payload = json.dumps({"number": number, "text": "é" * 100_000}).encode()
        done = subprocess.run(
            hook_command("claude"), shell=True, env=env, input=payload, capture_output=True
        )
        assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert [hook.read() for hook in hooks.waiting("one")] == [
        ({"number": number, "text": "é" * 100_000}, {"CLAUDE_CONFIG_DIR": "/c"})
        for number in (1, 2)
    ]


def test_claude_resumes_with_its_other_arguments():
    args = ["--model", "opus", "-c", "--resume", "old", "--session-id=x", "--verbose"]
    resumed = adapters()["claude"].resume(args, "new")
    assert resumed == ["--model", "opus", "--verbose", "--resume", "new"]


def test_stored_turns_of_format_1_open(sandbox):
    uuid = "002e3b6b-ef6f-4c46-9ee0-eb396eede8f2"
    sandbox.strix_home.mkdir(mode=0o700, exist_ok=True)
    sample = Path(__file__).parents[1] / "fixtures/agents-1"
    shutil.copytree(sample, sandbox.strix_home / "hub/sessions" / uuid)
    turn = sandbox.call("agents_wait", uuid="fix", after=f"{uuid[:8]}:1")
    assert (turn["agent"], turn["state"], turn["answer"]) == ("claude", "done", "The command ran.")


def test_one_behind_ssh_has_its_status_and_takes_a_prompt(local, env):
    with Sshd(local.folder / "sshd", {"HOME": local.folder}) as sshd:
        sshd.need_terminals()
        session = local.spawn(f"{sshd.ssh_command} -t direct {local.folder}/claude")
        eventually(lambda: session.view().agent == "claude")
        turn = local.library.agent(session.uuid).ask("ask", timeout=60)
        assert (turn.state, turn.request.message) == ("blocked", "rm it")
        assert (session.view().attention, session.view().status.kind) == ("blocked", "permission")


def test_the_four_tools_are_cheap_to_list():
    names = ("agents_start", "agents_ask", "agents_wait", "agents_answer")
    listed = [describe_tool(ops.table()[name]) for name in names]
    assert len(json.dumps(listed, separators=(",", ":"))) <= 2_600


def test_a_prompt_that_a_dead_hub_sent_is_not_called_refused_while_its_node_is_away(tmp_path, env):
    with Fleet(tmp_path / "fleet") as fleet:
        hub, node = fleet.hub, fleet.add_node("web")
        with hub.library() as library:
            uuid = library.start_agent("claude", cwd=tmp_path, node="web", env=env).uuid
        asking = hub.popen("strix", "agents", "ask", uuid, "hold", stdout=subprocess.PIPE)
        with open(tmp_path / "go", "w"), node.unreachable():
            hub.kill()
            fleet.await_cause(node, "unreachable")
            with pytest.raises(Unavailable, match="node_offline"):
                hub.call("agents_ask", uuid=uuid, prompt="Another")
        assert asking.communicate(timeout=60)[0].count(b"took hold") == 1
