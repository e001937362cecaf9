"""MCP's JSON-RPC, in the era of `initialize` and the one without. Bytes in, bytes out.

It keeps no state, so any request may be the first that a hub sees, and it knows no transport.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import NamedTuple

from strixcore import __version__
from strixcore.engine import ops, tasks
from strixcore.engine.caller import Caller
from strixcore.errors import did_you_mean
from strixcore.formats import jsontext
from strixcore.formats.shapes import JsonObject
from strixcore.limits import MCP_BATCH_REQUESTS

from . import tools
from .tools import Dispatcher

HeaderLookup = Callable[[str], str | None]

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSIONS = ("2026-07-28",)
_BATCHING_VERSION = "2025-03-26"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
HEADER_MISMATCH = -32020
UNSUPPORTED_VERSION = -32022

_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_VERSION_HEADER = "mcp-protocol-version"

_SERVER = {"name": "strix", "version": __version__}
_COMPLETE = {"resultType": "complete", "_meta": {"io.modelcontextprotocol/serverInfo": _SERVER}}
# Private, because the list of tools depends on the token.
_CACHEABLE = {"ttlMs": 300_000, "cacheScope": "private"}


class Reply(NamedTuple):
    status: int
    """What HTTP would say. Other transports ignore it."""
    body: bytes
    """Empty for a notification."""


class _Fault(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        self.code = code
        self.error = {"code": code, "message": message, **({"data": data} if data else {})}

    def answering(self, message: object) -> JsonObject:
        given = message.get("id") if isinstance(message, dict) else None
        return {"jsonrpc": "2.0", "id": given if _is_id(given) else None, "error": self.error}


async def respond(
    dispatcher: Dispatcher, body: bytes, caller: Caller, header: HeaderLookup | None = None
) -> Reply:
    """Answer one message. `header` finds a header by lower-case name, if the transport has any."""
    exchange = _Exchange(dispatcher, caller, header)
    answer: object
    try:
        message = jsontext.parse(body)
    except ValueError as error:
        status, answer = 400, _Fault(PARSE_ERROR, f"this is not JSON: {error}").answering(None)
    else:
        if isinstance(message, list):
            status, answer = await exchange.answer_batch(message)
        else:
            status, answer = await exchange.answer(message)
    return Reply(status, jsontext.dump(answer)) if answer else Reply(202, b"")


class _Exchange:
    def __init__(self, dispatcher: Dispatcher, caller: Caller, header: HeaderLookup | None) -> None:
        self._dispatcher = dispatcher
        self._caller = caller
        self._header = header
        self._declared = header(_VERSION_HEADER) if header else None

    async def answer(self, message: object) -> tuple[int, JsonObject | None]:
        modern = self._is_modern(message)
        try:
            request = _request_in(message)
            if request is None:
                return 202, None
            result = await (self._modern(request) if modern else self._with_handshake(request))
        except _Fault as fault:
            if not modern and fault.code != INVALID_REQUEST:
                return 200, fault.answering(message)
            return 404 if fault.code == METHOD_NOT_FOUND else 400, fault.answering(message)
        return 200, {"jsonrpc": "2.0", "id": request["id"], "result": result}

    async def answer_batch(self, messages: list[object]) -> tuple[int, object]:
        if not 0 < len(messages) <= MCP_BATCH_REQUESTS:
            why = f"a batch holds 1 to {MCP_BATCH_REQUESTS} requests"
        elif self._declared not in (None, _BATCHING_VERSION) or any(map(self._is_modern, messages)):
            why = f"only {_BATCHING_VERSION} has batches; send one request at a time"
        else:
            # All at once, so that the batch too is answered before the client gives up.
            answers = await tasks.gather(map(self.answer, messages))
            return 200, [answer for _, answer in answers if answer]
        return 400, _Fault(INVALID_REQUEST, why).answering(None)

    def _is_modern(self, message: object) -> bool:
        if self._declared is not None and self._declared not in HANDSHAKE_VERSIONS:
            return True
        return _VERSION_KEY in _object_at(_object_at(message, "params"), "_meta")

    async def _with_handshake(self, request: JsonObject) -> JsonObject:
        method = request["method"]
        if method == "tools/call":
            return await self._call_tool(request)
        if method == "tools/list":
            return {"tools": tools.listing(self._dispatcher, self._caller)}
        if method == "ping":
            return {}
        if method == "initialize":
            asked = _object_at(request, "params").get("protocolVersion")
            version = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
            return {"protocolVersion": version, "serverInfo": _SERVER, **self._offer()}
        raise _no_such_method(method)

    async def _modern(self, request: JsonObject) -> JsonObject:
        method, meta = request["method"], _object_at(_object_at(request, "params"), "_meta")
        version = meta.get(_VERSION_KEY)
        if not isinstance(version, str) or not isinstance(meta.get(_CAPABILITIES_KEY), dict):
            raise _Fault(INVALID_PARAMS, f"_meta needs {_VERSION_KEY} and {_CAPABILITIES_KEY}")
        if self._header:
            _check_headers(self._header, request, version)
        if version not in MODERN_VERSIONS:
            versions = {"supported": MODERN_VERSIONS, "requested": version[:80]}
            raise _Fault(UNSUPPORTED_VERSION, "unsupported protocol version", versions)
        if method == "tools/call":
            return {**await self._call_tool(request), **_COMPLETE}
        if method == "tools/list":
            listing = tools.listing(self._dispatcher, self._caller)
            return {"tools": listing, **_CACHEABLE, **_COMPLETE}
        if method == "server/discover":
            return {
                "supportedVersions": MODERN_VERSIONS,
                **self._offer(),
                **_CACHEABLE,
                **_COMPLETE,
            }
        raise _no_such_method(method)

    def _offer(self) -> JsonObject:
        return {"capabilities": {"tools": {}}, "instructions": tools.instructions(self._caller)}

    async def _call_tool(self, request: JsonObject) -> JsonObject:
        params = _object_at(request, "params")
        name, arguments = params.get("name"), params.get("arguments")
        if not isinstance(name, str) or not isinstance(arguments, dict | None):
            raise _Fault(INVALID_PARAMS, "params needs a name, and arguments must be an object")
        # A node lists no tool that needs a hub, but says where to call one.
        shape = self._dispatcher.operations.get(name) or ops.table().get(name)
        if shape is None or not tools.is_tool(shape):
            known = [tool["name"] for tool in tools.listing(self._dispatcher, self._caller)]
            hint = did_you_mean(name, known) or "; tools/list has them all"
            raise _Fault(INVALID_PARAMS, f"unknown tool {name[:80]!r}{hint}")
        return await tools.call(self._dispatcher, self._caller, shape, arguments or {})


def _request_in(message: object) -> JsonObject | None:
    """The message if it wants an answer. Notifications and clients' own answers do not."""
    if isinstance(message, dict) and message.get("jsonrpc") == "2.0":
        if isinstance(message.get("method"), str):
            if "id" not in message:
                return None
            if _is_id(message["id"]):
                return message
        elif "id" in message and ("result" in message or "error" in message):
            return None
    raise _Fault(
        INVALID_REQUEST, 'a request is an object with jsonrpc "2.0", a method, and a plain id'
    )


def _is_id(value: object) -> bool:
    return type(value) in (str, int)


def _object_at(parent: object, key: str) -> JsonObject:
    child = parent.get(key) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _check_headers(header: HeaderLookup, request: JsonObject, version: str) -> None:
    mirrored = {_VERSION_HEADER: version, "mcp-method": request["method"]}
    if request["method"] == "tools/call" and isinstance(name := request["params"].get("name"), str):
        mirrored["mcp-name"] = name
    for key, expected in mirrored.items():
        value = header(key)
        if value != expected and (key != "mcp-name" or value != _wrapped(expected)):
            raise _Fault(HEADER_MISMATCH, f"the {key} header must come once, and match the body")


def _wrapped(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _no_such_method(method: str) -> _Fault:
    return _Fault(METHOD_NOT_FOUND, f"unknown method {method[:80]!r}; this server has only tools")
