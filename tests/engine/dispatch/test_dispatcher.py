from types import SimpleNamespace

import pytest

from strix_frontends.mcp_http.tools import MCP
from strixcore.engine import ops, tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch import OnHub
from strixcore.engine.dispatch.directory import Directory
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.errors import Unavailable
from strixcore.limits import MCP_WAIT_MS
from tests.support.virtual import run_virtually


@pytest.fixture
def ask_a_silent_node(tmp_path):
    """Its link has frozen in the middle of the call, and is not known to be dead yet."""

    async def never(request, *, changes):
        await tasks.wait()

    node = SimpleNamespace(node_id="id", name="web", online=True, call=never)
    dispatcher = Dispatcher(
        (), ops.served_with(OnHub), Directory(tmp_path / "sessions", lambda uuid: False)
    )
    dispatcher.fleet = SimpleNamespace(load=lambda: None, nodes=lambda: [node])

    async def ask(tool, **arguments):
        operation = dispatcher.parse(tool, {"nodeId": "web", "uuid": "job", **arguments})
        try:
            return await dispatcher.answer(operation, Caller("agent", MCP))
        finally:
            assert tasks.now() * 1000 <= MCP_WAIT_MS

    return lambda tool, **arguments: run_virtually(ask(tool, **arguments))


def test_a_read_of_a_silent_node_is_answered_before_an_mcp_client_gives_up(ask_a_silent_node):
    page = ask_a_silent_node("sessions_read_output", cursor=7, waitMs=300_000)
    assert (page["liveness"], page["nextCursor"]) == ("unreachable", 7)


def test_a_change_on_a_silent_node_says_in_time_that_it_may_have_run(ask_a_silent_node):
    with pytest.raises(Unavailable, match="outcome_unknown"):
        ask_a_silent_node("sessions_send_input", text="y", waitMs=300_000)
