"""What the hub and strixd have in common: the session engine, a dispatcher and a socket."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore import tasks
from strixcore.dispatch.caller import Caller, Door
from strixcore.dispatch.definition import OnDaemon
from strixcore.dispatch.directory import Directory
from strixcore.dispatch.dispatcher import Dispatcher
from strixcore.dispatch.serving import serve_requests
from strixcore.ops.pipe import Pipes
from strixcore.ops.tunnels import Dialler
from strixcore.sessions.table import SessionTable

from ..runtime import heap
from ..runtime.process import Process
from .keepers import KeeperProcesses
from .pipes import ChildPipes
from .tunnels.dialler import SocketDialler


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
        owner = Caller("cli", Door.SOCKET)
        self.process.listen(lambda channel: serve_requests(self.dispatcher, channel, owner))
        self.process.ready()
        await tasks.wait(self.process.stopping)


async def start_daemon(
    process: Process, home: Path, folder_name: str, own: type[OnDaemon[Any]]
) -> Daemon:
    heap.keep_trim()
    folder = home / folder_name
    folder.mkdir(mode=0o700, exist_ok=True)
    sessions = SessionTable(
        home,
        folder / "sessions",
        KeeperProcesses(folder),
        process.user_file_limit,
    )
    await sessions.open()
    directory = Directory(folder / "remote-sessions.jsonl", sessions.__contains__)
    dispatcher = Dispatcher(sessions, own, directory)
    pipes = dispatcher.services[Pipes] = ChildPipes(process.user_file_limit)
    process.stopping.listen(pipes.hang_up)
    dispatcher.services[Dialler] = SocketDialler()
    return Daemon(home, folder, process, dispatcher)
