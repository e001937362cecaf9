"""Receiving an export of a session."""

from __future__ import annotations

from collections.abc import Callable

from ..wire import frames
from .connection import Connection


def receive_export(
    connection: Connection, arguments: dict[str, object], write: Callable[[bytes], object]
) -> int:
    """Pass the file to `write`, and give the bytes that were no longer kept.

    The connection serves nothing else afterwards.
    """
    connection.request("sessions_export", arguments)
    while (frame := connection.receive_frame())[0] == frames.DATA:
        write(frame[1])
    return int(frames.parse_message(frame[1])["result"]["droppedBefore"])
