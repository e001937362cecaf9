"""What a session's terminal knows. All output is scanned; it is drawn only on demand."""

from __future__ import annotations

import contextlib
import functools
import math
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from strixcore.limits import KIB, MIB
from strixcore.ring import Ring

from .. import tasks
from .answers import Answers, Person
from .emulator import new_emulator
from .history import EMULATOR_ROWS, History
from .modes import Modes
from .pacing import TURN_SECONDS, Pace
from .replay import Replay, describe
from .reports import Records
from .scanner import Finding, Mark, Notice, Scanner, Title

if TYPE_CHECKING:
    from strixcore.results.reading import Screen


_READ_BYTES = 256 * KIB
_ESCAPED_BYTES = 4 * KIB
_CHECKPOINT_BYTES = MIB
_CHECKPOINT_SECONDS = 0.1
# A frame that takes longer is shown as it is. Terminals wait for a second or less.
_FRAME_SECONDS = 2.0
_FRAME_PAUSE = 0.005
_KEPT_SCREENS = 32
_FOLLOW_BYTES = MIB
_FOLLOW_SECONDS = 2.0

_drawn: dict[Terminal, None] = {}
"""The terminals that hold an emulator, least recently used first."""
_viewers: Counter[Terminal] = Counter()


class Terminal:
    __slots__ = (
        *("_answers", "_drawn_at", "_frame_seen", "_lock", "_replay", "_ring", "_save"),
        *("_save_is_planned", "_saved_at", "_saved_when", "_scanner", "_sizes_path", "_unsaved"),
        *("_answering", "_observe", "shown", "size"),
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
        observe: Callable[[list[Finding], int], None] = lambda findings, scanned: None,
    ) -> None:
        self.size = size
        self._ring = ring
        self._sizes_path = sizes_path
        self.shown = 0
        """The offset that the last screen stood at."""
        self._answers = Answers(answered, answer)
        self._save = save
        self._observe = observe
        self._scanner = Scanner(nonce)
        if checkpoint:
            self._scanner.restore(checkpoint)
        self._saved_at = self.scanned
        self._saved_when = -math.inf
        self._unsaved = self._save_is_planned = self._answering = False
        self._frame_seen = -1, 0.0
        """Where the last frame began, and when that was found."""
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
    def cursor_hidden(self) -> bool:
        return self._scanner.cursor_hidden

    @property
    def reports(self) -> Records:
        return self._scanner.records

    def restored(self) -> list[Finding]:
        """What the checkpoint that it began with has to say."""
        return self._scanner.standing_findings()

    @property
    def owes_answer(self) -> bool:
        return self._answers.owed

    @property
    def frame_deadline(self) -> float | None:
        """While screens leave out a frame that is being drawn: when they will stop doing so."""
        if (frame := self._scanner.frame) is None:
            return None
        if self._frame_seen[0] != frame.start:
            self._frame_seen = frame.start, tasks.now()
        deadline = self._frame_seen[1] + _FRAME_SECONDS
        return deadline if tasks.now() < deadline else None

    def expect_person(self) -> None:
        """Someone is about to attach, and their terminal knows its own colours."""
        self._answers.expect_person()

    def seat(self, person: Person) -> None:
        """Questions about colours go to this person's terminal, until another is seated."""
        self._answers.seat(person)

    def unseat(self, person: Person) -> None:
        self._answers.unseat(person)

    def catch_up(self, end: int | None = None) -> bool:
        """Scan new output for about a millisecond. True if more is left, up to `end` if given."""
        scanner = self._scanner
        before, until = scanner.state(), tasks.now() + TURN_SECONDS
        start, data, dropped = self._ring.read(self.scanned, _READ_BYTES)
        step = _ESCAPED_BYTES if b"\x1b" in data else _READ_BYTES
        for at in range(0, len(data) or bool(dropped), step):
            title = scanner.modes.title
            for query in scanner.scan(data[at : at + step], start + at):
                self._answers.take(query, scanner.modes, self.size)
            findings = scanner.take_findings()
            if scanner.modes.title != title:
                findings.append(Title(scanner.modes.title))
            # Before the checkpoint is saved, so that a daemon's death loses no event.
            self._observe(findings, scanner.scanned)
            if tasks.now() >= until:
                break
        more = self.scanned < start + len(data) or len(data) == _READ_BYTES
        # A read also stops short at a gap, and the ring may have grown since.
        if data and not more:
            more = self.scanned < (self._ring.extent().end if end is None else end)
        if not more:
            self._answers.note_pause(self.scanned)
        self._answers.flush()
        if self.owes_answer and not self._answering:
            self._answering = True
            tasks.Task(self._answer_all())
        if scanner.frame and scanner.frame.start != self._frame_seen[0]:
            self._frame_seen = scanner.frame.start, tasks.now()
        self._unsaved |= scanner.state() != before
        self._save_if_due()
        self._follow()
        return more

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

    async def screen(self, scrollback: int = 0, deadline: float = math.inf) -> Screen:
        """What could not be drawn by the deadline is left out, and the screen is `stale`."""
        async with self.drawn(deadline) as replay:
            return await describe(replay, scrollback)

    @contextlib.asynccontextmanager
    async def drawn(self, deadline: float = math.inf) -> AsyncIterator[Replay]:
        """The screen as of the last whole frame. It holds still while the block runs."""
        extent, pace = self._ring.extent(), Pace()
        while self.scanned < extent.end and self.catch_up():
            await pace.breathe()
        async with self._lock:
            replay, scanner = await self._open_replay(), self._scanner
            while True:
                frame = scanner.frame if self.frame_deadline and not extent.ended_at else None
                whole, modes = scanner.whole, frame.modes if frame else scanner.modes
                end = frame.start if frame else whole
                if await self._answers.find_cursors(replay, end, deadline):
                    await replay.advance(end, deadline)
                replay.modes = modes
                if not frame or self._answers.cursor_found_at <= end or tasks.now() >= deadline:
                    break
                # The answer to a query took part of this frame to be drawn, so its end must come.
                await self._answers.find_cursors(replay, whole, deadline)
                await tasks.sleep(_FRAME_PAUSE)
            is_current = replay.drawn >= whole and self.scanned == self._ring.extent().end
            if replay.emulator.size != self.size and is_current:
                replay.emulator.resize(self.size)
            self.shown = replay.drawn
            yield replay

    async def history(self) -> History:
        """For one reader, who advances it."""
        replay_on = functools.partial(Replay, self._ring, self._sizes_path, self._scanner)
        return History(self._ring, await new_emulator(self.size, EMULATOR_ROWS), replay_on)

    async def _open_replay(self) -> Replay:
        replay = self._replay or await Replay.start(
            self._ring, self._sizes_path, self._scanner, self.size
        )
        self.close()
        self._replay, _drawn[self], self._drawn_at = replay, None, tasks.now()
        _free_screens()
        return replay

    async def _answer_all(self) -> None:
        answers = self._answers
        try:
            while answers.owed:
                await answers.ask_person()
                if answers.needs_cursor:
                    async with self._lock:
                        await answers.find_cursors(await self._open_replay(), self.scanned)
        finally:
            answers.give_up()
            self._answering = False
        self._save_if_due()

    def _save_if_due(self) -> None:
        # The next daemon scans from the checkpoint, so it must not lie past an open question.
        due = self._unsaved or self.scanned - self._saved_at >= _CHECKPOINT_BYTES
        if not due or self.owes_answer or self._save_is_planned:
            return
        if (early := self._saved_when + _CHECKPOINT_SECONDS - tasks.now()) > 0:
            self._save_is_planned = True
            tasks.call_later(early, self._save_as_planned)
            return
        self._unsaved, self._saved_at, self._saved_when = False, self.scanned, tasks.now()
        self._save(self._scanner.checkpoint())

    def _save_as_planned(self) -> None:
        self._save_is_planned = False
        self._save_if_due()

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
