"""One live terminal: its program, its master, and the files that its output goes to."""

from __future__ import annotations

import contextlib
import os
import termios
import time
from collections.abc import Callable
from typing import Any

from strixcore.errors import Unavailable
from strixcore.limits import KIB
from strixcore.ring import RING_FILE, RingWriter
from strixcore.shells.kernel import open_slave
from strixcore.timeline import SIZES_FILE, TIMES_FILE, Moment, TimelineWriter

from ...runtime import loop
from .input_queue import InputQueue
from .spawning import Program, spawn
from .turns import Turns

_BYTES_PER_TURN = 64 * KIB
# More than a terminal buffers, so this much holds all that was written before it was read.
_BUFFERED_BYTES = 256 * KIB
_MOMENT_SECONDS = 0.02
_FLOOD_GAP_SECONDS = 0.005
_FLOOD_READS = 16
# A read of this much found the program well ahead. On a busy machine such reads are far apart.
_BACKLOG_BYTES = 2 * KIB
_BACKLOG_GAP_SECONDS = 0.1
# More than a burst, such as the frame of a full-screen program.
_BYTES_BEFORE_TURNS = 128 * KIB


class Pty:
    __slots__ = (
        "_flood_bytes",
        "_grown",
        "_last_moment",
        "_last_read",
        "_sizes",
        "_slave",
        "_times",
        "_turns",
        "input",
        "master",
        "notes",
        "pid",
        "reads_in_a_row",
        "ring",
        "signalled",
        "size",
        "uuid",
    )

    def __init__(
        self, request: dict[str, Any], grown: Callable[[Pty], None], turns: Turns | None = None
    ) -> None:
        self.uuid: str = request["uuid"]
        self.size: tuple[int, int] = request["cols"], request["rows"]
        self.notes: dict[str, object] = request["notes"]
        """What a daemon wants the next one to know."""
        self.signalled = 0
        self.reads_in_a_row = self._flood_bytes = 0
        self._grown = grown
        self._slave: int | None = None
        self._last_moment = self._last_read = 0.0
        self._turns = turns or Turns()
        folder = request["folder"]
        try:
            self.ring = RingWriter(f"{folder}/{RING_FILE}", request["capacity"])
        except OSError as error:
            raise Unavailable(
                "cannot_write", f"{folder}: {error.strerror}; free some disk space"
            ) from None
        try:
            argv, env, cwd = request["argv"], request["env"], request["cwd"]
            self.pid, self.master = spawn(Program(argv, env, cwd, self.size, request["fileLimit"]))
        except BaseException:
            self.ring.close()
            raise
        self.input = InputQueue(self.master)
        self._times = TimelineWriter(f"{folder}/{TIMES_FILE}")
        self._sizes = TimelineWriter(f"{folder}/{SIZES_FILE}")
        self._record(self._sizes, time.time())
        loop.current().on_readable(self.master, self.read)

    @property
    def flooding(self) -> bool:
        return self.reads_in_a_row > _FLOOD_READS

    def read(self, most: int = _BYTES_PER_TURN) -> None:
        pieces, count = [], 0
        try:
            while count < most:
                if not (piece := os.read(self.master, _BYTES_PER_TURN)):
                    raise EOFError
                pieces.append(piece)
                count += len(piece)
        except BlockingIOError:
            pass
        except (OSError, EOFError):
            self._quieten()
        if pieces:
            self._store(b"".join(pieces))

    def pause(self) -> None:
        loop.current().on_readable(self.master, None)

    def resume(self) -> None:
        # The pause was ours, and is no gap in the flood.
        self._last_read = time.time()
        loop.current().on_readable(self.master, self.read)

    def has_ebbed(self) -> bool:
        if ebbed := time.time() - self._last_read > _FLOOD_GAP_SECONDS:
            # On a busy machine a real flood falters too, and should be back in line at once.
            self._flood_bytes = min(self._flood_bytes // 2, 2 * _BYTES_BEFORE_TURNS)
        return ebbed

    def end_flood(self) -> None:
        """What comes next is read, and told of, at once."""
        self.reads_in_a_row = self._flood_bytes = 0
        self._turns.excuse(self)

    def catch_up(self) -> int:
        """Store all that has been written so far, and give its end."""
        self.read(_BUFFERED_BYTES)
        return self.ring.extent.end

    def resize(self, cols: int, rows: int) -> None:
        self.catch_up()
        self.size = cols, rows
        self._record(self._sizes, time.time())
        termios.tcsetwinsize(self.master, (rows, cols))

    def signal_foreground(self, number: int) -> None:
        self.signalled = number
        with contextlib.suppress(ProcessLookupError):
            os.killpg(os.tcgetpgrp(self.master) or self.pid, number)

    def hides_input(self) -> bool:
        """As at a password prompt: the kernel does not echo, and no line editor does."""
        local: int = termios.tcgetattr(self.master)[3]
        return local & (termios.ICANON | termios.ECHO) == termios.ICANON

    def finish(self, status: int) -> None:
        self.catch_up()
        self._turns.excuse(self)
        # A shell reports its command's death as an exit code.
        by_our_signal = self.signalled and status == 128 + self.signalled
        self.ring.finish(-self.signalled if by_our_signal else status, time.time())
        loop.current().forget(self.master)
        os.close(self.master)
        if self._slave is not None:
            os.close(self._slave)

    def _store(self, data: bytes) -> None:
        now = time.time()
        gap, self._last_read = now - self._last_read, now
        behind = len(data) >= _BACKLOG_BYTES
        steady = gap < (_BACKLOG_GAP_SECONDS if behind else _FLOOD_GAP_SECONDS)
        self.reads_in_a_row = self.reads_in_a_row + 1 if steady else 0
        self._flood_bytes = self._flood_bytes + len(data) if gap < _BACKLOG_GAP_SECONDS else 0
        if abs(now - self._last_moment) > _MOMENT_SECONDS:
            self._last_moment = now
            self._record(self._times, now)
        self.ring.append(data, now)
        if behind and self._flood_bytes >= _BYTES_BEFORE_TURNS:
            self._turns.claim(self)
        self._grown(self)

    def _record(self, timeline: TimelineWriter, now: float) -> None:
        extent = self.ring.extent
        timeline.add(Moment(extent.end, now, *self.size), extent.start)

    def _quieten(self) -> None:
        """A master that nobody has open is always readable, yet /dev/tty may be opened again."""
        if self._slave is None:
            self._slave = open_slave(self.master)
            if self._slave is not None:
                return
        loop.current().on_readable(self.master, None)
