"""Terminals that print faster than they are read take turns, and leave half of the cores free.

A program whose terminal is not read soon blocks in its write, so this needs no signal or priority.
Side by side, such programs print no more in all, and every other process queues behind them.
"""

from __future__ import annotations

import itertools
import os
from typing import Protocol

from strixcore import tasks

# A paused program runs on until the kernel's buffer is full, so short turns would overlap.
_LONGEST_TURN_SECONDS = 0.03
_SHORTEST_TURN_SECONDS = 0.001
_ROUND_SECONDS = 0.1


class Flood(Protocol):
    def pause(self) -> None: ...

    def resume(self) -> None: ...


class Turns:
    def __init__(self, at_once: int | None = None) -> None:
        self._at_once = at_once or max(1, (os.cpu_count() or 1) // 2)
        self._going: dict[Flood, bool] = {}
        """Whose turn it is, and whether each has made use of it."""
        self._waiting: dict[Flood, None] = {}
        self._turn_ends = 0.0
        self._change_is_due = False

    def claim(self, flood: Flood) -> None:
        """It is ahead of its reader. Let it go on, or pause it until its turn."""
        if flood in self._going:
            self._going[flood] = True
            return
        if flood in self._waiting:
            return
        if not self._change_is_due and tasks.now() >= self._turn_ends:
            self._going.clear()
            self._begin_turn()
        if len(self._going) < self._at_once:
            self._going[flood] = True
            return
        self._waiting[flood] = None
        flood.pause()
        self._plan_change()

    def excuse(self, flood: Flood) -> None:
        """It has ended, or someone is typing there."""
        if flood in self._going:
            del self._going[flood]
        elif flood in self._waiting:
            del self._waiting[flood]
            flood.resume()

    def _begin_turn(self) -> None:
        share = _ROUND_SECONDS * self._at_once / (len(self._waiting) or 1)
        length = min(_LONGEST_TURN_SECONDS, max(_SHORTEST_TURN_SECONDS, share))
        self._turn_ends = tasks.now() + length

    def _plan_change(self) -> None:
        if self._waiting and not self._change_is_due:
            self._change_is_due = True
            tasks.call_later(self._turn_ends - tasks.now(), self._change)

    def _change(self) -> None:
        self._change_is_due = False
        for flood, made_use in self._going.items():
            if made_use:
                self._waiting[flood] = None
                flood.pause()
        self._going = dict.fromkeys(itertools.islice(self._waiting, self._at_once), False)
        for flood in self._going:
            del self._waiting[flood]
            flood.resume()
        self._begin_turn()
        self._plan_change()
