"""When a session's output came, and at what terminal size: a bounded index beside its ring."""

from __future__ import annotations

import contextlib
import os
import struct
from typing import NamedTuple

TIMES_FILE = "times"
SIZES_FILE = "sizes"

_MAGIC = b"STRIXTL1"
_MOMENT = struct.Struct("<QdHH")
_MOST_MOMENTS = 16_384


class Moment(NamedTuple):
    """The byte at `offset` was written at `time`, to a terminal of this size."""

    offset: int
    time: float
    cols: int
    rows: int


def read_moments(path: str) -> list[Moment]:
    """Every whole entry, oldest first. A full disk may have left none."""
    try:
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return []
    if not data.startswith(_MAGIC):
        return []
    whole = len(data) - (len(data) - len(_MAGIC)) % _MOMENT.size
    return [Moment._make(entry) for entry in _MOMENT.iter_unpack(data[len(_MAGIC) : whole])]


class TimelineWriter:
    """Appends moments, and thins the older ones out when the file is full."""

    __slots__ = ("_count", "_path")

    def __init__(self, path: str) -> None:
        self._path = path
        self._count = 0

    def add(self, moment: Moment, ring_start: int) -> None:
        # The session matters more than its timing, so a full disk loses only the entry.
        with contextlib.suppress(OSError):
            if self._count >= _MOST_MOMENTS:
                self._thin(ring_start)
            entry = _MOMENT.pack(*moment)
            fd = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                if self._count:
                    os.pwrite(fd, entry, len(_MAGIC) + self._count * _MOMENT.size)
                else:
                    os.pwrite(fd, _MAGIC + entry, 0)
            finally:
                os.close(fd)
            self._count += 1

    def _thin(self, ring_start: int) -> None:
        moments = read_moments(self._path)
        gone = sum(moment.offset <= ring_start for moment in moments)
        kept = moments[max(0, gone - 1) :]
        if len(kept) > _MOST_MOMENTS // 2:
            kept = kept[::2]
        draft = f"{self._path}.new"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(_MAGIC + b"".join(_MOMENT.pack(*moment) for moment in kept))
        os.replace(draft, self._path)
        self._count = len(kept)
