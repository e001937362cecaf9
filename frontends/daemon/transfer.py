"""The hub part for tunnels, and for the ssh agent on nodes."""

from __future__ import annotations

from collections import defaultdict

from strixcore.engine.ops.nodes import AgentForwarding
from strixcore.engine.ops.tunnels import Tunnels

from .daemon import Daemon
from .tunnels.allowance import Allowance
from .tunnels.forwarded_agents import ForwardedAgents
from .tunnels.table import TunnelTable


async def start(daemon: Daemon) -> None:
    dispatcher = daemon.dispatcher
    allowances: defaultdict[str, Allowance] = defaultdict(Allowance)
    agents = dispatcher.services[AgentForwarding] = ForwardedAgents(dispatcher, allowances)
    agents.follow_fleet()
    tunnels = TunnelTable(daemon.folder, dispatcher, allowances)
    dispatcher.services[Tunnels] = tunnels
    dispatcher.listeners.append(tunnels.follow_nodes)
    daemon.process.stopping.listen(tunnels.stop)
    tunnels.start()
