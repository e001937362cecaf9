"""A daemon's stored, numbered log of events. It knows nothing of its readers.

Each line of the file has a writer's events and that writer's note of how far it has got. The two
are stored in one write, so a daemon that is killed neither loses an event nor tells it again.
A line with no writer has events from before the file was last rewritten, or the number that a new
daemon began at.
"""

from __future__ import annotations

import bisect
import contextlib
import logging
import os
from array import array
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from strixcore.errors import StrixError
from strixcore.formats import jsontext, stored
from strixcore.formats.shapes import JsonObject
from strixcore.limits import EVENTS, KIB, MIB
from strixcore.results.events import Event, Events

from .. import tasks

EVENTS_FILE = "events.jsonl"
GAP = "gap"
"""The kind of entry that stands for events that never reached this log."""

_VERSION = 1
_FIELDS = ("kind", "time", "node", "node_id", "uuid", "name", "message", "exit_code")
# A power cut can lose lines that someone has read. So each daemon numbers from a new multiple.
_NUMBERS_APART = 1_000_000
# Room that is taken ahead of need, so that a full disk does not stop the log at once.
_RESERVE_BYTES = 64 * KIB
_RETRY_SECONDS = 1.0
_log = logging.getLogger(__name__)


class EventLog:
    def __init__(self, path: Path, most: int = EVENTS) -> None:
        self.grown = tasks.Signal()
        self.last = 0
        """The newest number. Numbers rise, with gaps."""
        self._path, self._most = path, most
        self._dropped = 0
        """The newest number that is no longer kept."""
        self._numbers = array("q")
        self._events: list[bytes] = []
        self._notes: dict[str, bytes] = {}
        self._fd: int | None = None
        self._size = self._reserved = self._rewrite_at = 0
        self._retry_at = 0.0
        self.is_new = not self._load()
        """There was no log before this one, so no writer has a note."""
        if self.is_new:
            self._rewrite()
        else:
            self._go_on()

    def note(self, writer: str) -> JsonObject | None:
        """What that writer last stored."""
        note = self._notes.get(writer)
        return None if note is None else jsontext.parse(note)

    def writers(self) -> list[str]:
        return list(self._notes)

    def forget(self, writer: str) -> None:
        self._notes.pop(writer, None)

    def append(self, writer: str, note: JsonObject, events: Iterable[Event] = ()) -> None:
        """The events get the numbers that follow `last`."""
        self._notes[writer] = jsontext.dump(note)
        added = [self._add([self.last + 1, *(getattr(e, f) for f in _FIELDS)]) for e in events]
        self._store(_line(writer, self._notes[writer], added))
        if added:
            self.grown.fire()

    def read(self, after: int, limit: int, size: int, wanted: Callable[[Event], bool]) -> Events:
        """The first wanted events past `after`: up to `limit`, and about `size` bytes.

        `wanted` is asked about gaps too.
        """
        # A number from the future belongs to a log that has been removed since.
        missed = after < self._dropped or after > self.last
        events: list[Event] = []
        for number, line in self._past(0 if after > self.last else after):
            event = Event(**dict(zip(_FIELDS, jsontext.parse(line)[1:], strict=False)))
            if not wanted(event):
                continue
            if event.kind == GAP:
                missed = True
                continue
            events.append(event)
            size -= len(line)
            if len(events) == limit or size <= 0:
                return Events(events=events, next=number, missed=missed)
        return Events(events=events, next=self.last, missed=missed)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _go_on(self) -> None:
        """In place, since a full disk may have no room but the file's own."""
        self.last += _NUMBERS_APART - self.last % _NUMBERS_APART
        self._rewrite_at = 2 * sum(map(len, (*self._events, *self._notes.values()))) + MIB
        with contextlib.suppress(OSError):
            self._fd = os.open(self._path, os.O_WRONLY)
        self._store(_line("", b"%d" % self.last, []))
        if self._fd is not None:
            with contextlib.suppress(OSError):
                os.fsync(self._fd)

    def _past(self, after: int) -> Iterator[tuple[int, bytes]]:
        for at in range(bisect.bisect_right(self._numbers, after), len(self._numbers)):
            yield self._numbers[at], self._events[at]

    def _add(self, fields: list[object]) -> bytes:
        number = fields[0]
        if not isinstance(number, int) or len(fields) <= len(_FIELDS):
            raise ValueError("not an event")
        self.last = max(self.last, number)
        self._numbers.append(number)
        self._events.append(line := jsontext.dump(fields))
        # Dropping a tenth at a time keeps an append's cost flat.
        if (extra := len(self._events) - self._most) > self._most // 10:
            self._dropped = self._numbers[extra - 1]
            del self._numbers[:extra], self._events[:extra]
        return line

    def _load(self) -> bool:
        try:
            data = self._path.read_bytes()
            head, *lines = data.split(b"\n")
            about = jsontext.parse(head)
            if about["version"] != _VERSION or not lines:
                raise ValueError("it is not a log of this version")
            self.last, self._dropped = int(about["last"]), int(about["dropped"])
        except FileNotFoundError:
            return False
        except (OSError, ValueError, LookupError, TypeError) as error:
            _log.warning("%s cannot be read (%r), so it is set aside", self._path, error)
            with contextlib.suppress(OSError):
                self._path.replace(f"{self._path}.damaged")
            return False
        # The last piece is the reserve, perhaps after a cut line that nobody was told of.
        self._size, self._reserved = data.rfind(b"\n") + 1, len(data)
        for line in lines[:-1]:
            try:
                writer, note, events = jsontext.parse(line)
                if writer:
                    self._notes[str(writer)] = jsontext.dump(dict(note))
                elif note is not None:
                    self.last = max(self.last, int(note))
                for fields in events:
                    self._add(fields)
            except (ValueError, LookupError, TypeError):
                _log.warning("skipping a damaged line of %s", self._path)
                self._dropped = max(self._dropped, self.last + 1)
        return True

    def _store(self, line: bytes) -> None:
        if self._fd is None or self._size + len(line) > self._rewrite_at:
            if tasks.now() >= self._retry_at and self._rewrite():
                return
            self._retry_at = max(self._retry_at, tasks.now() + _RETRY_SECONDS * (self._fd is None))
        if self._fd is None:
            return
        try:
            if os.pwrite(self._fd, line, self._size) < len(line):
                raise OSError("the disk is full")
            self._size += len(line)
        except OSError as error:
            _log.warning("cannot write %s: %s; events are kept in memory", self._path, error)
            self.close()
        else:
            self._reserve(self._fd)

    def _rewrite(self) -> bool:
        """Replace the file with what is kept."""
        head = jsontext.dump({"version": _VERSION, "last": self.last, "dropped": self._dropped})
        notes = (_line(writer, note, []) for writer, note in self._notes.items())
        events = (_line("", b"null", [event]) for event in self._events)
        data = b"".join([head + b"\n", *notes, *events])
        try:
            stored.write_file(self._path, data, sync=False)
            self.close()
            self._fd = os.open(self._path, os.O_WRONLY)
        except (StrixError, OSError):
            self._rewrite_at += _RESERVE_BYTES
            return False
        self._size = self._reserved = len(data)
        self._rewrite_at = 2 * len(data) + MIB
        self._reserve(self._fd)
        return True

    def _reserve(self, fd: int) -> None:
        if self._reserved - self._size < _RESERVE_BYTES // 2:
            start = max(self._size, self._reserved)
            with contextlib.suppress(OSError):
                self._reserved = start + os.pwrite(fd, bytes(_RESERVE_BYTES), start)


def _line(writer: str, note: bytes, events: list[bytes]) -> bytes:
    return b"[%b,%b,[%b]]\n" % (jsontext.dump(writer), note, b",".join(events))
