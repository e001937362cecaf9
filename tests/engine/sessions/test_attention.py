"""Attention, reports and events, with real programs on both kinds of machine."""

import base64
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore import Unavailable, ring
from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.machine import Gate
from tests.support.mcp import McpClient

LISTENS = "stty raw -echo; head -c1 >/dev/null; stty sane"


def report(state, message=""):
    return rf"printf '\033]7501;state={state}:msg={base64.b64encode(message.encode()).decode()}\a'"


def history(hub, session, last="exited"):
    """The kinds of its events, up to the first of that kind."""
    kinds = []
    for event in hub.events(after=0, sessions=[session.uuid], timeout=60):
        kinds.append(event.kind)
        if event.kind == last:
            break
    return kinds


def test_a_question_wants_attention_until_it_is_answered(machine):
    hub, events = machine.library, machine.library.events(kinds=["question"], timeout=60)
    session = machine.spawn("read -p 'Overwrite? ' x; exit 3", name=machine.folder.name)
    event = next(each for each in events if each.uuid == session.uuid)
    assert (event.message, event.name, event.node_id) == ("Overwrite?", session.name, machine.node)
    assert event.node == ("web" if machine.node else "local")
    session.wait()
    session.send("y")
    assert (session.view().attention, session.view().question) == ("question", "Overwrite?")
    session.send(submit=True)
    assert history(hub, session) == ["started", "question", "failed", "exited"]
    session.wait()
    session.screen()
    assert session.view().attention == "failed"
    assert session.dismiss().attention is None


def test_a_run_dismisses_its_own_result(machine):
    assert machine.call("sessions_get", uuid=machine.run("false")["uuid"])["attention"] is None
    shell = machine.shell()
    shell.run("false")
    assert (shell.view().attention, shell.view().last_exit_code) == (None, 1)
    ran = json.loads(machine.hub.strix("--json", "run", *machine.flags, "--", "true").stdout)
    assert machine.library.session(ran["results"][0]["uuid"]).view().attention is None


@pytest.mark.parametrize(
    ("command", "attention"),
    [
        ("python3 -q", None),
        ("vim --clean", None),
        ("seq 99 > long; true | less -X long", None),
        ("python3 -c 'import getpass; getpass.getpass()'", "question"),
        ("read -n1 -p 'Sure? '", "question"),
    ],
)
def test_real_programs_ask_or_only_wait(local, command, attention):
    need(command.split("|")[-1].split()[0].replace("read", "bash"))
    session = local.spawn(command)
    assert session.wait(timeout=60).reason == "needs_input"
    assert session.view().attention == attention


def test_top_has_one_state_and_raises_nothing(local):
    session = local.spawn(f"{need('top')} -d 0.9 -p 1")
    session.wait("PID", timeout=60)
    eventually(lambda: session.view().state == "needs_input")
    frames, states = session.view().end_cursor, set()
    while session.view().end_cursor < 3 * frames:
        states.add(session.view().state)
        time.sleep(0.02)
    session.kill()
    assert states == {"needs_input"}
    assert history(local.library, session) == ["started", "exited"]


def test_three_bells_are_three_events(machine):
    session = machine.spawn(r"for n in 1 2 3; do printf '\a'; sleep 0.05; done")
    assert history(machine.library, session) == ["started", *["notice"] * 3, "done", "exited"]


def test_the_title_folder_and_branch_are_those_of_now(machine):
    git = [need("git"), "-C", machine.folder]
    subprocess.run([*git, "init", "-qb", "first", "repo"], check=True)
    shell = machine.shell()
    shell.run(r"mkdir repo/sub; cd repo/sub; PS1='$ '; PROMPT_COMMAND=; printf '\e]0;mine\a'")
    view = shell.view()
    assert (view.title, view.current_dir) == ("mine", str(machine.folder / "repo/sub"))
    assert (view.branch, view.cwd) == ("first", str(machine.folder))
    subprocess.run([*git, "-C", "repo", "checkout", "-qb", "fix/second"], check=True)
    eventually(lambda: shell.view().branch == "fix/second")


def test_a_programs_reports_decide_its_state_and_wake_a_wait_once_each(machine):
    gate = Gate(machine.folder)
    asks = r"stty -echo; printf '\033]7501;?\a'; read -rd $'\a' reply; echo ${reply#*\?}"
    steps = [asks, report("working"), gate.waits, report("blocked", "Push?"), LISTENS]
    session = machine.spawn("; ".join([*steps, "stty raw", report("done", "Pushed"), LISTENS]))
    assert session.wait("states=idle,working,done,blocked,error", timeout=60).reason == "matched"
    eventually(lambda: session.view().status)
    gate.open()
    blocked = session.wait(timeout=60)
    assert (blocked.reason, blocked.guessed) == ("needs_input", False)
    assert (blocked.status.message, session.view().attention) == ("Push?", "blocked")
    assert session.wait(timeout=0.1).reason == "timeout"
    session.send("y")
    while (done := session.wait(timeout=60)).status.state != "done" or done.state == "running":
        assert done.reason != "timeout"
    assert (done.reason, session.view().attention) == ("needs_input", "done")
    assert history(machine.library, session, "done") == ["started", "blocked", "done"]


def test_two_clients_that_ask_the_same_get_the_same_answer(machine):
    gate = Gate(machine.folder)
    asker, ender = machine.spawn(f"echo hi; {gate.waits}; read x"), machine.spawn("read x")
    cursor = asker.wait("hi\n").next_cursor
    gate.open()
    asked = {"uuid": asker.uuid, "cursor": cursor, "timeoutMs": 30_000}
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: machine.call("sessions_wait", **asked), range(2))
    assert first == second
    assert first["reason"] == "needs_input"
    assert machine.call("sessions_wait", **{**asked, "timeoutMs": 0}) == first
    quiet = machine.call("sessions_wait", **{**asked, "timeoutMs": 50}, seen=first["event"])
    assert (quiet["reason"], quiet["event"]) == ("timeout", first["event"])

    hub, both, cursors = machine.library, [asker, ender], None
    for _ in both:
        cursors = hub.wait(both, cursors=cursors, timeout=30).cursors
    ender.kill()
    answers = [hub.wait(both, cursors=cursors, timeout=30) for _ in range(2)]
    assert [(each.uuid, each.reason) for each in answers] == [(ender.uuid, "exited")] * 2
    assert hub.wait(both, cursors=answers[0].cursors, timeout=0.05).reason == "timeout"


def test_what_happens_while_the_hub_is_down_is_told_once(sandbox):
    with sandbox.library() as hub:
        events = hub.events(timeout=120)
        gates = [Gate(sandbox.home, name) for name in "ab"]
        asker = hub.spawn(r"printf '\a'; read -p 'Go? ' x")
        agent = hub.spawn(f"{gates[0].waits}; {report('blocked', 'Push?')}; touch ~/up; sleep 99")
        job = hub.spawn(rf"{gates[1].waits}; printf '\a'; exit 3")
        eventually(lambda: asker.view().attention == "question")
        pid = job.view().shell_pid
        sandbox.kill()
        for gate in gates:
            gate.open()
        eventually(lambda: (sandbox.home / "up").exists() and not is_there(pid))
        for _ in range(2):
            sandbox.connect().close()
            assert job.wait(timeout=30).exit_code == 3
            views = [session.view() for session in (asker, agent, job)]
            assert [view.attention for view in views] == ["question", "blocked", "failed"]
            assert views[1].status.message == "Push?"
            sandbox.kill()
        sandbox.connect().close()
        job.dismiss()
        agent.kill()
        asker.kill()
        heard = {session.uuid: [] for session in (asker, agent, job)}
        while "exited" not in heard[asker.uuid]:
            event = next(events)
            heard[event.uuid].append(event.kind)
        assert list(heard.values()) == [
            ["started", "notice", "question", "exited"],
            ["started", "blocked", "exited"],
            ["started", "notice", "failed", "exited"],
        ]
        sandbox.kill()
        sandbox.connect().close()
        assert job.view().attention is None


def is_there(pid):
    return subprocess.run(["kill", "-0", str(pid)], capture_output=True).returncode == 0


def test_a_nodes_events_outlast_its_absence_and_names_and_cursors_hold(tmp_path):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub:
        node, gate = fleet.add_node("web"), Gate(tmp_path)
        old = hub.spawn("true", node="web", name="dev")
        assert history(hub, old)[-1] == "exited"
        hub.prune("web")
        here = hub.spawn("sleep 99", name="dev")
        shell = hub.spawn(node="web")
        shell.run("echo BUILD-$((1 - 1))K")
        shell.send(f"{gate.waits}; printf '\\a'; touch {tmp_path}/rang; cat", submit=True)
        history(hub, shell, "done")
        events = hub.events(node="web", kinds=["notice", "node_offline", "node_online"])
        with node.unreachable():
            assert next(events).kind == "node_offline"
            gate.open()
            eventually((tmp_path / "rang").exists)
            assert hub.session("dev").uuid == here.uuid
            away = hub.call("sessions_wait", uuid=shell.uuid, pattern="BUILD-0K", timeoutMs=0)
            assert away["reason"] == "unreachable"
        assert [next(events).kind for _ in range(2)] == ["node_online", "notice"]
        again = {"pattern": "BUILD-0K", "cursor": away["nextCursor"], "timeoutMs": 0}
        assert hub.call("sessions_wait", uuid=shell.uuid, **again)["reason"] == "timeout"
        lines = fleet.hub.strix("events", "--json", "--kind", "notice").stdout.splitlines()
        assert [json.loads(line)["uuid"] for line in lines] == [shell.uuid]


def test_a_name_means_the_last_that_ended_whatever_the_clock_said(sandbox):
    with sandbox.library() as hub:
        first = hub.run("true", name="build").uuid
        last = hub.run("false", name="build").uuid
        hub.stop()
        # As if the clock had been an hour ahead for the first.
        path = sandbox.strix_home / "hub/sessions" / first / "ring"
        extent = ring.Ring(path).extent()
        with path.open("r+b") as file:
            file.write(ring._pack(extent._replace(ended_at=extent.ended_at + 3600)))
        sandbox.connect().close()
        assert hub.session("build").uuid == last


def test_a_node_that_is_too_old_for_events_says_so(old_node):
    with pytest.raises(Unavailable, match="strix nodes update"):
        old_node.here("events_read", timeoutMs=0)
    session = old_node.spawn("read x")
    assert session.wait(timeout=60).reason == "needs_input"
    assert session.wait(timeout=0.1).reason == "timeout"
    assert session.view().attention == "question"
    with pytest.raises(Unavailable, match="strix nodes update"):
        session.dismiss()


@pytest.mark.parametrize(
    ("command", "flags", "status", "why"),
    [
        ("read -p 'Overwrite? ' x; exit 3", [], 123, "waiting for input"),
        ("read -p 'Overwrite? ' x; exit 3", ["--for-input"], 0, ""),
        ("read x", ["--json"], 123, ""),
        (r"printf '\a'; sleep 99", ["--json"], 123, ""),
        ("exit 3", ["--for-input"], 3, ""),
        ("true", [], 0, ""),
    ],
)
def test_the_wait_command_succeeds_only_for_what_was_awaited(local, command, flags, status, why):
    waited = local.hub.strix("sessions", "wait", local.spawn(command).uuid, *flags, status=status)
    assert why in waited.stderr


def test_a_prompt_with_no_status_does_not_pass_for_success(local):
    shell = local.shell()
    shell.send("bash --norc", submit=True)
    shell.wait(timeout=60)
    shell.send("false", submit=True)
    assert "not known" in local.hub.strix("sessions", "wait", shell.uuid, status=123).stderr
    local.hub.strix("sessions", "wait", shell.uuid, "--for-input")


def test_over_mcp_an_event_leaves_out_what_is_null(local):
    session = local.spawn("true")
    page = McpClient(local.hub).call("events_read", after=0, uuids=[session.uuid], kinds="started")
    assert set(page["events"][0]) == {"kind", "time", "node", "uuid"}


def test_a_brief_listing_has_the_live_and_the_wanted_in_a_line_each(machine):
    asker, failed = machine.spawn(f"read -p '{'Sure ' * 40}?' x"), machine.spawn("exit 3")
    seen = machine.run("true")
    asker.wait(timeout=60)
    failed.wait(timeout=60)
    mcp = McpClient(machine.hub)
    listed = mcp.call("sessions_list", nodeId=machine.node, brief=True)["sessions"]
    views = {view["uuid"]: view for view in listed}
    assert seen["uuid"] not in views
    assert views[asker.uuid]["attention"] == "question"
    assert (views[failed.uuid]["attention"], views[failed.uuid]["exitCode"]) == ("failed", 3)
    assert len(json.dumps(views[asker.uuid])) < 220
    fleet = mcp.call("sessions_list_all_nodes", brief=True)["nodes"]
    assert (fleet[-1]["node"], fleet[-1]["sessions"]) == (seen["node"], listed)
    assert seen["node"] == ("web" if machine.node else "local")


def test_a_name_in_a_filter_takes_in_the_next_session_of_that_name(local):
    hub, name = local.library, local.folder.name
    hub.run("true", name=name)
    events = hub.events(sessions=[name], kinds=["exited"], timeout=60)
    hub.run("exit 2", name=name)
    assert next(events).exit_code == 2
