"""A bare MCP client over HTTP, for tests that look at the wire."""

import http.client
import json
import socket
from typing import NamedTuple

MODERN = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    json: object


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method, **({"params": params} if params else {})}


def tool_call(tool, /, **arguments):
    return request("tools/call", {"name": tool, "arguments": arguments})


class McpClient:
    """Reads the port and the token once, as a registered agent does. It starts the hub."""

    def __init__(self, box, token=None):
        box.connect().close()
        self.port = int((box.strix_home / "mcp.port").read_text())
        self.token = token or (box.strix_home / "mcp.token").read_text()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def send(self, body=b"", headers=(), method="POST", path="/mcp"):
        """Send one request and leave the connection to `receive`. A header of None is left out."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        given = {**self.headers, **dict(headers)}
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, {k: v for k, v in given.items() if v is not None})
        return connection

    def receive(self, connection):
        response = connection.getresponse()
        data = response.read()
        connection.close()
        return Answer(response.status, response.headers, json.loads(data) if data else None)

    def post(self, *arguments, **options):
        return self.receive(self.send(*arguments, **options))

    def attempt(self, tool, /, **arguments):
        """The tool's result as MCP wraps it."""
        return self.post(tool_call(tool, **arguments)).json["result"]

    def call(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert not result["isError"], result["content"]
        return result["structuredContent"]

    def failure(self, tool, /, **arguments):
        result = self.attempt(tool, **arguments)
        assert result["isError"], result
        assert "structuredContent" not in result
        return result["content"][0]["text"]

    def tools(self):
        return self.post(request("tools/list")).json["result"]["tools"]

    def raw(self, data=b""):
        """A socket that has sent these bytes."""
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    def head(self, length):
        return (
            f"POST /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {self.token}\r\n"
            f"Content-Length: {length}\r\n\r\n"
        ).encode()
