"""MCP's JSON-RPC and every tool's arguments: any body gets one valid answer, and no crash."""

import json

from strix_frontends.mcp_http import rpc
from strix_frontends.mcp_http.tools import MCP
from strix_frontends.runtime.loop import Loop
from strixcore.engine import ops
from strixcore.engine.caller import Caller
from strixcore.formats import jsontext
from strixcore.formats.shapes import members
from tests.support.mcp import META, MODERN, request, tool_call

_CALLS = [
    request("initialize", {"protocolVersion": "2025-03-26"}),
    [request("ping"), {"jsonrpc": "2.0", "method": "notifications/initialized"}],
    request("tools/call", {"name": "hub_status", "_meta": META}),
    tool_call("sessions_run", command="x", nodeIds=["*"], env={"A": "b"}, timeoutMs="5"),
    tool_call("sessions_wait", uuids=["a", "b"], cursors=[1, 2], screen="true", idleMs=1.0),
    tool_call("sessions_send_input", uuid="a", keys=["up"], submit=True, waitMs=None),
    tool_call("sessions_spawn", kind="term", cols=80, env='{"A": "b"}'),
]
SEEDS = [bytes([mode]) + json.dumps(call).encode() for call in _CALLS for mode in (0, 2)]
_NAMES = {*ops.table(), *(key for shape in ops.table().values() for key in members(shape))}
_VALUES = ["null", "true", "NaN", "1e999", "-1", "[]", "{}", '""', '"\\ud800"', '"٣"', '"²"']
WORDS = [word.encode() for word in [*(f'"{name}"' for name in _NAMES), *_VALUES]]

_HEADERS = [
    None,
    {"mcp-protocol-version": "2025-03-26"}.get,
    {"mcp-protocol-version": MODERN, "mcp-method": "tools/call", "mcp-name": "hub_status"}.get,
]
_loop = Loop()


class _Forwarder:
    """What `strix mcp` and a link rely on: checked arguments pass a second check unchanged."""

    operations = ops.table()

    async def answer(self, operation, caller):
        sent = jsontext.dump(arguments := operation.arguments())
        again = type(operation).parse(jsontext.parse(sent)).arguments()
        assert json.dumps(again) == json.dumps(arguments)
        return arguments


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def check(data):
    header, caller = _HEADERS[sum(data[:1]) % len(_HEADERS)], Caller("fuzz", MCP)
    status, body = _loop.run(rpc.respond(_Forwarder(), data[1:], caller, header))
    assert status in ((200, 400, 404) if body else (202,))
    assert b"\n" not in body
    answers = json.loads(body.decode() or "[]", parse_constant=_refuse)
    for answer in answers if isinstance(answers, list) else [answers]:
        assert ("result" in answer) != ("error" in answer)
