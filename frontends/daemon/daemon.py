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
from strixcore.errors import Unavailable
from strixcore.ops.pipe import Pipes
from strixcore.ops.tunnels import Dialler
from strixcore.sessions.table import SessionTable
from strixcore.wire.channel import Channel

from ..runtime import heap, sockets
from .pipes import ChildPipes
from .process import Process
from .tunnels.dialler import SocketDialler

_KEEPER_GREETING_SECONDS = 10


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
        lambda start: _reach_keeper(folder, start),
        process.user_file_limit,
    )
    await sessions.open()
    directory = Directory(folder / "remote-sessions.jsonl", sessions.__contains__)
    dispatcher = Dispatcher(sessions, own, directory)
    pipes = dispatcher.services[Pipes] = ChildPipes(process.user_file_limit)
    process.stopping.listen(pipes.hang_up)
    dispatcher.services[Dialler] = SocketDialler()
    return Daemon(home, folder, process, dispatcher)


async def _reach_keeper(folder: Path, start: bool) -> Channel | None:
    if (channel := await _connect_keeper(folder)) or not start:
        return channel
    from strixcore.client.launch import launch

    said = await tasks.offload(lambda: launch(f"{__package__}.keeper", [str(folder)]))
    if channel := await _connect_keeper(folder):
        return channel
    cause = said.splitlines()[-1] if said else f"see {folder}/keeper.log"
    raise Unavailable("no_keeper", f"the process that holds terminals did not start: {cause}")


async def _connect_keeper(folder: Path) -> Channel | None:
    try:
        stream = await sockets.connect_unix(str(folder / "keeper.sock"))
    except (FileNotFoundError, ConnectionError):
        return None
    channel = Channel(stream, replies=True)
    try:
        with tasks.timeout(_KEEPER_GREETING_SECONDS):
            await channel.receive()
    except ConnectionError:
        stream.close()
        return None
    except TimeoutError:
        stream.close()
        raise Unavailable(
            "keeper_stalled",
            f"the keeper does not answer; continue or end the pid in {folder}/keeper.lock",
        ) from None
    return channel
