"""The hub part for tunnels."""

from __future__ import annotations

from strixcore.engine.ops.tunnels import Tunnels

from .daemon import Daemon
from .tunnels.table import TunnelTable


async def start(daemon: Daemon) -> None:
    dispatcher = daemon.dispatcher
    tunnels = TunnelTable(daemon.folder / "tunnels.json", dispatcher)
    dispatcher.services[Tunnels] = tunnels
    dispatcher.listeners.append(tunnels.follow_nodes)
    daemon.process.stopping.listen(tunnels.stop)
    tunnels.start()
