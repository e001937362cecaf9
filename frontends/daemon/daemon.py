"""What the hub and strixd have in common: the session engine, a dispatcher and a socket."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore.client.launch import KEEP_ENVIRONMENT
from strixcore.engine import ops, tasks
from strixcore.engine.agents.table import Agents
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import OnDaemon, OnHub, OnStrixd
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.directory import Directory
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.dispatch.serving import serve_requests
from strixcore.engine.files.job import Copies
from strixcore.engine.files.sync.records import Records
from strixcore.engine.link.stream import Pipes
from strixcore.engine.ops.tunnels import Dialler
from strixcore.engine.sessions.table import SessionTable
from strixcore.engine.shells import attributes
from strixcore.engine.shells.environment import Environments
from strixcore.engine.worktrees.records import Worktrees

from ..runtime import heap, loop
from ..runtime.process import Process
from .keepers import KeeperProcesses
from .pipes import ChildPipes
from .tunnels.endpoints import SocketDialler


@dataclass(frozen=True)
class Daemon:
    """What each part's `start` is given. Parts find each other in `dispatcher.services`."""

    home: Path
    folder: Path
    """This daemon's own folder in the home: `hub` or `node`."""
    process: Process
    dispatcher: Dispatcher

    async def serve(self) -> None:
        """Open the socket, once every part has started, and answer until told to stop."""
        owner = Caller("cli", SOCKET)
        self.process.listen(lambda channel: serve_requests(self.dispatcher, channel, owner))
        self.process.stop_when_removed()
        self.process.ready()
        await tasks.wait(self.process.stopping)


def _keeps_environment(*, detached: bool) -> bool:
    said = os.environ.get(KEEP_ENVIRONMENT)
    return said != "0" if said else not detached


def forget_launcher() -> None:
    """Drop the umask and soft limits of whoever happened to start us, before we leave them."""
    if not _keeps_environment(detached=True):
        attributes.before_login().adopt()


def _follow_agents(sessions: SessionTable, folder: Path) -> Agents:
    agents = Agents(sessions, folder / "agents")
    if (bell := agents.hooks.open()) is not None:

        def hear() -> None:
            os.read(bell, 65_536)
            agents.hear()

        loop.current().on_readable(bell, hear)
    agents.open()
    return agents


async def start_daemon(
    process: Process, home: Path, folder_name: str, own: type[OnDaemon[Any]]
) -> Daemon:
    heap.keep_trim()
    folder = home / folder_name
    folder.mkdir(mode=0o700, exist_ok=True)
    given = attributes.Attributes.current()
    given.limits["RLIMIT_NOFILE"] = process.user_file_limit
    on_purpose = _keeps_environment(detached=process.detach)
    environments = Environments(folder, given, on_purpose=on_purpose)
    sessions = SessionTable(home, folder / "sessions", KeeperProcesses(folder), environments)
    await sessions.open()
    if not sessions.live:
        environments.ssh_agents.forget_unused()
    directory = Directory(folder / "remote-sessions.jsonl", sessions.__contains__)
    log_place = "`strix hub logs`" if own is OnHub else "daemon.log on the node"
    dispatcher = Dispatcher(sessions, ops.served_with(own), directory, log_place)

    def follow_ssh_agents(caller: Caller, operation: Operation[Any], outcome: object) -> None:
        # A hub's ssh runs `strixd` with that hub's agent, which is not for other hubs' sessions.
        if outcome is None and caller.ssh_agent and not isinstance(operation, OnStrixd):
            environments.ssh_agents.show(caller.ssh_agent)
        if outcome is None and operation.spec.changes:
            environments.ssh_agents.refresh()

    dispatcher.listeners.append(follow_ssh_agents)
    dispatcher.services[Copies] = Copies()
    dispatcher.services[Records] = Records(folder / "syncs")
    dispatcher.services[Pipes] = ChildPipes()
    dispatcher.services[Dialler] = SocketDialler()
    dispatcher.services[Worktrees] = Worktrees(home, folder)
    dispatcher.services[Agents] = _follow_agents(sessions, folder)
    return Daemon(home, folder, process, dispatcher)
