"""The answers that a terminal owes its program. They leave in order, and many at a time.

Most are known at once. The cursor's place needs the emulator, and colours need the person's
terminal; the answers behind such a one wait for it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from strixcore.limits import UNAWAITED_QUERIES

from .. import tasks
from . import queries
from .modes import Modes
from .pacing import Pace
from .queries import Colours
from .replay import Replay
from .scanner import Query

_ARRIVAL_SECONDS = 5.0
_ARRIVAL_PAUSE = 0.005
_BURST_SECONDS = 5.0


class Person(Protocol):
    async def colours(self, names: list[str]) -> Colours:
        """Ask their terminal. It returns soon, whether or not that answers."""


@dataclass(slots=True)
class _Owed:
    query: Query
    reply: bytes | None


class Answers:
    __slots__ = (
        *("_answered", "_burst", "_burst_ends", "_expected_until", "_owed", "_people", "_send"),
        *("_skipped", "cursor_found_at"),
    )

    def __init__(self, answered: int, send: Callable[[bytes, int], None]) -> None:
        self.cursor_found_at = 0
        """How far the screen has been drawn for a query's sake."""
        self._answered, self._send = answered, send
        self._owed: list[_Owed] = []
        self._burst, self._burst_ends = 0, 0.0
        self._skipped: tuple[Query, Modes, tuple[int, int]] | None = None
        self._people: tuple[Person, ...] = ()
        self._expected_until = -math.inf

    @property
    def owed(self) -> bool:
        return bool(self._owed)

    @property
    def needs_cursor(self) -> bool:
        return bool(self._open(of_cursor=True))

    def expect_person(self) -> None:
        self._expected_until = tasks.now() + _ARRIVAL_SECONDS

    def seat(self, person: Person) -> None:
        self.unseat(person)
        self._people += (person,)

    def unseat(self, person: Person) -> None:
        self._people = tuple(each for each in self._people if each is not person)
        self._expected_until = -math.inf

    def take(self, query: Query, modes: Modes, size: tuple[int, int]) -> None:
        if query.end <= self._answered:
            return
        # Whoever asks this much without a pause is not reading: it is a file being printed.
        if max(self._burst, len(self._owed)) >= UNAWAITED_QUERIES:
            self._skipped = query, modes, size
            return
        self._burst += 1
        sequence, reply = query.sequence, None
        if queries.is_about_colours(sequence):
            if not (self._people or tasks.now() < self._expected_until):
                reply = queries.colour_reply(sequence, Colours())
        elif sequence not in queries.CURSOR_QUERIES:
            reply = queries.reply_to(sequence, modes, size)
        if reply != b"":
            self._owed.append(_Owed(query, reply))

    def note_pause(self, end: int) -> None:
        """All output has been scanned, as it is when a program waits for its last answer."""
        skipped, self._skipped, self._burst = self._skipped, None, 0
        if skipped and skipped[0].end == end:
            self.take(*skipped)

    def flush(self) -> None:
        """Send those that are ready."""
        if self._burst and tasks.now() >= self._burst_ends:
            # Another program's flood may leave no pause.
            self._burst, self._burst_ends = 0, tasks.now() + _BURST_SECONDS
        owed = self._owed
        count = next((at for at, each in enumerate(owed) if each.reply is None), len(owed))
        if count:
            ready, self._owed = owed[:count], owed[count:]
            if replies := b"".join([each.reply or b"" for each in ready]):
                self._send(replies, ready[-1].query.end)

    def give_up(self) -> None:
        self._owed = []

    async def find_cursors(self, replay: Replay, end: int, deadline: float = math.inf) -> bool:
        """Answer the queries of the cursor up to `end`, before the screen is drawn past them.

        False if time ran out.
        """
        pace, in_time = Pace(), True
        for each in self._open(of_cursor=True):
            if each.query.end > end:
                break
            await replay.advance(each.query.end, deadline)
            if not (in_time := not replay.unfinished):
                break
            self.cursor_found_at = each.query.end
            each.reply = queries.cursor_reply(each.query.sequence, *replay.emulator.cursor)
            await pace.breathe()
        self.flush()
        return in_time

    async def ask_person(self) -> None:
        """Answer the queries of colours."""
        if self._open(of_cursor=False):
            while tasks.now() < self._expected_until:
                await tasks.sleep(_ARRIVAL_PAUSE)
            asked, names, pace = self._open(of_cursor=False), set[str](), Pace()
            for each in asked:
                names.update(queries.colours_in(each.query.sequence))
                await pace.breathe()
            colours = await self._people[-1].colours(sorted(names)) if self._people else Colours()
            for each in asked:
                each.reply = queries.colour_reply(each.query.sequence, colours)
                await pace.breathe()
        self.flush()

    def _open(self, *, of_cursor: bool) -> list[_Owed]:
        return [
            each
            for each in self._owed
            if each.reply is None and (each.query.sequence in queries.CURSOR_QUERIES) == of_cursor
        ]
