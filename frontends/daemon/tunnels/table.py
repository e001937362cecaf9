"""A hub's tunnels, which are stored and come back when it starts."""

from __future__ import annotations

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.ops import nodes
from strixcore.engine.ops.tunnels import TunnelRecord
from strixcore.errors import StrixError, Unavailable
from strixcore.formats import stored
from strixcore.limits import TUNNELS
from strixcore.results.tunnels import TunnelView

from .tunnel import Tunnel

_RETRY_PAUSES = (1, 2, 4, 8, 15, 30, 60, 60, 120)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Stored:
    tunnels: list[TunnelRecord]


class TunnelTable:
    def __init__(self, path: Path, dispatcher: Dispatcher) -> None:
        self._path, self._dispatcher = path, dispatcher
        self._tunnels: dict[str, Tunnel] | None = None
        self._load: Counter[str | None] = Counter()

    def start(self) -> None:
        try:
            if not self._listen_all():
                tasks.Task(self._retry_for_a_while())
        except StrixError as error:
            _log.error("no tunnel is open: %s", error.message)

    def stop(self) -> None:
        for tunnel in (self._tunnels or {}).values():
            tunnel.close()

    def views(self) -> list[TunnelView]:
        self._listen_all()
        return [tunnel.view() for tunnel in self._all().values()]

    def add(self, record: TunnelRecord) -> TunnelView:
        tunnels = self._all()
        if len(tunnels) >= TUNNELS:
            raise Unavailable("too_many_tunnels", f"a hub has {TUNNELS} at most; remove one")
        for name, other in tunnels.items():
            if other.record.local == record.local:
                raise Unavailable(
                    "path_in_use" if other.record.socket_mark else "port_in_use",
                    f"{record.local} is already in use by the tunnel {name!r}; "
                    "pick another, or remove that one",
                )
        tunnel = Tunnel(record, self._dispatcher, self._load)
        tunnel.listen()
        try:
            self._keep({**tunnels, record.name: tunnel})
        except StrixError:
            tunnel.close()
            raise
        return tunnel.view()

    def remove(self, name: str) -> None:
        self._keep({other: tunnel for other, tunnel in self._all().items() if other != name})

    def follow_nodes(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """The dispatcher's observer: a node that is removed or replaced takes its tunnels along."""
        if not isinstance(operation, (nodes.Remove, nodes.AddSsh)) or not self._tunnels:
            return
        if outcome is not None and not isinstance(outcome, StrixError) and self._dispatcher.fleet:
            paired = {None, *(node.node_id for node in self._dispatcher.fleet.nodes())}
            for name, tunnel in list(self._tunnels.items()):
                if tunnel.record.node_id not in paired:
                    self._tunnels.pop(name).close()
            self._save_or_log()

    def _all(self) -> dict[str, Tunnel]:
        """Raises for as long as the file is damaged, so that it is not overwritten."""
        if self._tunnels is None:
            records = (stored.load(self._path, _Stored) or _Stored([])).tunnels
            self._tunnels = {
                record.name: Tunnel(record, self._dispatcher, self._load) for record in records
            }
        return self._tunnels

    def _listen_all(self) -> bool:
        """Try those that do not listen yet, and say whether all do."""
        waiting = [tunnel for tunnel in self._all().values() if not tunnel.listening]
        for tunnel in waiting:
            try:
                tunnel.listen()
            except StrixError as error:
                tunnel.last_error = error.message
        if any(tunnel.listening and tunnel.record.socket_mark for tunnel in waiting):
            self._save_or_log()
        return all(tunnel.listening for tunnel in waiting)

    async def _retry_for_a_while(self) -> None:
        """Just after a boot, an address or a folder may not be there yet."""
        for pause in _RETRY_PAUSES:
            await tasks.sleep(pause)
            if self._listen_all():
                return

    def _keep(self, tunnels: dict[str, Tunnel]) -> None:
        stored.save(self._path, _Stored([tunnel.record for tunnel in tunnels.values()]))
        before, self._tunnels = self._all(), tunnels
        for name in before.keys() - tunnels.keys():
            before[name].close()

    def _save_or_log(self) -> None:
        try:
            self._keep(self._all())
        except StrixError as error:
            _log.warning("cannot store the tunnels: %s", error.message)
