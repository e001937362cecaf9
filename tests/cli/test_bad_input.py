"""Escapes stay text, times that are no numbers are refused, and a closed stdin is obeyed."""

import json
import math
import socket
import subprocess

import pytest

import strixcore
from strixcore.limits import MCP_STDIO_CALLS
from tests.support.mcp import McpClient
from tests.support.stdio_client import tool_call

ESCAPES = "\x1b]0;title\x07\x9b2J\r\u202e"


def is_text(text):
    return text.replace("\n", "").isprintable()


def test_an_escape_in_a_path_is_text_in_every_error(machine):
    path, client = f"/nonexistent/{ESCAPES}", McpClient(machine.hub)
    places = {"from": {"nodeId": machine.node, "path": path}, "to": {"path": "/nonexistent/x"}}
    with pytest.raises(strixcore.StrixError) as raised:
        machine.call("files_copy", **places)
    fanned = client.call(
        "sessions_run", command="true", cwd=path, nodeIds=[machine.node or "local"]
    )
    for text in (
        client.failure("files_copy", **places),
        client.failure("sessions_spawn", nodeId=machine.node, cwd=path),
        fanned["results"][0]["error"],
        raised.value.message,
    ):
        assert "x1b]0;title" in text
        assert is_text(text)


def test_an_escape_in_a_path_is_text_in_what_the_cli_says(sandbox):
    env = {**sandbox.env, "STRIX_HOME": f"{sandbox.strix_home}/\x1b[2J"}
    done = sandbox.strix("hub", "rotate-token", env=env)
    assert "x1b[2J" in done.stdout
    assert is_text(done.stdout + done.stderr)


@pytest.mark.parametrize("time", [math.nan, -math.inf, -0.0001, "5"])
def test_a_time_that_is_no_number_of_seconds_is_a_bad_request(local, time):
    hub, session = local.library, local.spawn("cat", shell="/bin/sh")
    for call in (
        lambda: hub.run("true", timeout=time),
        lambda: hub.audit(wait=time),
        lambda: hub.await_copy("none", timeout=time),
        lambda: session.wait(timeout=time),
        lambda: session.wait(idle=time),
        lambda: session.read(wait=time),
    ):
        with pytest.raises(strixcore.BadRequest):
            call()


def test_nan_is_refused_by_a_tool_and_by_the_cli(local):
    with pytest.raises(strixcore.BadRequest, match="timeoutMs"):
        local.call("sessions_run", command="true", timeoutMs=math.nan)
    refusal = local.hub.strix("sessions", "wait", "any", "--timeout", "nan", status=2)
    assert "number of seconds" in refusal.stderr


@pytest.mark.parametrize("waits", [1, MCP_STDIO_CALLS + 1])
def test_mcp_exits_when_its_stdin_closes_under_a_wait(local, waits):
    waiting = {
        "uuid": local.spawn("cat", shell="/bin/sh").uuid,
        "pattern": "x",
        "timeoutMs": 49_000,
    }
    ours, theirs = socket.socketpair()
    with ours, theirs, local.hub.popen("strix", "mcp", stdin=theirs, stdout=subprocess.PIPE) as mcp:
        calls = [tool_call(id, "sessions_wait", **waiting) for id in range(waits)]
        ours.sendall("".join(f"{json.dumps(call)}\n" for call in calls).encode())
        ours.shutdown(socket.SHUT_WR)
        try:
            answers = list(map(json.loads, mcp.communicate(timeout=20)[0].splitlines()))
        finally:
            mcp.kill()
    assert mcp.returncode == 0
    assert answers[0]["id"] == 0
    assert all("stdin was closed" in answer["error"]["message"] for answer in answers)


def test_mcp_answers_a_call_that_was_piped_in_even_if_it_has_to_start_the_hub(sandbox):
    done = sandbox.strix("mcp", input=json.dumps(tool_call(1, "hub_status")))
    assert json.loads(done.stdout)["result"]["structuredContent"]["running"]
