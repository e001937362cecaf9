"""Joins two signed-in devices' sockets and passes bytes that it cannot read.

A device listens at an address: its own id, or the first part of a pair code. For each caller it is
rung with a ticket, and it takes the call on a new connection.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from strixcore import tasks
from strixcore.errors import BadRequest, Forbidden, NotFound, StrixError, Unavailable
from strixcore.limits import PAIR_CODE_SECONDS, RELAY_CONNECTIONS_PER_DEVICE
from strixcore.trust.codes import LOCATOR_CHARS
from strixcore.trust.tokens import may_pair
from strixcore.wire import relay
from strixcore.wire.stream import splice

from ..runtime.shedding import can_shed, relay_ends
from ..runtime.websocket import WebSocket
from .database import Database, Device

_RING_SECONDS = 10
# The hub times the code. This only frees the address of a hub that does not.
_OFFER_SECONDS = PAIR_CODE_SECONDS + 15


@dataclass(eq=False, slots=True)
class Line:
    """One connection of a signed-in device."""

    device: Device
    socket: WebSocket
    joined_to: Device | None = None
    sheds: bool = False


@dataclass(eq=False)
class _Call:
    address: str
    callee: Device
    ticket: str = field(default_factory=lambda: os.urandom(16).hex())
    taken_by: Line | None = None
    changed: tasks.Signal = field(default_factory=tasks.Signal)
    over: tasks.Latch = field(default_factory=tasks.Latch)


class Switchboard:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lines: dict[str, set[Line]] = {}
        self._listening: dict[str, Line] = {}
        self._calls: dict[str, dict[str, _Call]] = {}
        """Those not yet taken, by the callee's id and the ticket."""

    @contextlib.contextmanager
    def line(self, device: Device, socket: WebSocket) -> Iterator[Line]:
        lines = self._lines.setdefault(device.id, set())
        if len(lines) >= RELAY_CONNECTIONS_PER_DEVICE:
            raise Unavailable(
                "too_many_connections",
                f"a device may have {RELAY_CONNECTIONS_PER_DEVICE} connections; remove some nodes",
            )
        lines.add(line := Line(device, socket))
        try:
            yield line
        finally:
            lines.remove(line)
            if not lines:
                del self._lines[device.id]

    def recheck(self, device_id: str | None = None) -> None:
        """Cut the lines, of one device or of all, that the database no longer allows."""
        for its_id in [device_id] if device_id else list(self._lines):
            device = self._database.device(its_id)
            for line in list(self._lines.get(its_id, ())):
                other = line.joined_to and self._database.device(line.joined_to.id)
                signed_in = device is not None and device.sign_in == line.device.sign_in
                if not signed_in or (device and other and not _may_meet(device, other)):
                    line.socket.abort()

    async def listen(self, line: Line) -> None:
        """The newest line wins: the one before may be dead without anyone knowing yet."""
        if earlier := self._listening.get(line.device.id):
            earlier.socket.abort()
        await self._stay_at(line.device.id, line)

    async def offer(self, line: Line, locator: str) -> None:
        if len(locator) != LOCATOR_CHARS:
            raise BadRequest("bad_pair_code", f"a locator has {LOCATOR_CHARS} characters")
        if locator in self._listening:
            raise Unavailable("locator_taken", "another pair code starts the same way; try again")
        with tasks.timeout(_OFFER_SECONDS):
            await self._stay_at(locator, line)

    async def dial(self, line: Line, device_id: str, wait: float) -> None:
        callee = self._database.device(device_id)
        if callee is None:
            raise Unavailable(
                "peer_signed_out", "it is not signed in at this relay; run `strixd login` there"
            )
        await self._call(line, _Call(callee.id, callee), min(wait, relay.LONGEST_HOLD_SECONDS))

    async def redeem(self, line: Line, locator: str) -> None:
        offering = self._listening.get(locator) if len(locator) == LOCATOR_CHARS else None
        callee = offering and self._database.device(offering.device.id)
        if not callee:
            raise NotFound(
                "unknown_pair_code",
                "no hub on this relay offers that pair code: it is mistyped, used or expired; "
                "get a new one with `strix nodes add`",
            )
        await self._call(line, _Call(locator, callee), 0)

    async def accept(self, line: Line, ticket: str) -> None:
        call = self._calls.get(line.device.id, {}).get(ticket)
        if call is None or call.taken_by:
            raise NotFound("caller_left", "the caller has hung up")
        call.taken_by = line
        call.changed.fire()
        await tasks.wait(call.over)

    async def _stay_at(self, address: str, line: Line) -> None:
        self._listening[address] = line
        try:
            line.socket.send_text(relay.pack(relay.Done()))
            for call in self._calls.get(line.device.id, {}).values():
                call.changed.fire()
            while True:
                with tasks.timeout(relay.SILENT_SECONDS):
                    await line.socket.drain()
                    if await line.socket.receive_message(relay.REQUEST_BYTES) is None:
                        return
                line.socket.send_text("{}")
        finally:
            if self._listening.get(address) is line:
                del self._listening[address]

    async def _call(self, line: Line, call: _Call, wait: float) -> None:
        if not _may_meet(line.device, call.callee):
            raise Forbidden(
                "team_required",
                "the two machines are signed in to different accounts, which needs the Team plan; "
                "sign both in with one address, or have the relay's operator run "
                f"`strix-relay accounts set-plan {line.device.email} team`",
            )
        try:
            with tasks.unless(line.socket.hung_up):
                other = await self._ring(call, tasks.now() + wait)
            line.joined_to, other.joined_to = other.device, line.device
            sheds = all(end.sheds and can_shed(end.socket) for end in (line, other))
            for end in (line, other):
                end.socket.send_text(relay.pack(relay.Joined(sheds)))
            if sheds:
                with relay_ends(line.socket, other.socket) as ends:
                    await splice(*ends)
            else:
                await splice(line.socket, other.socket)
        finally:
            call.over.fire()

    async def _ring(self, call: _Call, deadline: float) -> Line:
        calls = self._calls.setdefault(call.callee.id, {})
        calls[call.ticket] = call
        rung = None
        try:
            while call.taken_by is None:
                listener = self._listening.get(call.address)
                if listener and listener is not rung and listener.device.id == call.callee.id:
                    listener.socket.send_text(relay.pack(relay.Ring(call.ticket)))
                    rung, deadline = listener, max(deadline, tasks.now() + _RING_SECONDS)
                if not await tasks.wait(call.changed, deadline=deadline):
                    raise _offline(rung=rung is not None)
            return call.taken_by
        finally:
            del calls[call.ticket]
            if not calls:
                del self._calls[call.callee.id]


def _may_meet(one: Device, other: Device) -> bool:
    return may_pair(one.email, one.plan, other.email, other.plan)


def _offline(*, rung: bool) -> StrixError:
    fault = "does not answer the relay" if rung else "is not connected to the relay"
    return Unavailable("peer_offline", f"it {fault}; run `strixd status` there")
