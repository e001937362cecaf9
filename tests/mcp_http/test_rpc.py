"""JSON-RPC in both eras, with no transport."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strix_frontends.mcp_http import rpc
from strix_frontends.mcp_http.tools import MCP
from strix_frontends.runtime import loop
from strixcore.engine import ops
from strixcore.engine.caller import Caller
from strixcore.limits import MCP_BATCH_REQUESTS
from tests.support.mcp import META, MODERN, request, tool_call

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"


class Echo:
    """Answers each operation with its own checked arguments."""

    operations = ops.table()

    async def answer(self, operation, caller):
        return operation.arguments()


def respond(message, headers=None):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    header = None if headers is None else headers.get
    status, body = loop.run(rpc.respond(Echo(), body, Caller("test", MCP), header))
    return status, json.loads(body) if body else None


def modern(method, meta=META, **params):
    """A request, and the headers that go with it."""
    headers = {"mcp-protocol-version": meta.get(VERSION_KEY, MODERN), "mcp-method": method}
    return request(method, {**params, "_meta": meta}), {**headers, "mcp-name": params.get("name")}


def fault(answer):
    return answer[0], answer[1]["error"]["code"]


@pytest.mark.parametrize(
    ("asked", "agreed"),
    [
        *((known, known) for known in rpc.HANDSHAKE_VERSIONS),
        ("1999", "2025-11-25"),
        ([], "2025-11-25"),
    ],
)
def test_initialize_echoes_a_known_version_or_offers_the_newest(asked, agreed):
    result = respond(request("initialize", {"protocolVersion": asked}), {})[1]["result"]
    assert result["protocolVersion"] == agreed
    assert "sessions_run" in result["instructions"][:250]


@pytest.mark.parametrize("id", [0, "", "a", -1])
def test_any_plain_id_comes_back(id):
    assert respond(request("ping", id=id)) == (200, {"jsonrpc": "2.0", "id": id, "result": {}})


def test_neither_other_meta_nor_a_method_header_makes_a_request_modern():
    message = request("ping", {"_meta": {"progressToken": 1}})
    assert respond(message, {"mcp-method": "ping"})[1]["result"] == {}


def test_errors_in_the_handshake_era_have_status_200():
    assert fault(respond(request("resources/list"))) == (200, -32601)
    assert fault(respond(request("tools/call", {"name": "hub_status", "arguments": []}))) == (
        200,
        -32602,
    )
    assert "did you mean hub_status" in respond(tool_call("hub_stats"))[1]["error"]["message"]


def test_a_result_comes_as_an_object_and_as_the_same_text():
    result = respond(tool_call("hub_stop", confirm="true", wait_for_previous=True))[1]["result"]
    assert result["structuredContent"] == {"confirm": True}
    assert json.loads(result["content"][0]["text"]) == {"confirm": True}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [({"confirm": [1]}, "confirm must be true or false"), ({"confrim": 1}, "did you mean confirm")],
)
def test_a_bad_argument_is_the_tools_error_in_both_eras(arguments, said):
    old = respond(tool_call("hub_stop", **arguments))
    new = respond(*modern("tools/call", name="hub_stop", arguments=arguments))
    for status, answer in (old, new):
        assert (status, answer["result"]["isError"]) == (200, True)
        assert answer["result"]["content"][0]["text"].startswith('BadRequest("bad_argument: ')
        assert said in answer["result"]["content"][0]["text"]


def test_only_one_version_has_batches():
    batch = [request("ping", id=1), {"jsonrpc": "2.0", "method": "x"}, 7, request("nope", id=2)]
    status, answers = respond(batch, {"mcp-protocol-version": "2025-03-26"})
    assert (status, [answer["id"] for answer in answers]) == (200, [1, None, 2])
    assert respond([batch[1]], {}) == (202, None)
    for version in ("2025-06-18", MODERN):
        assert fault(respond(batch, {"mcp-protocol-version": version})) == (400, -32600)
    for refused in ([], batch[:1] * (MCP_BATCH_REQUESTS + 1), [modern("tools/list")[0]]):
        assert fault(respond(refused)) == (400, -32600)


@pytest.mark.parametrize("method", ["server/discover", "tools/list"])
def test_modern_listings_say_how_to_cache_them(method):
    status, answer = respond(*modern(method))
    result = answer["result"]
    assert (status, result["resultType"], result["cacheScope"]) == (200, "complete", "private")
    assert result["_meta"]["io.modelcontextprotocol/serverInfo"]["name"] == "strix"


def changed(**headers):
    message, right = modern("tools/call", name="hub_status")
    return message, {**right, **{key.replace("_", "-"): value for key, value in headers.items()}}


@pytest.mark.parametrize(
    ("exchange", "expected"),
    [
        ((b"{", {}), (400, -32700)),
        ((b"\xff", {}), (400, -32700)),
        ((b"[" * 65 + b"]" * 65, {}), (400, -32700)),
        ((b"[" * 100_000, {}), (400, -32700)),
        (({"id": 1, "method": "tools/list"}, {}), (400, -32600)),
        ((request("ping", id=None), {}), (400, -32600)),
        ((request("ping", id=True), {}), (400, -32600)),
        ((request("tools/list"), {"mcp-protocol-version": MODERN}), (400, -32602)),
        ((modern("tools/list", {VERSION_KEY: MODERN})[0], {}), (400, -32602)),
        (changed(mcp_protocol_version=None), (400, -32020)),
        (changed(mcp_protocol_version="2025-11-25"), (400, -32020)),
        (changed(mcp_method="tools/call, tools/call"), (400, -32020)),
        (changed(mcp_name=None), (400, -32020)),
        (changed(mcp_name="=?base64?!?="), (400, -32020)),
        (modern("nope", {**META, VERSION_KEY: "2099-01-01"}), (400, -32022)),
        (modern("initialize"), (404, -32601)),
        (modern("ping"), (404, -32601)),
        (modern("tools/call", name="nope"), (400, -32602)),
        (modern("tools/call", name=7), (400, -32602)),
        (modern("tools/call", name="tokens_add"), (400, -32602)),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_the_first_failure_decides_the_code_and_status(exchange, expected):
    assert fault(respond(*exchange)) == expected


def test_a_name_header_may_be_in_base64():
    wrapped = f"=?base64?{base64.b64encode(b'hub_status').decode()}?="
    assert respond(*changed(mcp_name=wrapped))[0] == 200


def test_a_transport_without_headers_needs_none():
    assert respond(modern("tools/list")[0])[0] == 200


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)
PARAMS = st.fixed_dictionaries(
    {},
    optional={
        "name": st.sampled_from(sorted(ops.table())) | JSON,
        "arguments": st.dictionaries(st.sampled_from(["uuid", "cwd", "env", "keys", "x"]), JSON),
        "_meta": st.just(META) | JSON,
    },
)


@given(method=st.just("tools/call") | st.just("initialize") | JSON, params=PARAMS | JSON, id=JSON)
def test_whatever_is_sent_gets_one_well_formed_answer(method, params, id):
    for message in (request(method, params), request(method, params, id)):
        status, answer = respond(message, {"mcp-method": "tools/call"})
        assert status in (200, 400, 404)
        assert ("result" in answer) != ("error" in answer)
