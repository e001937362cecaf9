"""Receiving a session's output, of any length, a piece at a time."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..errors import BadRequest, Unavailable
from ..formats import frames
from ..limits import MIB, RETAINED_BYTES, UNLIMITED
from ..ring import resolve_cursor
from .connection import Connection
from .following import Call, repeated, wait_through_restarts

# This much comes in one reply, which a restart of the hub cannot cut in two.
_ONE_CALL_BYTES = MIB
_ONE_CALL_CHARS = 2 * MIB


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


class TextReader:
    """Reads a session's text in bounded memory. Each `read` goes on where the last one ended."""

    def __init__(self, call: Call, connect: Callable[[], Connection], uuid: str, cursor: int):
        self.cursor = cursor
        self.dropped_before = 0
        """Bytes that the last read found gone. It is known once that read has ended."""
        self.waited: dict[str, Any] | None = None
        """The wait that gave the last read's text, unless that was streamed."""
        self._call, self._connect, self._uuid = call, connect, uuid

    @property
    def ended(self) -> bool:
        """Whether the last read has found the session's end."""
        return self.waited is not None and self.waited["state"] == "exited"

    def read(self) -> Iterator[str]:
        """The text up to now."""
        self.waited = None
        view = repeated(self._call, "sessions_get", lambda: {"uuid": self._uuid})
        end, is_away = view["endCursor"], view["liveness"] == "unreachable"
        if is_away or end - resolve_cursor(min(self.cursor, end), end) <= _ONE_CALL_BYTES:
            waited = self.wait(_ONE_CALL_CHARS)
            if not waited["omitted"] or waited["omitted"]["bytes"] == waited.get("droppedBefore"):
                yield self._take(waited)
                return
        try:
            yield from self._export({"cursor": self.cursor}, end)
        except BadRequest as error:
            if error.code != "bad_argument":
                raise
            # A node of 0.1 streams only from the start, and does not say where it stopped.
            if self.cursor == 0 and end > RETAINED_BYTES:
                yield from self._export({}, end)
            else:
                yield self._take(self.wait(UNLIMITED))

    def wait(self, max_chars: int) -> dict[str, Any]:
        """The result of a wait from the cursor that only reads."""
        asked = {"uuid": self._uuid, "cursor": self.cursor, "timeoutMs": 0, "maxChars": max_chars}
        waited = wait_through_restarts(self._call, asked)
        if waited["reason"] == "unreachable":
            raise Unavailable("node_offline", waited["hint"])
        return waited

    def _take(self, waited: dict[str, Any]) -> str:
        self.cursor, self.waited = waited["nextCursor"], waited
        self.dropped_before = waited["omitted"]["bytes"] if waited["omitted"] else 0
        return str(waited["text"])

    def _export(self, start: dict[str, int], end: int) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        with contextlib.closing(self._connect()) as connection:
            connection.request("sessions_export", {"uuid": self._uuid, "format": "text", **start})
            while (frame := connection.receive_frame())[0] == frames.DATA:
                yield decoder.decode(frame[1])
        result = frames.parse_message(frame[1])["result"]
        self.cursor, self.dropped_before = result.get("nextCursor", end), result["droppedBefore"]
