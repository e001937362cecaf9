"""A machine's session list, kept up to date for one viewer.

A shell at its prompt costs nothing. Any other session is looked at once its output pauses, and
from then on less and less often, since a program can block without a sound.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from .. import tasks
from ..results.sessions import SessionView
from ..results.watching import SessionChanges
from .session import Session
from .table import SessionTable
from .view import describe

_LOOKS_AT_ONCE = 8
_COMMAND_CHARS = 300
_LOOKS_A_SECOND = 100
"""With very many sessions, each is looked at less often."""


class Tempo(NamedTuple):
    """In seconds."""

    tick: float
    longest_pause: float
    """Between looks at a session that is silent, or that never pauses."""


WATCHED = Tempo(0.25, 2)
IN_BACKGROUND = Tempo(1, 30)


class _Entry:
    def __init__(self, session: Session, stirred: Callable[[_Entry], None]) -> None:
        self.session = session
        self.shown: SessionView | None = None
        self.looked_at = self.pause = 0.0
        self._stirred = stirred

    def stir(self) -> None:
        self._stirred(self)

    def is_only_output(self) -> bool:
        """Whether all that is new is more of what a running program prints."""
        session, shown = self.session, self.shown
        return (
            shown is not None
            and shown.state == "running"
            and not session.ended
            and session.marked_at < self.looked_at
            and (shown.cols, shown.rows) == session.size
            and shown.notice == session.notice
            and shown.writer == (session.writer and session.writer.name)
        )


class Overview:
    def __init__(self, table: SessionTable, tempo: Tempo) -> None:
        self._table = table
        self._tempo = tempo
        self._entries: dict[str, _Entry] = {}
        self._stirred: set[_Entry] = set()
        self._due: dict[_Entry, float] = {}
        self._wake = tasks.Signal()
        self._list_changed = True

    async def changes(self) -> SessionChanges:
        """What has changed since the last call, which may be nothing."""
        gone = self._follow_list() if self._list_changed else []
        stirred, self._stirred, now = self._stirred, set(), tasks.now()
        for entry in stirred:
            entry.session.changed.listen(entry.stir)
            entry.pause = self._tempo.tick
            if entry.is_only_output():
                latest = entry.looked_at + self._longest_pause
                self._due[entry] = min(now + entry.pause, latest)
            else:
                self._due[entry] = now
        due = [entry for entry, at in self._due.items() if at <= now]
        views = []
        for at in range(0, len(due), _LOOKS_AT_ONCE):
            views += await tasks.gather(map(self._look, due[at : at + _LOOKS_AT_ONCE]))
        return SessionChanges(sessions=[view for view in views if view], gone=gone)

    async def rest(self) -> None:
        """Until there may be changes."""
        await tasks.sleep(self._tempo.tick)
        if not (self._stirred or self._list_changed):
            await tasks.wait(self._wake, deadline=min(self._due.values(), default=None))

    def close(self) -> None:
        self._table.changed.ignore(self._note_list_changed)
        for uuid in list(self._entries):
            self._drop(uuid)

    @property
    def _longest_pause(self) -> float:
        return max(self._tempo.longest_pause, len(self._due) / _LOOKS_A_SECOND)

    def _follow_list(self) -> list[str]:
        self._list_changed = False
        self._table.changed.listen(self._note_list_changed)
        listed = {**self._table.live, **self._table.archive.recent()}
        for uuid in listed.keys() - self._entries.keys():
            self._entries[uuid] = entry = _Entry(listed[uuid], self._note_stirred)
            self._stirred.add(entry)
        gone = list(self._entries.keys() - listed.keys())
        for uuid in gone:
            self._drop(uuid)
        return gone

    def _drop(self, uuid: str) -> None:
        entry = self._entries.pop(uuid)
        entry.session.changed.ignore(entry.stir)
        self._stirred.discard(entry)
        self._due.pop(entry, None)

    async def _look(self, entry: _Entry) -> SessionView | None:
        """Its view, if that is news."""
        entry.looked_at = tasks.now()
        sighting = await entry.session.look()
        if sighting.settled or entry.session.ended:
            del self._due[entry]
        else:
            self._due[entry] = tasks.now() + entry.pause
            entry.pause = min(entry.pause * 1.5, self._longest_pause)
        view = describe(entry.session, sighting)
        view = dataclasses.replace(view, exec_cmd=view.exec_cmd and view.exec_cmd[:_COMMAND_CHARS])
        before, entry.shown = entry.shown, view
        if before and self._tempo is IN_BACKGROUND:
            before = dataclasses.replace(
                before, end_cursor=view.end_cursor, last_output_at=view.last_output_at
            )
        return None if view == before else view

    def _note_stirred(self, entry: _Entry) -> None:
        self._stirred.add(entry)
        self._wake.fire()

    def _note_list_changed(self) -> None:
        self._list_changed = True
        self._wake.fire()
