"""What a real hub records."""

import dataclasses
import json
import re
import stat
import subprocess
import typing

import pytest

from strixcore.engine import ops
from strixcore.formats.shapes import members, without_none
from strixcore.limits import AUDIT_REFUSALS_A_MINUTE
from tests.support.conditions import eventually
from tests.support.mcp import McpClient, request, tool_call
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("audit") / "home") as sandbox:
        yield sandbox


@pytest.fixture
def new_entries(box):
    last = box.call("audit_read")["last"]
    return lambda: box.call("audit_read", after=last, limit=1000)["entries"]


def ended(entries):
    return [entry for entry in entries if entry["outcome"] != "started"]


def test_changes_are_recorded_with_commands_but_no_typed_input_or_secret(box, new_entries):
    token = box.call("tokens_add", name="builder")["token"]
    client = McpClient(box, token)
    spawned = client.call("sessions_spawn", cwd="/", execCmd="cat", name="pw", env={"K": "hunter1"})
    client.call("sessions_send_input", uuid="pw", text="hunter22", submit=True)
    client.failure("sessions_send_input", uuid="pw", keys=["hunter3"])
    client.call("sessions_read_output", uuid="pw")
    client.call("sessions_kill", uuid="pw")
    box.strix("run", "--json", "--", "echo one")

    added, spawn, typed, mistyped, kill, *_ = entries = ended(new_entries())
    assert (added["door"], added["arguments"]) == ("socket", {"name": "builder"})
    assert (spawn["caller"], spawn["door"]) == ("token:builder", "mcp")
    assert spawn["arguments"]["execCmd"] == "cat"
    assert typed["arguments"] == {"text": {"length": 8}, "submit": True}
    assert (mistyped["outcome"], kill["operation"]) == ("failed", "sessions_kill")
    assert {entry["uuid"] for entry in (spawn, typed, kill)} == {spawned["uuid"]}
    assert "echo one" in json.dumps(entries)

    file = box.strix_home / "hub" / "audit.jsonl"
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "hunter" not in file.read_text()
    assert token not in file.read_text()


def exposed_secrets(shape):
    """The arguments, however deep, that look like input or a secret and would be recorded."""
    for key, member in members(shape).items():
        hint = without_none(member.hint)
        if member.field.metadata.get("private") or typing.get_origin(hint) is dict:
            continue
        if re.search(r"(?i)(?<!con)text|keys|data|code|password|secret|token|env|script", key):
            yield f"{shape.__qualname__}.{key}"
        for inner in filter(dataclasses.is_dataclass, (hint, *typing.get_args(hint))):
            yield from exposed_secrets(inner)


def test_every_argument_that_carries_input_or_a_secret_is_private():
    assert [key for shape in ops.table().values() for key in exposed_secrets(shape)] == []


def test_nested_variables_and_scripts_stand_only_by_length(box, new_entries):
    what = {"command": "sleep 99", "env": {"HUNTER": "hunter4"}}
    uuid = box.call("sessions_begin", what=what)["uuid"]
    box.call("sessions_send_script", uuid=uuid, text="echo hunter5")
    box.call("sessions_kill", uuid=uuid)
    begin, script, _ = entries = ended(new_entries())
    assert begin["arguments"] == {"what": {"command": "sleep 99", "env": {"length": 1}}}
    assert begin["uuid"] == uuid
    assert script["arguments"] == {"text": {"length": 12}}
    assert "hunter" not in json.dumps(entries).lower()


def test_a_fan_out_is_not_recorded_as_ok_when_its_targets_were_not(box, new_entries):
    for targets in (["local"], ["local", "nowhere"], ["nowhere"]):
        box.call("sessions_run", command="false", nodeIds=targets)
    assert [(entry["outcome"], entry["error"]) for entry in ended(new_entries())] == [
        ("ok", None),
        ("partial", "node_not_found"),
        ("failed", "node_not_found"),
    ]


def test_a_long_call_shows_while_it_runs(box, new_entries):
    client = McpClient(box)
    running = client.send(tool_call("sessions_run", command="sleep 99", name="slow"))
    (started,) = eventually(new_entries)
    assert (started["outcome"], started["arguments"]["command"]) == ("started", "sleep 99")
    eventually(lambda: not client.attempt("sessions_kill", uuid="slow")["isError"])
    uuid = client.receive(running).json["result"]["structuredContent"]["results"][0]["uuid"]
    assert ("sessions_run", uuid) in [(e["operation"], e["uuid"]) for e in ended(new_entries())]


def test_refusals_are_recorded_but_a_flood_of_them_is_only_counted(box, new_entries):
    client = McpClient(box, box.call("tokens_add", name="viewer", readOnly=True)["token"])
    for _ in range(AUDIT_REFUSALS_A_MINUTE + 10):
        client.failure("sessions_run", command="rm -r x")
    client.post(request("ping"), {"Authorization": "Bearer wrong"})
    *refusals, stranger = ended(new_entries())[1:]
    assert [(e["outcome"], e["error"], e["arguments"]) for e in refusals] == [
        ("refused", "read_only", {"command": "rm -r x"})
    ] * AUDIT_REFUSALS_A_MINUTE
    assert (stranger["caller"], stranger["error"]) == ("unknown", "bad_token")


def test_the_command_follows_the_log_and_keeps_escapes_as_text(box):
    box.call("tokens_add", name="marker")
    with box.popen("strix", "audit", "-n", 1, "-f", stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert 'tokens_add name="marker"' in follower.stdout.readline()
            box.call("sessions_run", command="true \x1b[2J\x9b")
            line = follower.stdout.readline()
        finally:
            follower.terminate()
    assert "sessions_run" in line
    assert line[:-1].isprintable()
    assert box.json("audit", "-n", 1)["entries"][0]["operation"] == "sessions_run"


def test_the_call_that_stops_the_hub_is_recorded(sandbox):
    sandbox.call("hub_status")
    sandbox.strix("hub", "stop")
    entries = sandbox.call("audit_read")["entries"]
    assert [(entry["operation"], entry["outcome"]) for entry in entries] == [("hub_stop", "ok")]
