"""A tool call that does nothing, on a kept-alive connection, in each era of MCP."""

from __future__ import annotations

import contextlib

from tests.support.mcp import MODERN, McpClient

from .caller import Caller
from .rows import Row, medians
from .sdk_server import sdk_server
from .tmux import new_home


def run() -> list[Row]:
    rows = []
    with new_home() as box, sdk_server() as (_, peer_port):
        hub = McpClient(box)
        for version in (MODERN, "2025-11-25"):
            with (
                contextlib.closing(Caller(hub.port, hub.token, version)) as to_hub,
                contextlib.closing(Caller(peer_port, "none", version)) as to_peer,
            ):
                ours, peer = medians(to_hub.status, to_peer.status, times=200, rounds=10)
            work = f"A no-op tool call in MCP {version}, p50, beside the Python SDK's server"
            rows.append(Row(work, ours, peer, "ms", "3x faster", ours * 3 <= peer))
    return rows
