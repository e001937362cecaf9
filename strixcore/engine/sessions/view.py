"""Sessions as callers are shown them: one, or a machine's list that is kept up to date."""

from __future__ import annotations

import dataclasses
import functools
import signal
from collections.abc import Callable

from strixcore.formats.clock import iso
from strixcore.results.sessions import SessionView
from strixcore.results.watching import SessionChanges

from .. import tasks
from .session import Session, extent_or_empty
from .status import Status
from .table import SessionTable

_FROM_STATUS = [f.name for f in dataclasses.fields(SessionView) if hasattr(Status, f.name)]
_COMMAND_CHARS = 300
_TICK_SECONDS, _BACKGROUND_TICK_SECONDS = 0.25, 1.0
# A change of state is sent sooner than more output is.
_GATHER_SECONDS = 0.03
_VIEWS_A_TURN = 32


async def fresh_view(session: Session) -> SessionView:
    await session.observer.refresh()
    await session.observer.refresh_branch()
    return describe(session)


def describe(session: Session) -> SessionView:
    record, ended = session.record, session.ended
    extent = session.final or extent_or_empty(session.ring)
    observed = {name: getattr(session.status, name) for name in _FROM_STATUS}
    if ended:
        # The observer hears of the end only once it has been through all of the output.
        observed.update(state="exited", guessed=False, foreground=None)
    if record.agent and session.liveness == "lost":
        observed.update(agent=record.agent.name)
    if record.agent and record.agent.left:
        observed.update(agent=None)
    return SessionView(
        **observed,
        uuid=session.uuid,
        name=record.name,
        cwd=record.cwd,
        exec_cmd=record.exec_cmd,
        shell_pid=record.shell_pid,
        cols=record.cols,
        rows=record.rows,
        created_at=iso(record.created_at),
        last_output_at=iso(extent.last_output_at) if extent.end else None,
        ended_at=iso(session.ended_at) if ended else None,
        end_cursor=extent.end,
        exited=ended,
        exit_code=session.exit_code,
        signal=_signal_name(-extent.status) if ended and extent.status < 0 else None,
        liveness=session.liveness,
        process_alive=not ended,
        restored_as=record.restored_as,
        writer=session.writer.name if session.writer else None,
    )


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


class LiveList:
    """One viewer's list. A session is sent again whenever its view differs from the last."""

    def __init__(self, table: SessionTable, *, background: bool) -> None:
        """In the `background`, more output is no difference."""
        self._table, self._background = table, background
        self._listed: dict[str, tuple[Session, Callable[[], None], Callable[[], None]]] = {}
        self._shown: dict[str, SessionView] = {}
        self._stirred: set[str] = set()
        self._list_changed = True
        self._is_urgent = False
        self._wake = tasks.Signal()

    async def changes(self) -> SessionChanges:
        """What has changed since the last call, which may be nothing."""
        gone = self._follow_list() if self._list_changed else []
        stirred, self._stirred, self._is_urgent = self._stirred, set(), False
        views = []
        for count, uuid in enumerate(stirred, 1):
            if view := self._news_of(uuid):
                views.append(view)
            if not count % _VIEWS_A_TURN:
                await tasks.sleep(0)
        return SessionChanges(sessions=views, gone=gone)

    async def rest(self) -> None:
        """Until there may be changes."""
        due = tasks.now() + (_BACKGROUND_TICK_SECONDS if self._background else _TICK_SECONDS)
        await tasks.sleep(_GATHER_SECONDS)
        while not (self._is_urgent or self._list_changed):
            if not await tasks.wait(self._wake, deadline=due if self._stirred else None):
                return

    def close(self) -> None:
        self._table.changed.ignore(self._note_list_changed)
        for uuid in list(self._listed):
            self._drop(uuid)

    def _follow_list(self) -> list[str]:
        self._list_changed = False
        self._table.changed.listen(self._note_list_changed)
        archive = self._table.archive
        listed = {**self._table.live, **archive.recent(), **archive.wanting_attention()}
        for uuid in listed.keys() - self._listed.keys():
            stir = functools.partial(self._stir, uuid)
            self._listed[uuid] = listed[uuid], stir, functools.partial(self._observed, uuid)
            self._stirred.add(uuid)
        gone = list(self._listed.keys() - listed.keys())
        for uuid in gone:
            self._drop(uuid)
        return gone

    def _news_of(self, uuid: str) -> SessionView | None:
        session, stir, observed = self._listed[uuid]
        session.changed.listen(stir)
        session.observer.changed.listen(observed)
        view = describe(session)
        view = dataclasses.replace(view, exec_cmd=view.exec_cmd and view.exec_cmd[:_COMMAND_CHARS])
        before, self._shown[uuid] = self._shown.get(uuid), view
        if before and self._background:
            output = {"end_cursor": view.end_cursor, "last_output_at": view.last_output_at}
            before = dataclasses.replace(before, **output)  # type: ignore[arg-type]
        return None if view == before else view

    def _drop(self, uuid: str) -> None:
        session, stir, observed = self._listed.pop(uuid)
        session.changed.ignore(stir)
        session.observer.changed.ignore(observed)
        self._stirred.discard(uuid)
        self._shown.pop(uuid, None)

    def _observed(self, uuid: str) -> None:
        session, _, observed = self._listed[uuid]
        shown, status = self._shown[uuid], session.status
        if (shown.state, shown.attention) != (status.state, status.attention):
            self._is_urgent = True
        else:
            session.observer.changed.listen(observed)
        self._stir(uuid)

    def _stir(self, uuid: str) -> None:
        self._stirred.add(uuid)
        self._wake.fire()

    def _note_list_changed(self) -> None:
        self._list_changed = True
        self._wake.fire()
