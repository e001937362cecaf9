import json
import subprocess

import pytest

from tests.support.machine import Gate


def spawn(machine, *arguments):
    return machine.hub.strix("sessions", "spawn", *machine.flags, *arguments).stdout.strip()


def test_spawn_send_wait_read_and_kill(machine):
    strix, uuid = machine.hub.strix, spawn(machine, "--env", "WHO=you", "--cwd", machine.folder)
    strix("sessions", "send", uuid[:8], 'echo "hi $WHO in $PWD"; (exit 3)', "--submit")
    assert f"hi you in {machine.folder}\n" in strix("sessions", "wait", uuid, status=3).stdout
    assert "hi you" in strix("sessions", "read", uuid).stdout
    assert b"\r\n" in strix("sessions", "read", uuid, "--raw", text=False).stdout
    assert machine.hub.json("sessions", "kill", uuid) == {"killed": True}


def test_wait_exits_with_124_at_its_timeout_and_1_if_the_pattern_never_comes(machine):
    strix = machine.hub.strix
    strix("sessions", "wait", spawn(machine, "--cmd", "sleep 99"), "--timeout", "0.1", status=124)
    strix("sessions", "wait", spawn(machine, "--cmd", "true"), "--pattern", "ready", status=1)


@pytest.mark.parametrize("form", [[], ["--raw"]], ids=str)
def test_follow_streams_to_the_end(machine, form):
    gate = Gate(machine.folder)
    uuid = machine.run(f"echo one; {gate.waits}; echo two", timeoutMs=0)["uuid"]
    command = ("strix", "sessions", "read", uuid, "--follow", *form)
    with machine.hub.popen(*command, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "one\n"
        gate.open()
        assert (reader.stdout.read(), reader.wait()) == ("two\n", 0)


def test_the_list_puts_those_that_want_someone_first_and_keeps_text_as_text(sandbox):
    with sandbox.library() as hub:
        hub.spawn("read -r x", name="asks").wait()
        hub.spawn("sleep 99 # \x1b[2J", name="busy")
        hub.run("exit 2", name="done")
    listing = sandbox.strix("sessions", "list").stdout
    rows = [line.split()[1:3] for line in listing.splitlines()[1:]]
    assert rows == [["asks", "needs_input"], ["busy", "running"], ["done", "exited"]]
    assert "\x1b" not in listing


def test_global_flags_work_on_either_side(shared):
    assert json.loads(shared.strix("hub", "status", "--json").stdout)["running"]
    assert shared.json("hub", "status")["running"]
    quiet = shared.strix("-q", "sessions", "kill", "nobody", status=1)
    assert quiet.stdout + quiet.stderr == ""
    error = shared.json("sessions", "kill", "nobody", status=1)["error"]
    assert (error["kind"], set(error)) == ("NotFound", {"kind", "code", "message"})


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["sesions"], "did you mean sessions"),
        (["sessions", "list", "--al-nodes"], "did you mean --all-nodes"),
        (["sessions"], "needs a command"),
        (["sessions", "send", "x"], "nothing to send"),
        (["sessions", "wait", "x", "--timeout", "-1"], "seconds"),
        (["sessions", "wait", "x", "--timeout", "1s"], "such as 90"),
        (["adopt", "dev"], "did you mean `sessions adopt`"),
        (["nodes", "rm", "web"], "did you mean remove"),
        (["sessions", "send", "x", "make", "test"], "in quotes"),
        (["cp", "-r", "app", "web:"], "write web:app;"),
        (["cp", "web:logs/app", "."], "write ./app;"),
        (["run", "uptime", "--node", "web"], "put --node before the command"),
        (["run", "--"], "give a command"),
        (["call", "hub_status", "{"], "JSON"),
    ],
)
def test_a_wrong_command_line_exits_with_2(shared, arguments, said):
    assert said in shared.strix(*arguments, status=2).stderr


def test_output_is_utf_8_whatever_the_locale(shared):
    uuid = shared.strix("sessions", "spawn", "--cmd", "echo é✓").stdout.strip()
    env = {**shared.env, "LC_ALL": "C", "PYTHONUTF8": "0"}
    assert shared.strix("sessions", "wait", uuid, env=env).stdout == "é✓\n"


def test_help_is_a_command_too(shared):
    assert "--keep-open" in shared.strix("help", "sessions", "spawn").stdout


def test_messages_name_sessions_and_flags_as_a_person_does(sandbox):
    strix = sandbox.strix
    strix("sessions", "spawn", "--name", "slow", "--cmd", "sleep 99")
    strix("sessions", "spawn", "--name", "quick", "--cmd", "echo done")
    assert strix("sessions", "wait", "slow", "quick").stderr == "strix: quick: exited\n"
    assert strix("sessions", "search", "^done").stdout == "quick: done\n"
    assert "--keep-open" in strix("sessions", "send", "quick", "x", status=1).stderr
    missing = strix("sessions", "read", "typo", status=1).stderr
    assert "`strix sessions list`" in missing
    assert "nodeId" not in missing


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("strix run -- 'cat; echo hi; exit 3' <&- >&-", 3, ""),
        ("strix run --tty -- 'while echo y; do sleep .1; done' | head -1", 0, "it lives on"),
        ('cd "$(mktemp -d)"; rmdir "$PWD"; strix run -- ls', 2, "folder has been deleted"),
    ],
)
def test_a_stream_or_folder_that_has_gone_is_no_surprise(sandbox, line, status, said):
    errors = sandbox.run("/bin/sh", "-c", line, status=status).stderr
    assert said in errors if said else not errors


def test_json_and_quiet_conflict(shared):
    assert shared.json("--quiet", "hub", "status", status=2)["error"]["code"] == "usage"


def test_call_reaches_any_tool(shared):
    answer = shared.strix("call", "sessions_encode_input", '{"keys": ["ctrl-c"]}').stdout
    assert json.loads(answer)["dataBase64"] == "Aw"
    assert "confirm_required" in shared.strix("call", "hub_stop", status=1).stderr


def test_stop_returns_once_the_hub_has_gone_and_can_take_its_sessions_along(sandbox):
    sandbox.strix("sessions", "spawn", "--name", "job")
    first = sandbox.pid("hub.lock")
    assert sandbox.json("hub", "restart")["sessionCount"] == 1
    assert sandbox.pid("hub.lock") != first
    sandbox.strix("hub", "stop", "--kill-sessions")
    assert sandbox.strix("hub", "stop").stdout == "not running\n"
    assert sandbox.json("hub", "status")["sessionCount"] == 0


def test_a_bell_does_not_pass_for_the_success_of_an_awaited_command(local):
    gate = Gate(local.folder)
    job = local.spawn(f"printf 'ding\\a'; {gate.waits}; exit 3")
    with local.hub.popen("strix", "sessions", "wait", job.uuid, stdout=subprocess.PIPE) as waiting:
        assert job.wait().reason == "notified"
        assert waiting.stdout.readline() == b"ding\n"
        gate.open()
        assert waiting.wait(60) == 3


def test_read_and_wait_say_when_their_text_is_not_whole(sandbox):
    sandbox.strix_home.mkdir()
    (sandbox.strix_home / "settings.toml").write_text("retained_bytes = 4096")
    sandbox.call("sessions_run", command="seq 5000", name="long")
    assert "no longer kept" in sandbox.strix("sessions", "read", "long").stderr
    assert "left out" in sandbox.strix("sessions", "wait", "long").stderr
