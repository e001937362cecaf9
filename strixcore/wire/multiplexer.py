"""Many numbered streams over one byte pipe: bytes in, bytes out, and no socket or clock.

Two rules hold it together. A sender never passes the window that its receiver gave, so one stream
cannot hold up another. And only the hub's end opens streams, so a node cannot call the hub.
"""

from __future__ import annotations

import enum
import struct
from collections import deque

from ..limits import KIB, LINK_STREAMS, MIB
from .frames import FrameError

HEADER = struct.Struct(">BQI")
"""A kind, a stream's number and a value. Only `DATA` has a body, whose length is the value."""

FIRST_WINDOW = 256 * KIB
LARGEST_WINDOW = 16 * MIB
LARGEST_BODY = 64 * KIB
# What all of a link's windows together may grow by.
_GROWTH_BYTES = 64 * MIB
_SMALL_BYTES = 4 * KIB
_BATCH_BYTES = 256 * KIB
# On a short path the delay is in the processes along it, which an idle ping does not show.
_SHORTEST_ROUND_TRIP = 0.004


class Kind(enum.IntEnum):
    OPEN = 1
    DATA = 2
    WINDOW = 3
    """The receiver has room for this many more bytes."""
    END = 4
    """The sender has no more to send, and goes on reading."""
    CLOSE = 5
    """The sender has no more to send, and has stopped reading."""
    RESET = 6
    PING = 7
    PONG = 8


class Lane:
    """One stream's state. The multiplexer changes it, and others only look."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.inbox: list[bytes] = []
        self.ended = False
        """The peer's last byte has come."""
        self.gone = False
        """Nothing more travels either way. Unless it has also `ended`, it was cut."""
        self.outbox: deque[memoryview] = deque()
        self.unsent = 0
        self.credit = FIRST_WINDOW
        self.last_word: Kind | None = None
        """The `END` or `CLOSE` that follows the outbox."""
        self.window = FIRST_WINDOW
        self.room = FIRST_WINDOW
        """What the peer may still send."""
        self.lap_started: float | None = None
        self.lap_bytes = 0


class Multiplexer:
    def __init__(self, *, opens: bool) -> None:
        self.lanes: dict[int, Lane] = {}
        self.round_trip: float | None = None
        self._opens = opens
        self._last_number = 0
        self._shortest_trip: float | None = None
        self._growth_left = _GROWTH_BYTES
        self._control: list[bytes] = []
        self._pong = b""
        self._ping = (0, 0.0)
        self._sendable: dict[Lane, None] = {}
        self._changed: dict[Lane, None] = {}
        self._partial_header = b""
        self._body_left = 0
        self._body_number = 0

    def open(self) -> Lane:
        self._last_number += 1
        lane = self.lanes[self._last_number] = Lane(self._last_number)
        self._tell(Kind.OPEN, lane.number)
        return lane

    def write(self, lane: Lane, data: bytes) -> None:
        if data and not lane.gone and lane.last_word is None:
            lane.outbox.append(memoryview(data))
            lane.unsent += len(data)
            self._offer(lane)

    def read(self, lane: Lane, now: float) -> bytes:
        """Take what has come, which lets the peer send more."""
        data = b"".join(lane.inbox)
        lane.inbox.clear()
        if data and not (lane.ended or lane.gone):
            self._grow(lane, len(data), now)
            self._grant(lane)
        return data

    def end(self, lane: Lane) -> None:
        if not lane.gone and lane.last_word is None:
            lane.last_word = Kind.END
            self._offer(lane)

    def close(self, lane: Lane) -> None:
        lane.inbox.clear()
        if not lane.gone:
            lane.last_word = Kind.CLOSE
            self._grant(lane)
            self._offer(lane)

    def reset(self, lane: Lane) -> None:
        if not lane.gone:
            self._tell(Kind.RESET, lane.number)
            self._forget(lane)

    def cut(self) -> None:
        """The pipe has gone, and every stream with it."""
        for lane in list(self.lanes.values()):
            self._forget(lane)

    def ping(self, now: float) -> None:
        self._ping = (self._ping[0] + 1, now)
        self._tell(Kind.PING, self._ping[0])

    def lanes_changed(self) -> list[Lane]:
        """Those that the peer opened, or that have news for a reader or a writer."""
        changed, self._changed = self._changed, {}
        return list(changed)

    def has_data_to_send(self) -> bool:
        return bool(self._control or self._pong or self._sendable)

    def data_to_send(self) -> bytes:
        """One batch: control frames, then streams with little to say, then bulk in turns."""
        batch: list[bytes | memoryview] = [*self._control, self._pong]
        self._control, self._pong = [], b""
        size = 0
        for lane in [lane for lane in self._sendable if lane.unsent <= _SMALL_BYTES]:
            size += self._take_turn(lane, batch)
        while self._sendable and size < _BATCH_BYTES:
            size += self._take_turn(next(iter(self._sendable)), batch)
        return b"".join(batch)

    def receive_data(self, data: bytes, now: float) -> None:
        """Raises `FrameError` if the peer breaks a rule, after which the pipe must be cut."""
        data, at = self._partial_header + data, 0
        while True:
            if self._body_left and at < len(data):
                piece = data[at : at + self._body_left]
                at += len(piece)
                self._body_left -= len(piece)
                self._receive_body(piece)
            if len(data) - at < HEADER.size:
                break
            kind, number, value = HEADER.unpack_from(data, at)
            at += HEADER.size
            self._receive_header(kind, number, value, now)
        self._partial_header = data[at:]

    def _receive_header(self, kind: int, number: int, value: int, now: float) -> None:
        if kind == Kind.PING:
            # Only the latest is answered, so a peer that pings and never reads costs nothing.
            self._pong = HEADER.pack(Kind.PONG, number, 0)
        elif kind == Kind.PONG:
            if number == self._ping[0] > 0:
                trip = self.round_trip = now - self._ping[1]
                self._shortest_trip = min(trip, self._shortest_trip or trip)
        elif kind == Kind.OPEN:
            self._receive_open(number)
        elif not Kind.DATA <= kind <= Kind.RESET:
            raise FrameError(f"unknown link frame {kind}")
        elif not 0 < number <= self._last_number:
            raise FrameError("a frame for a stream that was never opened")
        elif kind == Kind.DATA:
            if value > LARGEST_BODY:
                raise FrameError("a link frame is too long")
            self._body_number, self._body_left = number, value
        elif lane := self.lanes.get(number):
            self._receive_news(lane, kind, value)

    def _receive_open(self, number: int) -> None:
        if self._opens:
            raise FrameError("the node tried to open a stream, which only a hub may do")
        if number <= self._last_number:
            raise FrameError("a stream's number was used again")
        # The hub may already have let go of streams whose last bytes we still hold.
        if len(self.lanes) >= 2 * LINK_STREAMS:
            raise FrameError("too many streams")
        self._last_number = number
        lane = self.lanes[number] = Lane(number)
        self._changed[lane] = None

    def _receive_news(self, lane: Lane, kind: int, value: int) -> None:
        self._changed[lane] = None
        if kind == Kind.WINDOW:
            lane.credit += value
            if lane.unsent:
                self._offer(lane)
            return
        lane.ended = lane.ended or kind != Kind.RESET
        if kind != Kind.END:
            self._forget(lane)

    def _receive_body(self, piece: bytes) -> None:
        lane = self.lanes.get(self._body_number)
        if lane is None:
            return
        lane.room -= len(piece)
        if lane.room < 0 or lane.ended:
            raise FrameError("data came past a stream's window or its end")
        if lane.last_word is Kind.CLOSE:
            # The peer may have to finish writing before it reads what we still have to send.
            self._grant(lane)
        else:
            lane.inbox.append(piece)
            self._changed[lane] = None

    def _grow(self, lane: Lane, taken: int, now: float) -> None:
        """A window that is used up within two round trips is what holds the stream back."""
        if lane.lap_started is None:
            lane.lap_started = now
            return
        lane.lap_bytes += taken
        if lane.lap_bytes < lane.window:
            return
        if now - lane.lap_started < 2 * max(self._shortest_trip or 0, _SHORTEST_ROUND_TRIP):
            more = min(lane.window, LARGEST_WINDOW - lane.window, self._growth_left)
            lane.window += more
            self._growth_left -= more
        lane.lap_started, lane.lap_bytes = now, 0

    def _grant(self, lane: Lane) -> None:
        used = lane.window - lane.room
        if used >= lane.window // 4:
            lane.room = lane.window
            self._tell(Kind.WINDOW, lane.number, used)

    def _offer(self, lane: Lane) -> None:
        if lane.credit if lane.unsent else lane.last_word:
            self._sendable[lane] = None

    def _take_turn(self, lane: Lane, batch: list[bytes | memoryview]) -> int:
        del self._sendable[lane]
        self._changed[lane] = None
        size = left = min(lane.unsent, lane.credit, LARGEST_BODY)
        if size:
            batch.append(HEADER.pack(Kind.DATA, lane.number, size))
        while left:
            piece = lane.outbox.popleft()
            if len(piece) > left:
                lane.outbox.appendleft(piece[left:])
                piece = piece[:left]
            batch.append(piece)
            left -= len(piece)
        lane.unsent -= size
        lane.credit -= size
        if lane.unsent:
            self._offer(lane)
        elif lane.last_word:
            batch.append(HEADER.pack(lane.last_word, lane.number, 0))
            if lane.last_word is Kind.CLOSE:
                self._forget(lane)
        return size

    def _tell(self, kind: Kind, number: int, value: int = 0) -> None:
        self._control.append(HEADER.pack(kind, number, value))

    def _forget(self, lane: Lane) -> None:
        del self.lanes[lane.number]
        self._sendable.pop(lane, None)
        self._growth_left += lane.window - FIRST_WINDOW
        self._changed[lane] = None
        lane.gone = True
        lane.outbox.clear()
        lane.unsent = 0
