"""Many numbered streams over one byte pipe: bytes in, bytes out, and no socket or clock.

Two rules hold it together. A sender never passes the window that its receiver gave, so one stream
cannot hold up another. And only the hub's end opens streams, so a node cannot call the hub.
"""

from __future__ import annotations

import enum
import struct
from collections import deque

from strixcore.formats.frames import FrameError
from strixcore.limits import KIB, LINK_STREAMS, MIB

HEADER = struct.Struct(">BQI")
"""A kind, a stream's number and a value. Only `DATA` has a body, whose length is the value."""

FIRST_WINDOW = 256 * KIB
NARROW_WINDOW = 32 * KIB
LARGEST_WINDOW = 16 * MIB
LARGEST_BODY = 64 * KIB
# What all of a link's windows together may grow by.
_GROWTH_BYTES = 64 * MIB
_TINY_BYTES, _SMALL_BYTES = KIB, 4 * KIB
_BATCH_BYTES = 256 * KIB
# On a short path the delay is in the processes along it, which an idle ping does not show.
_SHORTEST_ROUND_TRIP = 0.004


class Kind(enum.IntEnum):
    OPEN = 1
    """A value is the opener's first window, in place of the usual one."""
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


class StreamState:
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
        self.is_narrow = False
        """Less of its window is its own, and what is read keeps its room until `make_room`."""
        self.lap_started: float | None = None
        self.lap_bytes = 0


class Multiplexer:
    def __init__(self, *, opens: bool) -> None:
        self.states: dict[int, StreamState] = {}
        self.round_trip: float | None = None
        self._opens = opens
        self._last_number = 0
        self._shortest_trip: float | None = None
        self._growth_left = _GROWTH_BYTES
        self._control: list[bytes] = []
        self._pong = b""
        self._ping = (0, 0.0)
        self._sendable: dict[StreamState, None] = {}
        self._changed: dict[StreamState, None] = {}
        self._partial_header = b""
        self._body_left = 0
        self._body_number = 0

    def open(self) -> StreamState:
        self._last_number += 1
        state = self.states[self._last_number] = StreamState(self._last_number)
        self._tell(Kind.OPEN, state.number)
        return state

    def narrow(self, state: StreamState) -> None:
        """While the link has plenty to lend, the stream still starts with the usual window."""
        if self._control[-1:] != [HEADER.pack(Kind.OPEN, state.number, 0)] or state.gone:
            return
        state.is_narrow = True
        if self._growth_left > _GROWTH_BYTES * 3 // 4:
            self._growth_left -= FIRST_WINDOW - NARROW_WINDOW
        else:
            state.window = state.room = NARROW_WINDOW
            self._control[-1] = HEADER.pack(Kind.OPEN, state.number, NARROW_WINDOW)

    def write(self, state: StreamState, data: bytes) -> None:
        if data and not state.gone and state.last_word is None:
            state.outbox.append(memoryview(data))
            state.unsent += len(data)
            self._offer(state)

    def read(self, state: StreamState, now: float) -> bytes:
        """Take what has come, which lets the peer send more."""
        data = b"".join(state.inbox)
        state.inbox.clear()
        if data and not (state.ended or state.gone):
            self._grow(state, len(data), now)
            if not state.is_narrow:
                self._grant(state)
        return data

    def make_room(self, state: StreamState) -> None:
        """All that was read has been passed on."""
        if not (state.ended or state.gone):
            self._grant(state)

    def end(self, state: StreamState) -> None:
        if not state.gone and state.last_word is None:
            state.last_word = Kind.END
            self._offer(state)

    def close(self, state: StreamState) -> None:
        state.inbox.clear()
        if not state.gone:
            state.last_word = Kind.CLOSE
            self._grant(state)
            self._offer(state)

    def reset(self, state: StreamState) -> None:
        if not state.gone:
            self._tell(Kind.RESET, state.number)
            self._forget(state)

    def cut(self) -> None:
        """The pipe has gone, and every stream with it."""
        for state in list(self.states.values()):
            self._forget(state)

    def ping(self, now: float) -> None:
        self._ping = (self._ping[0] + 1, now)
        self._tell(Kind.PING, self._ping[0])

    def take_changed(self) -> list[StreamState]:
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
        for state in [state for state in self._sendable if state.unsent <= _SMALL_BYTES]:
            size += self._take_turn(state, batch)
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
            self._receive_open(number, value)
        elif not Kind.DATA <= kind <= Kind.RESET:
            raise FrameError(f"unknown link frame {kind}")
        elif not 0 < number <= self._last_number:
            raise FrameError("a frame for a stream that was never opened")
        elif kind == Kind.DATA:
            if value > LARGEST_BODY:
                raise FrameError("a link frame is too long")
            self._body_number, self._body_left = number, value
        elif state := self.states.get(number):
            self._receive_news(state, kind, value)

    def _receive_open(self, number: int, window: int) -> None:
        if self._opens:
            raise FrameError("the node tried to open a stream, which only a hub may do")
        if number <= self._last_number:
            raise FrameError("a stream's number was used again")
        # The hub may already have let go of streams whose last bytes we still hold.
        if len(self.states) >= 2 * LINK_STREAMS:
            raise FrameError("too many streams")
        self._last_number = number
        state = self.states[number] = StreamState(number)
        state.credit = window or FIRST_WINDOW
        self._changed[state] = None

    def _receive_news(self, state: StreamState, kind: int, value: int) -> None:
        self._changed[state] = None
        if kind == Kind.WINDOW:
            state.credit += value
            if state.unsent:
                self._offer(state)
            return
        state.ended = state.ended or kind != Kind.RESET
        if kind != Kind.END:
            self._forget(state)

    def _receive_body(self, piece: bytes) -> None:
        state = self.states.get(self._body_number)
        if state is None:
            return
        state.room -= len(piece)
        if state.room < 0 or state.ended:
            raise FrameError("data came past a stream's window or its end")
        if state.last_word is Kind.CLOSE:
            # The peer may have to finish writing before it reads what we still have to send.
            self._grant(state)
        else:
            # Or a peer's tiniest frames would take many times their size.
            if state.inbox and len(state.inbox[-1]) < _TINY_BYTES:
                state.inbox[-1] += piece
            else:
                state.inbox.append(piece)
            self._changed[state] = None

    def _grow(self, state: StreamState, taken: int, now: float) -> None:
        """A window that is used up within two round trips is what holds the stream back."""
        if state.lap_started is None:
            state.lap_started = now
            return
        state.lap_bytes += taken
        if state.lap_bytes < state.window:
            return
        if now - state.lap_started < 2 * max(self._shortest_trip or 0, _SHORTEST_ROUND_TRIP):
            more = min(state.window, LARGEST_WINDOW - state.window, self._growth_left)
            state.window += more
            self._growth_left -= more
        state.lap_started, state.lap_bytes = now, 0

    def _grant(self, state: StreamState) -> None:
        used = state.window - state.room - sum(map(len, state.inbox))
        if used >= state.window // 4:
            state.room += used
            self._tell(Kind.WINDOW, state.number, used)

    def _offer(self, state: StreamState) -> None:
        if state.credit if state.unsent else state.last_word:
            self._sendable[state] = None

    def _take_turn(self, state: StreamState, batch: list[bytes | memoryview]) -> int:
        del self._sendable[state]
        self._changed[state] = None
        size = left = min(state.unsent, state.credit, LARGEST_BODY)
        if size:
            batch.append(HEADER.pack(Kind.DATA, state.number, size))
        while left:
            piece = state.outbox.popleft()
            if len(piece) > left:
                state.outbox.appendleft(piece[left:])
                piece = piece[:left]
            batch.append(piece)
            left -= len(piece)
        state.unsent -= size
        state.credit -= size
        if state.unsent:
            self._offer(state)
        elif state.last_word:
            batch.append(HEADER.pack(state.last_word, state.number, 0))
            if state.last_word is Kind.CLOSE:
                self._forget(state)
        return size

    def _tell(self, kind: Kind, number: int, value: int = 0) -> None:
        self._control.append(HEADER.pack(kind, number, value))

    def _forget(self, state: StreamState) -> None:
        del self.states[state.number]
        self._sendable.pop(state, None)
        self._growth_left += state.window - (NARROW_WINDOW if state.is_narrow else FIRST_WINDOW)
        self._changed[state] = None
        state.gone = True
        state.outbox.clear()
        state.unsent = 0
