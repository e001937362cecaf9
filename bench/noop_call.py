"""A tool call that does nothing, on a kept-alive connection, in each era of MCP."""

from __future__ import annotations

import contextlib
import json
import re
import socket
import tempfile
from pathlib import Path

from tests.support.mcp import META, MODERN, McpClient, request
from tests.support.sandbox import Sandbox

from .rows import Row, medians
from .sdk_server import sdk_server

_LENGTH = re.compile(rb"(?i)content-length: (\d+).*?\r\n\r\n", re.DOTALL)


class _Caller:
    """A client so thin that nearly all of the time is the server's."""

    def __init__(self, port: int, token: str, version: str) -> None:
        meta = {"_meta": META} if version == MODERN else {}
        body = json.dumps(request("tools/call", {"name": "hub_status", "arguments": {}, **meta}))
        self._request = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {version}\r\nMcp-Method: tools/call\r\nMcp-Name: hub_status\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()
        self._socket = socket.create_connection(("127.0.0.1", port))
        self.close = self._socket.close

    def __call__(self) -> None:
        self._socket.sendall(self._request)
        reply = b""
        while not (head := _LENGTH.search(reply)) or len(reply) < head.end() + int(head[1]):
            reply += (data := self._socket.recv(65536))
            assert data, reply
        assert b'"structuredContent":{"running":true' in reply, reply


def run() -> list[Row]:
    rows = []
    with (
        tempfile.TemporaryDirectory() as folder,
        Sandbox(Path(folder)) as box,
        sdk_server() as (_, peer_port),
    ):
        hub = McpClient(box)
        for version in (MODERN, "2025-11-25"):
            with (
                contextlib.closing(_Caller(hub.port, hub.token, version)) as call_ours,
                contextlib.closing(_Caller(peer_port, "none", version)) as call_peer,
            ):
                ours, peer = medians(call_ours, call_peer, times=200, rounds=10)
            work = f"A no-op tool call in MCP {version}, p50, beside the Python SDK's server"
            rows.append(Row(work, ours, peer, "ms", "3x faster", ours * 3 <= peer))
    return rows
