"""One target's reader of the event log. Each has its own, so a slow one holds up no other.

Its place is a note in the log. It sleeps until the log grows or something in its backlog is due.
"""

from __future__ import annotations

import contextlib
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from strixcore.engine import tasks
from strixcore.engine.dispatch.nodes import LOCAL
from strixcore.engine.sessions.events import EventLog
from strixcore.formats.clock import iso
from strixcore.formats.shapes import ShapeError, from_json, to_json
from strixcore.limits import MIB
from strixcore.results.events import Event
from strixcore.results.notifications import NotifyTarget

from .checks import Checks
from .rules import Backlog, Pending, Place, without_echoes
from .sending import Sender, was_sent
from .targets import TEST, Target, notification

# The clock runs on in a stopped process or a paused virtual machine. Only a late timer shows that.
_LONGEST_SLEEP_SECONDS = 10
_LATE_SECONDS = 1
_EVENTS_A_TURN = 200
_log = logging.getLogger(__name__)


@dataclass
class _Note:
    place: Place
    if_sent: Place | None = None
    """Set while a try is under way: the place once it has worked."""
    last_sent_at: str | None = None
    last_error: str | None = None


@dataclass(frozen=True)
class Shared:
    """What all deliveries work with."""

    log: EventLog
    checks: Checks
    sender: Sender
    folder: Path
    time_scale: float


class Delivery:
    def __init__(self, target: Target, shared: Shared, *, is_new: bool) -> None:
        self.target, self._shared, self._events = target, shared, shared.log
        self._writer = f"notify {target.name}"
        self._receipt = shared.folder / f"notify-{target.name}.lock"
        self._note = _Note(Place(self._events.last))
        if not is_new:
            with contextlib.suppress(ShapeError):
                self._note = from_json(_Note, self._events.note(self._writer))
        self._store()
        self._backlog = self._backlog_from(self._note.place)
        self._task = tasks.Task(self._run())

    def view(self) -> NotifyTarget:
        target = self.target
        return NotifyTarget(
            name=target.name,
            type=target.type,
            detail=target.detail,
            kinds=target.kinds,
            with_text=target.with_text,
            pending=len(self._backlog),
            last_sent_at=self._note.last_sent_at,
            last_error=self._note.last_error,
        )

    async def test(self) -> NotifyTarget:
        program = notification(self.target, [Event(kind=TEST, time=iso(time.time()), node=LOCAL)])
        self._ended(await self._shared.sender.attempt(self.target, program))
        self._store()
        return self.view()

    def remove(self) -> None:
        self._task.cancel()
        self._events.forget(self._writer)
        self._remove_receipt()

    async def _run(self) -> NoReturn:
        if self._note.if_sent and await was_sent(self._receipt):
            self._ended(None)
            self._backlog = self._backlog_from(self._note.if_sent)
        self._store_place()
        backlog = self._backlog
        while True:
            await self._catch_up()
            due, now = backlog.due(), tasks.now()
            if due is None:
                await tasks.wait(self._events.grown)
            elif due > now:
                deadline = min(due, now + _LONGEST_SLEEP_SECONDS)
                await tasks.wait(self._events.grown, deadline=deadline)
                if (woke := tasks.now()) > deadline + _LATE_SECONDS:
                    backlog.slept(woke - now)
            else:
                await self._send(backlog.ripe(now))

    async def _catch_up(self) -> None:
        backlog, count = self._backlog, 0
        while backlog.after != self._events.last:
            page = self._events.read(backlog.after, 1, MIB, backlog.concerns)
            backlog.after = page.next
            for event in page.events:
                backlog.hear(page.next, event, tasks.now())
            if (count := count + 1) % _EVENTS_A_TURN == 0:
                await tasks.sleep(0)

    async def _send(self, batch: list[Pending]) -> None:
        backlog, shared = self._backlog, self._shared
        current = await tasks.gather(shared.checks.current(each.event) for each in batch)
        backlog.settled([each for each, event in zip(batch, current, strict=True) if not event])
        if events := without_echoes([event for event in current if event]):
            self._remove_receipt()
            self._store_place(if_sent=backlog.place(without=batch))
            program = notification(self.target, events)
            fault = await shared.sender.attempt(self.target, program, self._receipt)
            self._ended(fault)
            if fault:
                backlog.failed(batch, tasks.now())
            else:
                backlog.settled(batch)
        self._store_place()

    def _ended(self, fault: str | None) -> None:
        if fault and fault != self._note.last_error:
            _log.warning("cannot notify %s; `strix notify list` says why", self.target.name)
        self._note.last_error = fault
        if not fault:
            self._note.last_sent_at = iso(time.time())

    def _backlog_from(self, place: Place) -> Backlog:
        return Backlog(self.target.kinds, place, tasks.now(), self._shared.time_scale)

    def _store_place(self, if_sent: Place | None = None) -> None:
        self._note.place, self._note.if_sent = self._backlog.place(), if_sent
        self._store()

    def _store(self) -> None:
        self._events.append(self._writer, to_json(self._note))

    def _remove_receipt(self) -> None:
        with contextlib.suppress(OSError):
            self._receipt.unlink()
