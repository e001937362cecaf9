import asyncio
import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from strix_frontends.cli.hub_proxy import HubProxy, _less_time, _request
from strix_frontends.mcp_http.tools import MCP
from strixcore.engine.caller import Caller
from strixcore.errors import Forbidden
from strixcore.limits import MCP_STDIO_CALLS, MCP_WAIT_MS, MESSAGE_BYTES
from tests.support.conditions import eventually, is_running
from tests.support.sandbox import BIN
from tests.support.stdio_client import StdioClient, message, tool_call


@pytest.fixture
def bridge(sandbox):
    with StdioClient(sandbox, "strix", "mcp") as client:
        yield client


def sockets_of(client):
    count = 0
    for fd in Path(f"/proc/{client.process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(fd).startswith("socket:")
    return count


def begin_wait(bridge, home, id):
    """Leave a wait in the hub, for an answer to the session's `read`."""
    bridge.call("sessions_spawn", cwd=str(home), name="s", execCmd="read x; echo got-$x")
    bridge.send(tool_call(id, "sessions_wait", uuid="s", pattern="got-\\w+", cursor=0))
    bridge.call("hub_status")


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_official_client_runs_a_command_in_both_eras(shared, mode, version):
    async def drive():
        server = StdioServerParameters(command=str(BIN / "strix"), args=["mcp"], env=shared.env)
        async with Client(server, mode=mode) as client:
            assert client.protocol_version == version
            assert "sessions_wait" in [tool.name for tool in (await client.list_tools()).tools]
            return await client.call_tool("sessions_run", {"command": "echo é; exit 3"})

    [result] = asyncio.run(drive()).structured_content["results"]
    assert (result["text"].strip(), result["exitCode"]) == ("é", 3)


def test_the_first_tool_call_starts_a_hub_that_outlives_the_agent(sandbox):
    with StdioClient(sandbox, "strix", "mcp", start_new_session=True) as bridge:
        assert bridge.ask("tools/list")["tools"]
        assert not (sandbox.strix_home / "hub.sock").exists()
        pid = bridge.call("hub_status")["pid"]
        os.killpg(bridge.process.pid, signal.SIGKILL)
    assert sandbox.call("hub_status")["pid"] == pid


def test_a_wait_holds_up_no_other_call_and_rides_out_restarts(sandbox, bridge):
    begin_wait(bridge, sandbox.home, "wait")
    sandbox.kill()
    bridge.call("hub_status")
    sandbox.strix("hub", "restart")
    bridge.call("sessions_send_input", uuid="s", text="it", submit=True)
    answer = bridge.receive()
    assert answer["id"] == "wait"
    assert answer["result"]["structuredContent"]["match"] == "got-it"


def test_a_change_that_a_crash_cuts_is_reported_and_not_made_twice(sandbox, bridge):
    log = sandbox.home / "log"
    bridge.send(tool_call(1, "sessions_run", command="echo x >> log; sleep 99"))
    eventually(log.exists)
    sandbox.kill()
    result = bridge.receive()["result"]
    assert result["isError"]
    assert result["content"][0]["text"].startswith('Unavailable("connection_lost: ')
    assert len(bridge.call("sessions_list")["sessions"]) == 1


def test_a_cancelled_wait_is_dropped_and_never_answered(sandbox, bridge):
    begin_wait(bridge, sandbox.home, 7)
    bridge.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}})
    eventually(lambda: sockets_of(bridge) == 0)
    assert bridge.process.communicate(timeout=20)[0] == b""
    assert bridge.process.returncode == 0


def test_a_hub_that_cannot_start_is_a_tool_error_with_the_cause(sandbox, bridge):
    (sandbox.strix_home / "hub.lock").mkdir(parents=True)
    result = bridge.ask("tools/call", name="hub_status")
    assert result["isError"]
    assert "hub.lock" in result["content"][0]["text"]
    (sandbox.strix_home / "hub.lock").rmdir()
    assert bridge.call("hub_status")["running"]


def test_bad_lines_get_errors_and_every_good_one_its_answer(shared, tmp_path):
    calls = [tool_call(id, "hub_status") for id in range(3 * MCP_STDIO_CALLS)]
    lines = ["{", "", "x" * (MESSAGE_BYTES + 1), "[]", *map(json.dumps, calls)]
    (tmp_path / "in").write_text("\r\n".join(lines))
    with (tmp_path / "in").open() as requests:
        answers = list(map(json.loads, shared.strix("mcp", stdin=requests).stdout.splitlines()))
    codes = sorted(answer["error"]["code"] for answer in answers if answer["id"] is None)
    assert codes == [-32700, -32600, -32600]
    running = [answer["id"] for answer in answers if not answer.get("result", {}).get("isError", 1)]
    assert sorted(running) == list(range(len(calls)))


def test_it_leaves_quietly_when_the_agent_stops_reading(sandbox):
    with StdioClient(sandbox, "strix", "mcp", stderr=subprocess.PIPE) as bridge:
        bridge.process.stdout.close()
        bridge.send(message(1, "ping"))
        eventually(lambda: not is_running(bridge.process.pid))
        assert bridge.process.stderr.read() == b""


def test_a_repeated_wait_ends_when_the_first_would_have(tmp_path):
    wait = HubProxy(str(tmp_path)).operations["sessions_wait"]
    asked = [{"timeoutMs": 300_000}, {}, {"timeoutMs": 5_000}, {"timeoutMs": 0}]
    left = [_less_time(wait.parse({"uuid": "s", **one}), 20).timeout_ms for one in asked]
    assert left == [MCP_WAIT_MS - 20_500, 10_000, 1, 0]


def test_the_hub_holds_the_bridge_to_mcps_rights(shared, tmp_path):
    tokens = HubProxy(str(tmp_path)).operations["tokens_list"].parse({})
    with contextlib.closing(shared.connect()) as connection:
        connection.send(_request(tokens, Caller("mcp", MCP)))
        with pytest.raises(Forbidden, match="socket_only"):
            connection.receive()


def test_the_header_helper_starts_the_hub_of_the_home_that_it_is_given(sandbox):
    home = sandbox.strix_home / "other"
    headers = json.loads(sandbox.strix("mcp", "--home", home, "--print-headers").stdout)
    assert headers == {"Authorization": f"Bearer {(home / 'mcp.token').read_text().strip()}"}
    assert (home / "hub.sock").exists()
