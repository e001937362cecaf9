"""Terminals that print faster than they are read take turns, and leave half of the cores free.

A program whose terminal is not read soon blocks in its write, so this needs no signal or priority.
Side by side, such programs print no more in all, and every other process queues behind them.
"""

from __future__ import annotations

import os
from typing import Protocol

from strixcore import tasks

# A paused program runs on until the kernel's buffer is full, so short turns would overlap.
_LONGEST_TURN_SECONDS = 0.03
_ROUND_SECONDS = 0.1
_REVIEW_SECONDS = 0.005


class Flood(Protocol):
    def pause(self) -> None: ...

    def resume(self) -> None: ...

    def has_ebbed(self) -> bool:
        """Whether it has nothing to print just now, and so no use for its turn."""


class Turns:
    def __init__(self, at_once: int | None = None) -> None:
        self._at_once = at_once or max(1, (os.cpu_count() or 1) // 2)
        self._going: dict[Flood, float] = {}
        """Whose turn it is, and since when."""
        self._waiting: dict[Flood, None] = {}
        self._review_is_due = False

    def claim(self, flood: Flood) -> None:
        """It is far ahead of its reader. Let it go on, or pause it until its turn."""
        if flood not in self._going and flood not in self._waiting:
            self._queue(flood)
            self._review()

    def excuse(self, flood: Flood) -> None:
        """It has ended, or someone is typing there."""
        self._going.pop(flood, None)
        if flood in self._waiting:
            del self._waiting[flood]
            flood.resume()

    def _queue(self, flood: Flood) -> None:
        self._waiting[flood] = None
        flood.pause()

    def _review(self) -> None:
        now, going, waiting = tasks.now(), self._going, self._waiting
        turn = min(_LONGEST_TURN_SECONDS, _ROUND_SECONDS * self._at_once / (len(waiting) or 1))
        for flood, since in list(going.items()):
            if flood.has_ebbed():
                del going[flood]
            elif now - since >= turn:
                del going[flood]
                self._queue(flood)
        while waiting and len(going) < self._at_once:
            del waiting[flood := next(iter(waiting))]
            going[flood] = now
            flood.resume()
        if waiting and not self._review_is_due:
            self._review_is_due = True
            tasks.call_later(_REVIEW_SECONDS, self._review_when_due)

    def _review_when_due(self) -> None:
        self._review_is_due = False
        self._review()
