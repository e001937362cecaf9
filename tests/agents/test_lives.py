"""Each real agent from its start to its end: by a call or by hand, and through restarts."""

import hashlib
import json
import os
import signal
import subprocess

import pytest

from strixcore import BadRequest
from tests.agents.conftest import SECONDS, SETTINGS, say, start, word
from tests.support.conditions import eventually
from tests.support.model_script import RAN
from tests.support.node import node_program
from tests.support.offline import AgentMachine, OfflineFleet
from tests.support.stdio_client import StdioClient


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """One whose daemons may be killed, and whose settings may be changed."""
    with OfflineFleet(tmp_path_factory.mktemp("lives")) as fleet:
        fleet.add_node("web")
        yield fleet


def record_of(box, daemon, uuid):
    path = box.strix_home / daemon / "sessions" / uuid / "session.json"
    return json.loads(path.read_text())["agent"]


def add_users_hook(kind, settings, command):
    if kind == "codex":
        add_trusted_codex_hook(settings, command)
    elif event := {"claude": "Stop", "gemini": "AfterAgent"}.get(kind):
        hooks = {event: [{"hooks": [{"type": "command", "command": command}]}]}
        settings.write_text(json.dumps({**json.loads(settings.read_text()), "hooks": hooks}))


def add_trusted_codex_hook(settings, command):
    hook = {"async": False, "command": command, "timeout": 60, "type": "command"}
    identity = json.dumps({"event_name": "stop", "hooks": [hook]}, separators=(",", ":"))
    with settings.open("a") as file:
        file.write(
            f'[[hooks.Stop]]\nhooks = [{{type = "command", command = "{command}", timeout = 60}}]\n'
            f'[hooks.state."{settings}:stop:0:0"]\n'
            f'trusted_hash = "sha256:{hashlib.sha256(identity.encode()).hexdigest()}"\n'
        )


# OpenCode asks for no trust, and needs no account.
but_opencode = pytest.mark.parametrize("kind", ["claude", "codex", "gemini"], indirect=True)


@but_opencode
def test_a_prompt_is_held_behind_the_trust_dialog_and_a_death_ends_its_turn(kind, web):
    text, folder = word(), web.agents.untrusted.with_name(word())
    folder.mkdir()
    subprocess.run(["git", "init", "-q", folder], check=True)
    agent = start(web, kind, say(text), cwd=folder)
    turn = agent.turn
    assert (turn.state, turn.delivered, turn.request.kind) == ("blocked", False, "trust"), turn
    assert not web.model.arrivals(text)
    eventually(lambda: web.call("sessions_get", uuid=agent.uuid).get("status"))
    with pytest.raises(BadRequest, match="asking for a permission"):
        web.call("sessions_send_input", uuid=agent.uuid, text="Hello", submit=True)
    turn = agent.allow(timeout=SECONDS)
    assert (turn.state, turn.delivered, turn.answer) == ("done", True, text), turn
    assert len(web.model.arrivals(text)) == 1

    gate = web.model.gate()
    agent.ask(f"HOLD {gate}", timeout=0)
    gate.await_reached()
    os.killpg(web.call("sessions_get", uuid=agent.uuid)["shellPid"], signal.SIGKILL)
    turn = agent.wait(timeout=SECONDS)
    assert (turn.state, turn.delivered) == ("exited", True)
    assert "exited with 137" in turn.error
    with pytest.raises(BadRequest, match="session_exited"):
        agent.ask("Hello")


@but_opencode
def test_one_that_is_signed_out_says_so(kind, here):
    agent = start(here, kind, "Hello", env=here.agents.signed_out(kind))
    turn = agent.turn
    here.call("sessions_kill", uuid=agent.uuid)
    assert (turn.request and turn.request.kind == "auth") or "log" in turn.error, turn


def test_one_started_by_hand_on_a_node_is_driven_through_restarts_until_it_dies(kind, fleet):
    """One agent goes through it all, since a start costs more than many turns."""
    hub, node, name = fleet.hub, fleet.nodes["web"], word()
    if kind in ("gemini", "opencode"):
        node.strix("register", "--agent", kind)
    settings, theirs = node.home / SETTINGS[kind], node.home / f"{kind}-hook-ran"
    add_users_hook(kind, settings, f"echo >> {theirs}")
    before = settings.read_bytes()
    with AgentMachine(fleet, node) as web:
        shell = web.shell(name=name)
        shell.send(kind, submit=True)
        eventually(lambda: shell.view().agent == kind, SECONDS)
        assert not (record_of(node, "node", shell.uuid) or {}).get("conversation")
        check_a_turn_with_no_daemon(fleet, name, lambda: kind == "opencode" or theirs.exists())
        check_a_request_through_a_restart(fleet, name, shell.uuid)
        check_the_command_line(hub, name, kind)
        assert record_of(node, "node", shell.uuid)["conversation"]
        check_a_death_in_a_shell(fleet, name)
    assert settings.read_bytes() == before
    if kind in ("gemini", "opencode"):
        node.strix("register", "--uninstall", "--agent", kind)
        ours = ".gemini/*/strix*" if kind == "gemini" else ".config/opencode/*/strix*"
        assert not list(node.home.glob(ours))


def check_a_turn_with_no_daemon(fleet, name, has_their_hook_run):
    hub, node, gate, text = fleet.hub, fleet.nodes["web"], fleet.model.gate(), word()
    asking = hub.popen("strix", "agents", "ask", name, f"HOLD {gate} {say(text)}", stdout=-1)
    gate.await_reached()
    with node.unreachable():
        node.kill_strixd()
        hub.kill()
        gate.open()
        eventually(lambda: fleet.model.arrivals(text)[0].finished)
        eventually(has_their_hook_run)
    assert asking.communicate(timeout=SECONDS)[0].decode() == f"{text}\n"
    assert len(fleet.model.arrivals(text)) == 1


def check_a_request_through_a_restart(fleet, name, uuid):
    hub = fleet.hub
    with StdioClient(hub, "strix", "mcp") as tools:
        turn = tools.call("agents_ask", uuid=name, prompt=f"SHELL {word()}")
        assert "error" not in turn
        fleet.nodes["web"].kill_strixd()
        assert tools.call("agents_wait", uuid=name)["request"] == turn["request"]
        assert hub.call("sessions_get", uuid=name)["attention"] == "blocked"
        request = turn["request"]["id"]
        turn = tools.call("agents_answer", uuid=name, requestId=request, decision="allow")
        assert (turn["answer"], turn["node"]) == (RAN, "web")
    # A node's events reach the hub by another way than its answers.
    wanted = {"after": 0, "uuids": [uuid], "kinds": ["done", "blocked"]}
    eventually(lambda: len(hub.call("events_read", **wanted)["events"]) >= 3)
    told = hub.call("events_read", **wanted)["events"]
    assert [each["kind"] for each in told] == ["done", "blocked", "done"]


def check_the_command_line(hub, name, kind):
    file, answer = word(), "a\tb"
    asked = hub.strix("agents", "ask", name, "-", input=f"SHELL {file} {say(answer)}", status=123)
    assert f"tee -a {file}" in asked.stderr
    rows = hub.strix("agents", "list").stdout.splitlines()
    assert [name, kind, "web", "blocked"] in [row.split()[:4] for row in rows]
    hub.strix("agents", "allow", name)
    assert hub.strix("agents", "wait", name).stdout == f"{answer}\n"
    assert "stale_request" in hub.strix("agents", "deny", name, status=1).stderr


def check_a_death_in_a_shell(fleet, name):
    hub, gate = fleet.hub, fleet.model.gate()
    hub.strix("agents", "ask", name, f"HOLD {gate}", "--timeout", "0.1", status=124)
    gate.await_reached()
    with open(f"/proc/{hub.call('sessions_get', uuid=name)['shellPid']}/stat") as stat:
        os.killpg(int(stat.read().rpartition(")")[2].split()[5]), signal.SIGKILL)
    assert "exited with 137" in hub.strix("agents", "wait", name, status=1).stderr
    view = hub.call("sessions_get", uuid=name)
    assert (view.get("agent"), view.get("status")) == (None, None)
    assert "agent_exited" in hub.strix("agents", "ask", name, "Hello", status=1).stderr


def test_claude_with_its_hooks_off_gives_the_screen_and_says_so(here):
    agent = start(here, "claude", say("Seen"), args=["--settings", '{"disableAllHooks": true}'])
    assert (agent.turn.state, agent.turn.delivered) == ("done", True)
    assert "\u25cf Seen" in agent.turn.answer
    assert "screen's text" in agent.turn.hint
    assert "tee -a" in agent.ask(f"SHELL {word()}", timeout=SECONDS).request.message
    assert RAN in agent.allow(timeout=SECONDS).answer
    here.call("sessions_kill", uuid=agent.uuid)


def test_claude_with_its_reports_off_goes_by_its_hooks_past_a_start_up_menu(fleet):
    with AgentMachine(fleet) as here:
        state = here.agents.home / ".claude.json"
        state.write_text(state.read_text().replace("hasSeenAutoDefaultNudge", "other"))
        env = {"CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1"}
        agent = start(here, "claude", f"SHELL {word()}", env=env)
        request = agent.turn.request
        assert (request.kind, agent.turn.delivered) == ("question", False)
        assert "auto mode" in request.message
        assert agent.answer(request.options[1], timeout=SECONDS).request.kind == "permission"
        assert here.call("sessions_get", uuid=agent.uuid)["attention"] == "blocked"
        assert agent.allow(timeout=SECONDS).answer == RAN
        assert "auto" not in (here.agents.home / SETTINGS["claude"]).read_text()


def test_an_agent_supervises_two_others_on_two_nodes_at_one_call_a_step(fleet):
    fleet.hub.strix("register", "--agent", "claude")
    node_program("codex")
    starts, answers, files = [], [], []
    for kind, node in ("codex", fleet.nodes["web"]), ("claude", fleet.add_node("other")):
        files.append(file := fleet.agents[node].project / word())
        begin = {"agent": kind, "node": node.name, "cwd": str(file.parent)}
        starts.append(f"CALL agents_start {json.dumps({**begin, 'prompt': f'SHELL {file.name}'})}")
        allow = {"uuid": f"<{len(starts)}.uuid>", "requestId": f"<{len(starts)}.request.id>"}
        answers.append(f"CALL agents_answer {json.dumps({**allow, 'decision': 'allow'})}")
    report = "<3.agent> on <3.node>: <3.answer> <4.agent> on <4.node>: <4.answer>"
    script = " ".join([*starts, *answers, say(report)])
    with AgentMachine(fleet) as here:
        turn = start(here, "claude", script, args=["--allowedTools", "mcp__strix"]).turn
    assert turn.answer == f"codex on web: {RAN} claude on other: {RAN}", turn
    assert [len(file.read_text().splitlines()) for file in files] == [1, 1]
    [arrival] = fleet.model.arrivals(report)
    results = [each.text for each in arrival.conversation if each.role == "result"]
    assert len(results) == 4
    assert max(map(len, results)) < 1000
