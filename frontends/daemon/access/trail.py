"""The audit log on disk: numbered JSON lines, in a current file and the one before it."""

from __future__ import annotations

import contextlib
import errno
import itertools
import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from strixcore.engine import tasks
from strixcore.errors import Unavailable
from strixcore.formats import jsontext
from strixcore.formats.shapes import JsonObject, from_json, to_json
from strixcore.limits import AUDIT_BYTES, AUDIT_HELD_BYTES, KIB
from strixcore.results.access import AuditEntry, AuditPage

_VERSION = 1
_BLOCK_BYTES = 16 * KIB
_SEARCHED = (
    *("caller", "door", "operation", "arguments", "outcome", "error"),
    *("nodeId", "node", "uuid", "name"),
)
_log = logging.getLogger(__name__)


class Trail:
    """A log that cannot be written stops no call. Its entries are held, and go with the next."""

    def __init__(self, path: Path, most_bytes: int = AUDIT_BYTES) -> None:
        self.grown = tasks.Signal()
        self.last = 0
        """The newest entry's number."""
        self._path, self._older = path, path.with_name(f"{path.name}.1")
        self._file_bytes = most_bytes // 2
        self._failing = False
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        with contextlib.suppress(OSError):
            self.last = next((entry.number for entry in _entries(self._newest_first())), 0)

    def append(self, entry: AuditEntry) -> None:
        """Store the entry, whose number must be past `last`."""
        self.last = entry.number
        self._held.append(jsontext.dump({"version": _VERSION, **to_json(entry)}) + b"\n")
        self._held_bytes += len(self._held[-1])
        try:
            while self._held:
                self._write(self._held[0])
                self._let_oldest_go()
        except OSError as error:
            if not self._failing:
                _log.warning("cannot write %s: %s; entries are held", self._path, error.strerror)
            self._failing = True
            while self._held_bytes > AUDIT_HELD_BYTES:
                self._let_oldest_go()
        else:
            self._failing = False
        self.grown.fire()

    async def read(
        self, after: int | None, limit: int, *, before: int | None = None, matching: str = ""
    ) -> AuditPage:
        """The first entries past `after`, or without it the newest."""
        last = self.last if before is None else min(self.last, before - 1)
        words = matching.casefold().split()
        held = list(reversed(self._held))

        def collect() -> list[AuditEntry]:
            past = itertools.takewhile(
                lambda raw: raw["number"] > (after or 0), self._newest_first(held)
            )
            found = _entries(raw for raw in past if raw["number"] <= last and _has_all(raw, words))
            return list(itertools.islice(found, limit) if after is None else deque(found, limit))

        try:
            entries = (await tasks.offload(collect))[::-1]
        except OSError as error:
            raise Unavailable(
                "cannot_read", f"{error.filename}: {error.strerror}; check its permissions"
            ) from None
        is_cut = after is not None and len(entries) == limit
        return AuditPage(entries=entries, last=entries[-1].number if is_cut else last)

    def _let_oldest_go(self) -> None:
        self._held_bytes -= len(self._held.popleft())

    def _write(self, line: bytes) -> None:
        fd = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            size = os.fstat(fd).st_size
            if size and size + len(line) > self._file_bytes:
                os.replace(self._path, self._older)
                self._write(line)
            else:
                # A line that a full disk cut short must not spoil the next.
                torn = size and os.pread(fd, 1, size - 1) != b"\n"
                data = b"\n" + line if torn else line
                if os.write(fd, data) < len(data):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        finally:
            os.close(fd)

    def _newest_first(self, held: Iterable[bytes] = ()) -> Iterator[JsonObject]:
        """Not yet decoded, which would take most of a search's time."""
        seen = None
        for line in itertools.chain(held, self._stored_lines()):
            try:
                raw = jsontext.parse(line)
            except ValueError:
                continue
            if not (isinstance(raw, dict) and isinstance(raw.get("number"), int)):
                continue
            # While we read, held lines may be written, and the file may become the older one.
            if seen is None or raw["number"] < seen:
                seen = raw["number"]
                yield raw

    def _stored_lines(self) -> Iterator[bytes]:
        for path in (self._path, self._older):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                yield from _lines_backwards(file)


def _entries(lines: Iterator[JsonObject]) -> Iterator[AuditEntry]:
    for raw in lines:
        with contextlib.suppress(ValueError):
            yield from_json(AuditEntry, raw)


def _has_all(raw: JsonObject, words: list[str]) -> bool:
    if not words:
        return True
    machine = "" if raw.get("nodeId") else "local this machine"
    text = " ".join([machine, *(_text(raw.get(key)) for key in _SEARCHED)]).casefold()
    return all(word in text for word in words)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return " ".join(f"{key}: {_text(each)}" for key, each in value.items())
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return "" if value is None else str(value)


def _lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    end, unfinished = file.seek(0, os.SEEK_END), b""
    while end:
        start = file.seek(max(0, end - max(_BLOCK_BYTES, len(unfinished))))
        unfinished, *lines = (file.read(end - start) + unfinished).split(b"\n")
        yield from reversed(lines)
        end = start
    yield unfinished
