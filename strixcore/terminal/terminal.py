"""What a session's terminal knows. All output is scanned; it is drawn only on demand."""

from __future__ import annotations

import contextlib
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from .. import tasks
from ..limits import KIB, MIB
from ..ring import Ring
from .modes import Modes
from .pacing import TURN_SECONDS, Pace
from .queries import CURSOR_QUERIES, cursor_reply, reply_to
from .replay import Replay
from .scanner import Mark, Notice, Query, Scanner
from .screen import describe

if TYPE_CHECKING:
    from ..results.reading import Screen


_READ_BYTES = 256 * KIB
_ESCAPED_BYTES = 4 * KIB
_CHECKPOINT_BYTES = MIB
_WAITING_QUERIES = 256
_KEPT_SCREENS = 32
_FOLLOW_BYTES = MIB
_FOLLOW_SECONDS = 2.0

_drawn: dict[Terminal, None] = {}
"""The terminals that hold an emulator, least recently used first."""
_viewers: Counter[Terminal] = Counter()


class Terminal:
    __slots__ = (
        *("_answer", "_answered", "_drawn_at", "_lock", "_replay", "_ring", "_save", "_saved_at"),
        *("_scanner", "_sizes_path", "_unsaved", "_waiting", "size"),
    )

    def __init__(
        self,
        ring: Ring,
        sizes_path: str,
        nonce: str,
        *,
        size: tuple[int, int],
        answered: int,
        checkpoint: dict[str, Any] | None,
        answer: Callable[[bytes, int], None],
        save: Callable[[dict[str, Any]], None],
    ) -> None:
        self.size = size
        self._ring = ring
        self._sizes_path = sizes_path
        self._answered = answered
        self._answer = answer
        self._save = save
        self._scanner = Scanner(nonce)
        if checkpoint:
            self._scanner.restore(checkpoint)
        self._saved_at = self.scanned
        self._unsaved = False
        self._waiting: list[tuple[Query, bytes | None]] = []
        """Answers in order, from the first that needs the cursor (None) on."""
        self._lock = tasks.Lock()
        self._replay: Replay | None = None
        self._drawn_at = 0.0

    @property
    def scanned(self) -> int:
        return self._scanner.scanned

    @property
    def modes(self) -> Modes:
        return self._scanner.modes

    @property
    def marks(self) -> deque[Mark]:
        return self._scanner.marks

    @property
    def notice(self) -> Notice | None:
        """The last bell or notification."""
        return self._scanner.notice

    @property
    def owes_answer(self) -> bool:
        return bool(self._waiting)

    def catch_up(self, end: int | None = None) -> bool:
        """Scan new output for about a millisecond. True if more is left, up to `end` if given."""
        scanner = self._scanner
        before, until = scanner.state(), tasks.now() + TURN_SECONDS
        start, data, dropped = self._ring.read(self.scanned, _READ_BYTES)
        step = _ESCAPED_BYTES if b"\x1b" in data else _READ_BYTES
        for at in range(0, len(data) or bool(dropped), step):
            for query in scanner.scan(data[at : at + step], start + at):
                self._take(query)
            if tasks.now() >= until:
                break
        self._unsaved |= scanner.state() != before
        self._save_if_due()
        self._follow()
        if self.scanned < start + len(data) or len(data) == _READ_BYTES:
            return True
        # A read also stops short at a gap, and the ring may have grown since.
        return bool(data) and self.scanned < (self._ring.extent().end if end is None else end)

    def resized(self, cols: int, rows: int) -> None:
        self.size = cols, rows

    def close(self) -> None:
        """Free the screen. It is drawn again if anyone asks."""
        _drawn.pop(self, None)
        self._replay = None

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """The screen is not freed for other screens' sake while a viewer is in this block."""
        _viewers[self] += 1
        try:
            yield
        finally:
            _viewers[self] -= 1
            if not _viewers[self]:
                del _viewers[self]
            _free_screens()

    async def screen(self, scrollback: int = 0) -> Screen:
        async with self.drawn() as replay:
            return await describe(replay, scrollback)

    @contextlib.asynccontextmanager
    async def drawn(self) -> AsyncIterator[Replay]:
        """The screen as of now. It holds still while the block runs."""
        end, pace = self._ring.extent().end, Pace()
        while self.scanned < end and self.catch_up():
            await pace.breathe()
        async with self._lock:
            replay = await self._open_replay()
            end = self._scanner.whole
            await self._answer_waiting(replay, end)
            await replay.advance(end)
            if replay.emulator.size != self.size and self.scanned == self._ring.extent().end:
                replay.emulator.resize(self.size)
            yield replay

    async def _open_replay(self) -> Replay:
        replay = self._replay or await Replay.start(
            self._ring, self._sizes_path, self._scanner, self.size
        )
        self.close()
        self._replay, _drawn[self], self._drawn_at = replay, None, tasks.now()
        _free_screens()
        return replay

    def _take(self, query: Query) -> None:
        if query.end <= self._answered or len(self._waiting) >= _WAITING_QUERIES:
            return
        if query.sequence in CURSOR_QUERIES:
            if not self._waiting:
                tasks.Task(self._answer_all())
            self._waiting.append((query, None))
        elif reply := reply_to(query.sequence, self.modes, self.size):
            if self._waiting:
                self._waiting.append((query, reply))
            else:
                self._answer(reply, query.end)

    async def _answer_all(self) -> None:
        async with self._lock:
            try:
                while self._waiting:
                    await self._answer_waiting(await self._open_replay(), self.scanned)
            finally:
                self._waiting.clear()

    async def _answer_waiting(self, replay: Replay, end: int) -> None:
        pace = Pace()
        # The first in line always needs the cursor, and the answers behind it leave with it.
        while self._waiting and (query := self._waiting[0][0]).end <= end:
            await replay.advance(query.end)
            del self._waiting[0]
            self._answer(cursor_reply(query.sequence, *replay.emulator.cursor), query.end)
            while self._waiting and (reply := self._waiting[0][1]):
                self._answer(reply, self._waiting.pop(0)[0].end)
            await pace.breathe()
        self._save_if_due()

    def _save_if_due(self) -> None:
        # The next daemon scans from the checkpoint, so it must not lie past an open question.
        due = self._unsaved or self.scanned - self._saved_at >= _CHECKPOINT_BYTES
        if due and not self._waiting:
            self._unsaved, self._saved_at = False, self.scanned
            self._save(self._scanner.checkpoint())

    def _follow(self) -> None:
        """Keep a full-screen program's picture from being lapped, but never chase a flood."""
        lag = self.scanned - self._replay.drawn if self._replay else 0
        due = _FOLLOW_BYTES <= lag < 2 * _FOLLOW_BYTES
        if due and tasks.now() >= self._drawn_at + _FOLLOW_SECONDS:
            self._drawn_at = tasks.now()
            tasks.Task(self.screen())


def _free_screens() -> None:
    if len(_drawn) > _KEPT_SCREENS:
        for terminal in [each for each in _drawn if each not in _viewers][:-_KEPT_SCREENS]:
            terminal.close()
