"""No call keeps an MCP client waiting until it gives up. This takes the real 50 seconds, once."""

import pytest

from tests.support.mcp import McpClient, tool_call
from tests.support.stdio_client import StdioClient
from tests.support.stdio_client import tool_call as stdio_call

FIVE_MINUTES = 300_000


@pytest.mark.long
def test_every_long_wait_is_answered_before_clients_give_up_and_the_command_lives_on(sandbox):
    client = McpClient(sandbox)
    for name in ("job", "typed"):
        client.call("sessions_spawn", cwd="/", name=name, execCmd="echo up; sleep 900")
        client.call("sessions_wait", uuid=name, pattern="up\n")
    end = client.call("sessions_wait", uuid="job", timeoutMs=0)["nextCursor"]
    calls = {
        "sessions_wait": {"uuid": "job", "timeoutMs": FIVE_MINUTES},
        "sessions_run": {"command": "sleep 900", "name": "run", "timeoutMs": FIVE_MINUTES},
        "sessions_read_output": {"uuid": "job", "cursor": end, "waitMs": FIVE_MINUTES},
        "sessions_send_input": {"uuid": "typed", "text": "x", "waitMs": FIVE_MINUTES},
    }
    with StdioClient(sandbox, "strix", "mcp") as bridge:
        bridge.send(stdio_call(1, "sessions_wait", **calls["sessions_wait"]))
        # Like a real client, this one gives up after 60 s of silence.
        sent = [client.send(tool_call(tool, **arguments)) for tool, arguments in calls.items()]
        answers = [*(client.receive(each).json for each in sent), bridge.receive()]
    waited, ran, read, typed, bridged = (each["result"]["structuredContent"] for each in answers)

    assert [each["reason"] for each in (waited, typed, bridged)] == ["timeout"] * 3
    for result in (waited, ran["results"][0], typed, bridged):
        assert "strix sessions wait" in result["hint"]
    assert (read["frames"], read["exited"]) == ([], False)
    assert [each["state"] for each in client.call("sessions_list")["sessions"]] == ["running"] * 3
