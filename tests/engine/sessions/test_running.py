import pytest

from strixcore import BadRequest
from tests.support.machine import Gate


def test_a_run_gives_clean_text_and_the_exit_code(machine):
    result = machine.run(r"printf '\033[31mred\033[m\n10%%\r100%%\n'; echo err >&2; exit 3")
    assert (result["text"], result["exitCode"]) == ("red\n100%\nerr\n", 3)
    assert (result["state"], result["omitted"], result["error"]) == ("exited", None, None)
    assert result["nodeId"] == machine.node


def test_it_runs_at_home_unless_told_otherwise(machine):
    assert machine.run("pwd", cwd=None)["text"] == f"{machine.box.home}\n"
    assert machine.run('echo "$A"', env={"A": "b c"})["text"] == "b c\n"


def test_a_question_returns_at_once_and_can_be_answered(machine):
    result = machine.run('printf "Name? "; read -r n; echo "hi $n"')
    assert (result["state"], result["text"], result["exitCode"]) == ("needs_input", "Name? ", None)
    asked = {"text": "Ann", "submit": True, "waitMs": 60_000}
    assert machine.call("sessions_send_input", uuid=result["uuid"], **asked)["text"].endswith(
        "hi Ann\n"
    )


def test_a_command_outlives_the_timeout(machine):
    gate = Gate(machine.folder)
    result = machine.run(f"{gate.waits}; echo late", timeoutMs=300)
    assert (result["state"], result["exitCode"]) == ("running", None)
    assert "strix sessions wait" in result["hint"]
    gate.open()
    rest = machine.call("sessions_wait", uuid=result["uuid"], cursor=result["nextCursor"])
    assert (rest["text"], rest["exitCode"]) == ("late\n", 0)


def test_a_command_longer_than_an_argument_may_be_still_runs(machine):
    assert machine.run(f"echo {'x' * 300_000} | wc -c")["text"].strip() == "300001"


def test_a_fan_out_shares_its_text_and_keeps_each_failure_to_itself(machine):
    shells = [machine.shell().uuid for _ in range(2)]
    asked = {"command": "seq 5000", "uuids": [*shells, "nobody"], "maxChars": 900}
    first, second, third = machine.call("sessions_run", **asked)["results"]
    assert (first["uuid"], second["uuid"]) == tuple(shells)
    assert first["exitCode"] == second["exitCode"] == 0
    assert len(first["text"] + second["text"]) <= 900
    assert third["error"].startswith("NotFound(")


def test_serial_stops_at_the_first_failure(machine):
    shells = [machine.shell(env={"CODE": code}).uuid for code in "050"]
    asked = {"command": "echo $CODE >> order; (exit $CODE)", "uuids": shells, "serial": True}
    results = machine.call("sessions_run", **asked)["results"]
    assert [each["exitCode"] for each in results] == [0, 5, None]
    assert (machine.folder / "order").read_text() == "0\n5\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"command": " "}, "empty"),
        ({"command": "true", "nodeIds": []}, "no_targets"),
        ({"command": "true", "nodeIds": ["*"]}, "no node is paired"),
        ({"command": "true", "nodeIds": ["local"], "uuid": "a"}, "give one of"),
    ],
)
def test_a_run_with_no_clear_target_is_refused(local, arguments, cause):
    with pytest.raises(BadRequest, match=cause):
        local.call("sessions_run", **arguments)


def test_a_command_inherits_no_descriptor_but_its_terminal(machine):
    # The fourth is ls's own.
    assert machine.run("ls /dev/fd/")["text"].split() == ["0", "1", "2", "3"]


def test_the_variables_of_a_run_in_a_shell_are_not_kept_after_the_session(local):
    with local.shell() as shell:
        assert shell.run("echo ${#KEY}", env={"KEY": "s3cr3t-value"}).text == "12\n"
    stored = (local.box.strix_home / "hub/sessions" / shell.uuid).iterdir()
    assert [file.name for file in stored if b"s3cr3t-value" in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("sessions_run", {"command": "true", "cwd": "~\0"}),
        ("sessions_begin", {"what": {"command": "echo hi", "maxChars": -1}}),
        ("sessions_finish", {"uuid": "x", "since": -1, "timeoutMs": 0, "maxChars": 0}),
    ],
)
def test_an_impossible_argument_is_the_callers_fault_however_deep_it_lies(local, tool, arguments):
    with pytest.raises(BadRequest):
        local.call(tool, **arguments)


def test_a_shell_that_is_named_twice_runs_the_command_once(local):
    shell = local.shell()
    ran = local.call("sessions_run", command="echo once", uuids=[shell.uuid, shell.uuid[:8]])
    assert [result["text"] for result in ran["results"]] == ["once\n"]
