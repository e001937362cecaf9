"""Joins two signed-in devices' sockets and passes bytes that it cannot read.

A device listens at an address: its own id, or the first part of a pair code. For each dial it is
sent a ticket, and it accepts that on a new connection.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from strixcore.engine import tasks
from strixcore.engine.link.stream import splice
from strixcore.errors import BadRequest, Forbidden, NotFound, StrixError, Unavailable
from strixcore.formats import relay_protocol as relay
from strixcore.limits import PAIR_CODE_SECONDS, RELAY_CONNECTIONS_PER_DEVICE
from strixcore.trust.codes import LOCATOR_CHARS
from strixcore.trust.tokens import may_pair

from ..runtime.shedding import can_shed, relay_ends
from ..runtime.websocket import WebSocket
from .database import Database, Device

_ACCEPT_SECONDS = 10
# The hub times the code. This only frees the address of a hub that does not.
_OFFER_SECONDS = PAIR_CODE_SECONDS + 15


@dataclass(eq=False, slots=True)
class Connection:
    """One connection of a signed-in device."""

    device: Device
    socket: WebSocket
    joined_to: Device | None = None
    sheds: bool = False


@dataclass(eq=False)
class _Dial:
    address: str
    target: Device
    ticket: str = field(default_factory=lambda: os.urandom(16).hex())
    accepted_by: Connection | None = None
    changed: tasks.Signal = field(default_factory=tasks.Signal)
    over: tasks.Latch = field(default_factory=tasks.Latch)


class Router:
    def __init__(self, database: Database) -> None:
        self.rechecked = tasks.Signal()
        """Fires when some device or account has changed."""
        self._database = database
        self._connections: dict[str, set[Connection]] = {}
        self._listening: dict[str, Connection] = {}
        self._dials: dict[str, dict[str, _Dial]] = {}
        """Those not yet accepted, by the target's id and the ticket."""

    @contextlib.contextmanager
    def connected(self, device: Device, socket: WebSocket) -> Iterator[Connection]:
        connections = self._connections.setdefault(device.id, set())
        if len(connections) >= RELAY_CONNECTIONS_PER_DEVICE:
            raise Unavailable(
                "too_many_connections",
                f"a device may have {RELAY_CONNECTIONS_PER_DEVICE} connections; remove some nodes",
            )
        connections.add(connection := Connection(device, socket))
        try:
            yield connection
        finally:
            connections.remove(connection)
            if not connections:
                del self._connections[device.id]

    def recheck(self, device_id: str | None = None) -> None:
        """Cut the connections, of one device or of all, that the database no longer allows."""
        self.rechecked.fire()
        for its_id in [device_id] if device_id else list(self._connections):
            device = self._database.device(its_id)
            for connection in list(self._connections.get(its_id, ())):
                other = connection.joined_to and self._database.device(connection.joined_to.id)
                signed_in = device is not None and device.sign_in == connection.device.sign_in
                if not signed_in or (device and other and not _may_connect(device, other)):
                    connection.socket.abort()

    async def listen(self, connection: Connection) -> None:
        """The newest connection wins: the one before may be dead without anyone knowing yet."""
        if earlier := self._listening.get(connection.device.id):
            earlier.socket.abort()
        await self._listen_at(connection.device.id, connection)

    async def offer(self, connection: Connection, locator: str) -> None:
        if len(locator) != LOCATOR_CHARS:
            raise BadRequest("bad_pair_code", f"a locator has {LOCATOR_CHARS} characters")
        if locator in self._listening:
            raise Unavailable("locator_taken", "another pair code starts the same way; try again")
        with tasks.timeout(_OFFER_SECONDS):
            await self._listen_at(locator, connection)

    async def dial(self, connection: Connection, device_id: str, wait: float) -> None:
        target = self._database.device(device_id)
        if target is None:
            raise Unavailable(
                "peer_signed_out", "it is not signed in at this relay; run `strixd login` there"
            )
        await self._join(
            connection, _Dial(target.id, target), min(wait, relay.LONGEST_HOLD_SECONDS)
        )

    async def redeem(self, connection: Connection, locator: str) -> None:
        offering = self._listening.get(locator) if len(locator) == LOCATOR_CHARS else None
        target = offering and self._database.device(offering.device.id)
        if not target:
            raise NotFound(
                "unknown_pair_code",
                "no hub on this relay offers that pair code: it is mistyped, used or expired; "
                "get a new one with `strix nodes add`",
            )
        await self._join(connection, _Dial(locator, target), 0)

    async def accept(self, connection: Connection, ticket: str) -> None:
        dial = self._dials.get(connection.device.id, {}).get(ticket)
        if dial is None or dial.accepted_by:
            raise NotFound("caller_left", "the caller has hung up")
        dial.accepted_by = connection
        dial.changed.fire()
        await tasks.wait(dial.over)

    async def _listen_at(self, address: str, connection: Connection) -> None:
        self._listening[address] = connection
        try:
            connection.socket.send_text(relay.pack(relay.Done()))
            for dial in self._dials.get(connection.device.id, {}).values():
                dial.changed.fire()
            while True:
                with tasks.timeout(relay.SILENT_SECONDS):
                    await connection.socket.drain()
                    if await connection.socket.receive_message(relay.REQUEST_BYTES) is None:
                        return
                connection.socket.send_text("{}")
        finally:
            if self._listening.get(address) is connection:
                del self._listening[address]

    async def _join(self, connection: Connection, dial: _Dial, wait: float) -> None:
        if not _may_connect(connection.device, dial.target):
            raise Forbidden(
                "team_required",
                "the two machines are signed in to different accounts, which needs the Team plan; "
                "sign both in with one address, or have the relay's operator run "
                f"`strix-relay accounts set-plan {connection.device.email} team`",
            )
        try:
            with tasks.unless(connection.socket.hung_up):
                other = await self._await_accept(dial, tasks.now() + wait)
            connection.joined_to, other.joined_to = other.device, connection.device
            sheds = all(end.sheds and can_shed(end.socket) for end in (connection, other))
            for end in (connection, other):
                end.socket.send_text(relay.pack(relay.Joined(sheds)))
            if sheds:
                with relay_ends(connection.socket, other.socket) as ends:
                    await splice(*ends)
            else:
                await splice(connection.socket, other.socket)
        finally:
            dial.over.fire()

    async def _await_accept(self, dial: _Dial, deadline: float) -> Connection:
        dials = self._dials.setdefault(dial.target.id, {})
        dials[dial.ticket] = dial
        told = None
        try:
            while dial.accepted_by is None:
                listener = self._listening.get(dial.address)
                if listener and listener is not told and listener.device.id == dial.target.id:
                    listener.socket.send_text(relay.pack(relay.Incoming(dial.ticket)))
                    told, deadline = listener, max(deadline, tasks.now() + _ACCEPT_SECONDS)
                if not await tasks.wait(dial.changed, deadline=deadline):
                    raise _offline(told=told is not None)
            return dial.accepted_by
        finally:
            del dials[dial.ticket]
            if not dials:
                del self._dials[dial.target.id]


def _may_connect(one: Device, other: Device) -> bool:
    return may_pair(one.email, one.plan, other.email, other.plan)


def _offline(*, told: bool) -> StrixError:
    fault = "does not answer the relay" if told else "is not connected to the relay"
    return Unavailable("peer_offline", f"it {fault}; run `strixd status` there")
