"""The peer for MCP rows: the official Python SDK's server, at its quickest settings."""

from __future__ import annotations

import contextlib
import socket
import subprocess
import sys
from collections.abc import Iterator

from tests.support.conditions import eventually


@contextlib.contextmanager
def sdk_server() -> Iterator[int]:
    """Its port. It has one tool, `hub_status`, which gives a constant."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def listens() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, "-m", __name__, str(port)]) as process:
        try:
            eventually(listens)
            yield port
        finally:
            process.kill()


def _serve(port: int) -> None:
    from mcp.server import MCPServer

    server = MCPServer("peer", log_level="ERROR")

    @server.tool()
    async def hub_status() -> dict[str, bool]:
        return {"running": True}

    server.run("streamable-http", port=port, json_response=True, stateless_http=True)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
