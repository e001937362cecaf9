"""An MCP client so thin that nearly all of a call's time is the server's."""

from __future__ import annotations

import json
import re
import socket
from typing import Any

from tests.support.mcp import META, MODERN, request

_LENGTH = re.compile(rb"(?i)content-length: (\d+).*?\r\n\r\n", re.DOTALL)


class Caller:
    def __init__(self, port: int, token: str, version: str = MODERN) -> None:
        self._meta = {"_meta": META} if version == MODERN else {}
        self._head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nAuthorization: Bearer {token}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            f"MCP-Protocol-Version: {version}\r\nMcp-Method: tools/call\r\n"
        )
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._status = self._request("hub_status", {})
        self.close = self._socket.close

    def call(self, tool: str, /, **arguments: object) -> Any:
        result = json.loads(self._exchange(self._request(tool, arguments)))["result"]
        assert not result.get("isError"), result
        return result["structuredContent"]

    def status(self) -> None:
        assert b'"structuredContent":{"running":true' in self._exchange(self._status)

    def _request(self, tool: str, arguments: dict[str, object]) -> bytes:
        body = json.dumps(
            request("tools/call", {"name": tool, "arguments": arguments, **self._meta})
        )
        rest = f"Mcp-Name: {tool}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        return (self._head + rest).encode()

    def _exchange(self, data: bytes) -> bytes:
        self._socket.sendall(data)
        reply = b""
        while not (head := _LENGTH.search(reply)) or len(reply) < head.end() + int(head[1]):
            reply += (data := self._socket.recv(65536))
            assert data, reply
        return reply[head.end() :]
