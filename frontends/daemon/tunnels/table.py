"""A hub's tunnels, which are stored and come back when it starts."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.ops import nodes
from strixcore.engine.ops.tunnels import TunnelRecord, check_name_free, free_name
from strixcore.errors import StrixError, Unavailable
from strixcore.formats import stored
from strixcore.formats.addresses import parse_endpoint
from strixcore.limits import TUNNELS
from strixcore.results.tunnels import TunnelView

from .allowance import Allowance
from .remote_listener import RETRY_PAUSES
from .reverse import ReverseTunnel
from .targets import Targets
from .tunnel import Tunnel

Either = Tunnel | ReverseTunnel

# 0.1.0 would take a reverse tunnel in its own file for a forward one, whatever the record said.
_FILES: dict[type[Either], str] = {Tunnel: "tunnels.json", ReverseTunnel: "reverse-tunnels.json"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Stored:
    tunnels: list[TunnelRecord]


class TunnelTable:
    def __init__(
        self, folder: Path, dispatcher: Dispatcher, allowances: defaultdict[str, Allowance]
    ) -> None:
        self._folder, self._dispatcher, self._allowances = folder, dispatcher, allowances
        self._targets = Targets(folder.parent, dispatcher.sessions.environments.ssh_agents)
        self._tunnels: dict[str, Either] | None = None
        self._load: Counter[str | None] = Counter()
        self._changed = tasks.Signal()

    def start(self) -> None:
        try:
            if not self._listen_all():
                tasks.Task(self._retry_for_a_while())
        except StrixError as error:
            _log.error("no tunnel is open: %s", error.message)

    def stop(self) -> None:
        for tunnel in (self._tunnels or {}).values():
            tunnel.close()

    def views(self, *, retry: bool = True) -> list[TunnelView]:
        if retry:
            self._listen_all()
        return [tunnel.view() for tunnel in self._all().values()]

    def changes(self) -> list[tasks.Signal]:
        return [self._changed, *(tunnel.changed for tunnel in self._all().values())]

    def add(self, record: TunnelRecord) -> TunnelView:
        tunnel = Tunnel(record, self._dispatcher, self._load)
        self._check_room(tunnel)
        try:
            tunnel.listen()
            self._keep({**self._all(), record.name: tunnel}, Tunnel)
        except StrixError:
            tunnel.close()
            raise
        return tunnel.view()

    async def add_reverse(self, record: TunnelRecord, agents: Iterable[str | None]) -> TunnelView:
        await self._targets.check(parse_endpoint(record.local, "local"), agents)
        tunnel = self._reverse(record)
        self._check_room(tunnel)
        try:
            await tunnel.listen_or_fail()
            # Others may have been added meanwhile.
            self._check_room(tunnel)
            self._keep({**self._all(), record.name: tunnel}, ReverseTunnel)
        except BaseException:
            tunnel.close()
            raise
        return tunnel.view()

    async def remove(self, name: str) -> None:
        tunnel = self._all()[name]
        self._keep({key: each for key, each in self._all().items() if key != name}, type(tunnel))
        if isinstance(tunnel, ReverseTunnel):
            await tunnel.stop()
        else:
            tunnel.close()

    def follow_nodes(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """The dispatcher's observer: a node that is removed or replaced takes its tunnels along."""
        if not isinstance(operation, (nodes.Remove, nodes.AddSsh)) or not self._tunnels:
            return
        if outcome is not None and not isinstance(outcome, StrixError) and self._dispatcher.fleet:
            paired = {None, *(node.node_id for node in self._dispatcher.fleet.nodes())}
            gone = [each for each in self._tunnels.values() if each.record.node_id not in paired]
            for tunnel in gone:
                self._tunnels.pop(tunnel.record.name).close()
            for direction in set(map(type, gone)):
                self._save_or_log(direction)

    def _check_room(self, new: Either) -> None:
        tunnels = self._all()
        if len(tunnels) >= TUNNELS:
            raise Unavailable("too_many_tunnels", f"a hub has {TUNNELS} at most; remove one")
        check_name_free(new.record.name, tunnels)
        machine, place = _listener_of(new)
        for name, other in tunnels.items():
            if _listener_of(other) == (machine, place) and not place.endswith(":0"):
                raise Unavailable(
                    "path_in_use" if place.startswith(("/", "~")) else "port_in_use",
                    f"{place} is already in use by the tunnel {name!r}; "
                    "pick another, or remove that one",
                )

    def _all(self) -> dict[str, Either]:
        """Raises for as long as a file is damaged, so that it is not overwritten."""
        if self._tunnels is None:
            tunnels: dict[str, Either] = {
                record.name: Tunnel(record, self._dispatcher, self._load)
                for record in self._records(Tunnel)
            }
            for record in self._records(ReverseTunnel):
                # 0.1.0 does not know that the name is taken.
                if record.name in tunnels:
                    record.name = free_name(record.name, tunnels)
                tunnels[record.name] = self._reverse(record)
            self._tunnels = tunnels
        return self._tunnels

    def _records(self, direction: type[Either]) -> list[TunnelRecord]:
        return (stored.load(self._folder / _FILES[direction], _Stored) or _Stored([])).tunnels

    def _reverse(self, record: TunnelRecord) -> ReverseTunnel:
        allowance = self._allowances[record.node_id or ""]
        return ReverseTunnel(
            record,
            self._dispatcher,
            allowance,
            self._targets,
            lambda: self._save_or_log(ReverseTunnel),
        )

    def _listen_all(self) -> bool:
        """Try those that do not listen yet, and say whether all on this machine do."""
        waiting = [tunnel for tunnel in self._all().values() if not tunnel.listening]
        for tunnel in waiting:
            try:
                tunnel.listen()
            except StrixError as error:
                tunnel.last_error = error.message
        here = [tunnel for tunnel in waiting if isinstance(tunnel, Tunnel)]
        if any(tunnel.listening and tunnel.record.socket_mark for tunnel in here):
            self._save_or_log(Tunnel)
        return all(tunnel.listening for tunnel in here)

    async def _retry_for_a_while(self) -> None:
        """Just after a boot, an address or a folder may not be there yet."""
        for pause in RETRY_PAUSES:
            await tasks.sleep(pause)
            if self._listen_all():
                return

    def _keep(self, tunnels: dict[str, Either], changed: type[Either]) -> None:
        records = [tunnel.record for tunnel in tunnels.values() if isinstance(tunnel, changed)]
        stored.save(self._folder / _FILES[changed], _Stored(records))
        self._tunnels = tunnels
        self._changed.fire()

    def _save_or_log(self, changed: type[Either]) -> None:
        try:
            self._keep(self._all(), changed)
        except StrixError as error:
            _log.warning("cannot store the tunnels: %s", error.message)


def _listener_of(tunnel: Either) -> tuple[str | None, str]:
    record = tunnel.record
    return (None, record.local) if isinstance(tunnel, Tunnel) else (record.node_id, record.remote)
