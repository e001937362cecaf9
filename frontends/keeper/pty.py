"""One live terminal: its program, its master, and the files that its output goes to."""

from __future__ import annotations

import contextlib
import os
import termios
import time
from collections.abc import Callable

from strixcore.errors import Unavailable
from strixcore.formats.keeper_protocol import BIRTHMARK, Spawn
from strixcore.formats.timeline import SIZES_FILE, TIMES_FILE, Moment, TimelineWriter
from strixcore.limits import KIB
from strixcore.ring import RING_FILE, RingWriter

from ..runtime import loop
from . import spawning
from .input_queue import InputQueue
from .system import system

_READ_BYTES = 64 * KIB
# More than a terminal buffers, so this much holds all that was written before it was read.
_BUFFERED_BYTES = 256 * KIB
_MOMENT_SECONDS = 0.02
# So many reads with no longer pause are a flood or an animation, and nobody waits for the next.
_STEADY_READS = 16
_STEADY_GAP_SECONDS = 0.25


class Pty:
    __slots__ = (
        "_grown",
        "_last_moment",
        "_last_read",
        "_sizes",
        "_slave",
        "_times",
        "child",
        "input",
        "master",
        "notes",
        "pid",
        "program",
        "reads_in_a_row",
        "ring",
        "shell_argv",
        "signalled",
        "size",
        "uuid",
    )

    def __init__(self, request: Spawn, open_files: int, grown: Callable[[Pty], None]) -> None:
        self.uuid = request.uuid
        self.size = request.cols, request.rows
        self.notes = request.notes
        is_shell = request.env.get(BIRTHMARK) == request.argv[0]
        self.shell_argv = hash(tuple(request.argv)) if is_shell else None
        self.signalled = 0
        self.reads_in_a_row = 0
        self._grown = grown
        self._slave: int | None = None
        self._last_moment = self._last_read = 0.0
        folder = request.folder
        try:
            self.ring = RingWriter(f"{folder}/{RING_FILE}", request.capacity)
        except OSError as error:
            raise Unavailable(
                "cannot_write", f"{folder}: {error.strerror}; free some disk space"
            ) from None
        try:
            self.child = spawning.fork(request, open_files)
        except BaseException:
            self.ring.close()
            raise
        self.pid, self.master = self.child.pid, self.child.master
        self.program: int | None = None
        self.input = InputQueue(self.master)
        self._times = TimelineWriter(f"{folder}/{TIMES_FILE}")
        self._sizes = TimelineWriter(f"{folder}/{SIZES_FILE}")
        self._record(self._sizes, time.time())
        loop.current().on_readable(self.master, self.read)

    @property
    def prints_steadily(self) -> bool:
        return self.reads_in_a_row > _STEADY_READS

    def read(self, most: int = _READ_BYTES) -> None:
        pieces, count = [], 0
        try:
            while count < most:
                if not (piece := os.read(self.master, _READ_BYTES)):
                    raise EOFError
                pieces.append(piece)
                count += len(piece)
        except BlockingIOError:
            pass
        except (OSError, EOFError):
            self._quieten()
        if pieces:
            self._store(b"".join(pieces))

    def expect_answer(self) -> None:
        """What comes next is told of at once."""
        self.reads_in_a_row = 0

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
        self.reads_in_a_row = self.reads_in_a_row + 1 if gap < _STEADY_GAP_SECONDS else 0
        if abs(now - self._last_moment) > _MOMENT_SECONDS:
            self._last_moment = now
            self._record(self._times, now)
        self.ring.append(data, now)
        self._grown(self)

    def _record(self, timeline: TimelineWriter, now: float) -> None:
        extent = self.ring.extent
        timeline.add(Moment(extent.end, now, *self.size), extent.start)

    def _quieten(self) -> None:
        """A master that nobody has open is always readable, yet /dev/tty may be opened again."""
        if self._slave is None:
            self._slave = system.open_slave(self.master)
            if self._slave is not None:
                return
        loop.current().on_readable(self.master, None)
