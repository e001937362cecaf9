"""`strix mcp --max-wait`, and the progress that keeps a client waiting."""

import pytest

from strix_frontends.cli.hub_proxy import HubProxy, _longest_wait
from strixcore.engine.caller import Caller, FrontEnd
from tests.support.machine import Gate
from tests.support.stdio_client import StdioClient, message


def test_the_limit_is_told_and_kept_and_the_command_goes_on(local):
    with StdioClient(local.hub, "strix", "mcp", "--max-wait", "2") as bridge:
        assert "waits 2 s at most" in bridge.ask("initialize")["instructions"]
        [ran] = bridge.call("sessions_run", command="sleep 40", timeoutMs=900_000)["results"]
    assert local.call("sessions_get", uuid=ran["uuid"])["state"] == "running"


def test_progress_comes_until_a_cancellation_which_leaves_the_command_running(local, tmp_path):
    gate = Gate(tmp_path)
    arguments = {"command": f"{gate.waits}; exit 7", "name": "patient", "timeoutMs": 600_000}
    call = {"name": "sessions_run", "arguments": arguments, "_meta": {"progressToken": 0}}
    with StdioClient(local.hub, "strix", "mcp", "--max-wait", "3600") as bridge:
        bridge.send(message(1, "tools/call", **call))
        note = bridge.receive()
        assert (note["method"], note["params"]["progressToken"]) == ("notifications/progress", 0)
        cancel = {"method": "notifications/cancelled", "params": {"requestId": 1}}
        bridge.send({"jsonrpc": "2.0", **cancel})
        assert bridge.call("sessions_wait", uuid="patient", timeoutMs=0)["state"] == "running"
        gate.open()
        assert bridge.call("sessions_wait", uuid="patient")["exitCode"] == 7


@pytest.mark.parametrize(("asked", "given"), [(0, 50_000), (180_000, 182_000), (10**9, 3_600_000)])
def test_the_hub_gets_as_long_as_the_call_asks_for_within_the_limit(tmp_path, asked, given):
    wait = HubProxy(str(tmp_path)).operations["sessions_wait"]
    caller = Caller("mcp", FrontEnd("mcp", longest_wait_ms=3_600_000))
    assert _longest_wait(wait.parse({"uuid": "s", "timeoutMs": asked}), caller) == given


@pytest.mark.parametrize("limit", ["0", "soon"])
def test_a_limit_that_leaves_no_time_is_refused(shared, limit):
    assert "--max-wait" in shared.strix("mcp", "--max-wait", limit, status=2).stderr
