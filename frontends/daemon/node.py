"""strixd: the session engine, offered to the hubs that `peers.json` names."""

from __future__ import annotations

import logging
import os
import shlex
import sys
from pathlib import Path

from strixcore import __version__
from strixcore.engine import tasks
from strixcore.engine.dispatch import OnStrixd
from strixcore.engine.link import timing
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.ops.listening import Backlogs
from strixcore.engine.ops.strixd import NodeProcess
from strixcore.errors import StrixError
from strixcore.formats import stored
from strixcore.results.account import AccountStatus
from strixcore.results.nodes import StrixdStatus
from strixcore.trust.identity import Identity

from ..mcp_http.tools import MCP
from ..runtime.process import Process, run_detached
from .daemon import Daemon, forget_launcher, start_daemon
from .fleet.link_server import LinkServer
from .fleet.peers import Peers
from .relaying.account import Account
from .relaying.presence import Presence
from .tunnels.backlogs import SocketBacklogs

PROCESS_NAME = "daemon"
_log = logging.getLogger(__name__)


class Strixd:
    def __init__(self, daemon: Daemon, identity: Identity) -> None:
        self._daemon = daemon
        self._identity = identity
        self._links = LinkServer(
            daemon.dispatcher, identity, Peers(daemon.home), timing.configured()
        )
        self._account = Account(identity, daemon.home / "strixd.json")
        self.presence = Presence(self._account, self._links.serve)

    def status(self) -> StrixdStatus:
        try:
            account = self._account.offline_status()
            trouble = self.presence.last_error if account.relay else None
        except StrixError as error:
            account, trouble = AccountStatus(signed_in=False), error.message
        return StrixdStatus(
            running=True,
            version=__version__,
            pid=os.getpid(),
            foreground=not self._daemon.process.detach,
            node_id=self._identity.id,
            session_count=len(self._daemon.dispatcher.sessions.live),
            connected_peers=list(self._links.links),
            relay=account.relay,
            email=account.email,
            relay_online=self.presence.online,
            relay_error=trouble,
        )

    def reload(self) -> None:
        self._links.drop_removed_peers()
        self._account.reload()

    def stop(self) -> None:
        self._daemon.process.stopping.fire()

    async def serve_link(self, stream: ByteStream, ssh_agent: str | None) -> None:
        await self._links.serve(stream, ssh_agent)


def _write_strix(folder: Path) -> str | None:
    """A folder with our `strix` and nothing else. Where pip put its own, we cannot know."""
    code = "import sys; del sys.argv[0]; from strix_frontends.cli.strix import main; exit(main())"
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", "-c", code])} "$0" "$@"\n'
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        stored.write_file(folder / "strix", os.fsencode(script), mode=0o700, sync=False)
    except (OSError, StrixError) as error:
        _log.warning("sessions may not find strix: %s", error)
        return None
    return str(folder)


async def run_node(process: Process, home: str) -> None:
    identity = Identity(Path(home, "strixd.key"))
    daemon = await start_daemon(process, Path(home), "node", OnStrixd)
    daemon.dispatcher.sessions.environments.offer_strix(home, _write_strix(daemon.folder / "bin"))
    daemon.dispatcher.front_ends[MCP.name] = MCP
    backlogs = daemon.dispatcher.services[Backlogs] = SocketBacklogs()
    process.stopping.listen(backlogs.close)
    strixd = daemon.dispatcher.services[NodeProcess] = Strixd(daemon, identity)
    presence = tasks.Task(strixd.presence.run())
    try:
        await daemon.serve()
    finally:
        presence.cancel()


if __name__ == "__main__":
    forget_launcher()
    run_detached(sys.argv[1], PROCESS_NAME, lambda process: run_node(process, sys.argv[1]))
