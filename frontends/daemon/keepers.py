"""Finding a daemon's keepers, and starting one for new sessions.

A keeper lives as long as any of its sessions, so several upgrades may each leave one behind. Each
has the first name that was free as it started: `keeper`, `keeper-2` and so on. It keeps that name
for life, because it removes its socket by name as it exits.
"""

from __future__ import annotations

import itertools
import logging
from collections.abc import Callable
from pathlib import Path

from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.engine.sessions.keeper_link import KeeperLink
from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import News
from strixcore.formats.shapes import JsonObject

from .. import keeper
from ..runtime import sockets

_GREETING_SECONDS = 10
_log = logging.getLogger(__name__)


class KeeperProcesses:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._links: dict[str, KeeperLink] = {}
        self._current: KeeperLink | None = None
        self._starting = tasks.Lock()

    async def connect(self, hear: Callable[[News], None]) -> list[KeeperLink]:
        self._hear = hear
        for name in sorted(path.stem for path in self._folder.glob("keeper*.sock")):
            if reached := await self._reach(name):
                channel, greeting = reached
                self._link(name, channel, outdated=bool(self._current) or _is_outdated(greeting))
        return list(self._links.values())

    async def current(self) -> KeeperLink:
        async with self._starting:
            return self._current or await self._start()

    async def _start(self) -> KeeperLink:
        from strixcore.client.launch import launch

        names = itertools.chain(["keeper"], (f"keeper-{number}" for number in itertools.count(2)))
        name = next(name for name in names if name not in self._links)
        # One that an earlier daemon launched may have come up only since we looked.
        if (reached := await self._reach(name)) and _is_outdated(reached[1]):
            reached[0].stream.close()
            reached = None
        if not reached:
            said = await tasks.offload(lambda: launch(keeper.__name__, [str(self._folder), name]))
            if not (reached := await self._reach(name)):
                cause = said.splitlines()[-1] if said else f"see {self._folder}/{name}.log"
                raise Unavailable(
                    "no_keeper", f"the process that holds terminals did not start: {cause}"
                )
        return self._link(name, reached[0], outdated=False)

    def _link(self, name: str, channel: Channel, *, outdated: bool) -> KeeperLink:
        def forget() -> None:
            del self._links[name]
            if self._current is link:
                _log.warning("the keeper has gone")
                self._current = None

        link = self._links[name] = KeeperLink(channel, self._hear, outdated=outdated)
        link.closed.listen(forget)
        if not outdated:
            self._current = link
        return link

    async def _reach(self, name: str) -> tuple[Channel, JsonObject] | None:
        """A connection to that keeper, and its greeting."""
        try:
            stream = await sockets.connect_unix(f"{self._folder}/{name}.sock")
        except (FileNotFoundError, ConnectionError):
            return None
        channel = Channel(stream, replies=True)
        try:
            with tasks.timeout(_GREETING_SECONDS):
                return channel, await channel.receive()
        except ConnectionError:
            stream.close()
            return None
        except TimeoutError:
            stream.close()
            raise Unavailable(
                "keeper_stalled",
                f"a keeper does not answer; continue or end the pid in {self._folder}/{name}.lock",
            ) from None


def _is_outdated(greeting: JsonObject) -> bool:
    files = greeting.get("files")
    return not files or greeting["fingerprint"] != keeper.fingerprint(files)
