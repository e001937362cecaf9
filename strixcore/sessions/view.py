"""A session as callers are shown it."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING

from ..clock import iso
from ..errors import StrixError
from ..results.sessions import SessionView
from ..ring import Extent, Ring

if TYPE_CHECKING:
    from .session import Session, Sighting


def describe(session: Session, sighting: Sighting) -> SessionView:
    record, ended = session.record, session.ended
    extent = session.final or extent_or_empty(session.ring)
    return SessionView(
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
        input_cursor=session.input.cursor,
        exited=ended,
        exit_code=session.exit_code,
        signal=_signal_name(-extent.status) if ended and extent.status < 0 else None,
        liveness=session.liveness,
        process_alive=not ended,
        state="exited" if ended else sighting.state,
        guessed=sighting.guessed and not ended,
        foreground=None if ended else sighting.foreground,
        writer=session.writer.name if session.writer else None,
        notice=session.notice,
    )


def extent_or_empty(ring: Ring) -> Extent:
    """One damaged ring must not spoil a listing. Reading that session says what is wrong."""
    try:
        return ring.extent()
    except StrixError:
        return Extent(0)


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"
