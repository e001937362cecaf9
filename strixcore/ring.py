"""A session's newest output, in one file with one writer and any number of readers.

Offsets count from the session's first byte and never wrap. The file is a header, then a circle
that is one write longer than the capacity, so a write in flight touches no retained byte.
"""

from __future__ import annotations

import binascii
import contextlib
import errno
import functools
import os
import struct
from typing import NamedTuple

from .errors import BadRequest, Unavailable
from .limits import KIB, RETAINED_BYTES

RING_FILE = "ring"

_MAGIC = b"STRIXRNG"
_VERSION = 1
_GAPS = 8
# magic, version, capacity, start, end, time of the last output, time of the exit, exit status
_HEADER = struct.Struct(f"<8sHQQQddi{2 * _GAPS}Q")
_CHECKSUM = struct.Struct("<I")
_DATA_AT = 256
_LARGEST_WRITE = 256 * KIB


class NoDescriptor(Unavailable):
    """The ring is sound, but cannot be opened just now."""

    def __init__(self) -> None:
        super().__init__(
            "too_many_open_files",
            "the daemon is out of open files; close some clients, or restart it with a higher "
            "`ulimit -Hn`",
        )


class Extent(NamedTuple):
    """What a ring holds."""

    capacity: int
    start: int = 0
    end: int = 0
    last_output_at: float = 0.0
    ended_at: float = 0.0
    """0 while the session lives."""
    status: int = 0
    """The exit code, or minus the signal."""
    gaps: tuple[tuple[int, int], ...] = ()
    """Ranges that a full disk did not take."""

    @property
    def circle(self) -> int:
        return self.capacity + min(self.capacity, _LARGEST_WRITE)

    def run_from(self, cursor: int) -> tuple[int, int]:
        """The first unbroken stored range at or after `cursor`."""
        cursor = max(cursor, self.start)
        for gap_start, gap_end in self.gaps:
            if cursor < gap_start:
                return cursor, gap_start
            cursor = max(cursor, gap_end)
        return cursor, self.end


class Chunk(NamedTuple):
    """Bytes from `cursor` on. `dropped_before` counts those asked for that are gone."""

    cursor: int
    data: bytes
    dropped_before: int

    @property
    def end(self) -> int:
        return self.cursor + len(self.data)


class RingWriter:
    """Makes a ring file and appends to it."""

    __slots__ = ("_fd", "extent")

    def __init__(self, path: str | os.PathLike[str], capacity: int = RETAINED_BYTES) -> None:
        if capacity < 1:
            raise BadRequest("bad_capacity", "a ring must hold at least one byte")
        self.extent = Extent(capacity)
        self._fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            os.pwrite(self._fd, _pack(self.extent), 0)
        except OSError:
            self.close()
            raise

    def append(self, data: bytes, now: float = 0.0) -> None:
        """Store `data`. What the disk refuses is counted as a gap."""
        step = self.extent.circle - self.extent.capacity
        view = memoryview(data)
        for at in range(0, len(data), step):
            piece = view[at : at + step]
            capacity, start, end, _, _, _, gaps = self.extent
            stored = self._store(end, piece)
            if stored < len(piece):
                joins_last = bool(gaps) and gaps[-1][1] == end + stored
                gap_start = gaps[-1][0] if joins_last else end + stored
                gaps = (*(gaps[:-1] if joins_last else gaps), (gap_start, end + len(piece)))
            end += len(piece)
            start = max(start, end - capacity, gaps[0][1] if len(gaps) > _GAPS else 0)
            gaps = gaps and tuple(gap for gap in gaps if gap[1] > start)
            self._publish(Extent(capacity, start, end, now, gaps=gaps))

    def finish(self, status: int, now: float) -> None:
        """Record the exit in the header, whose space a full disk cannot take away."""
        self._publish(self.extent._replace(ended_at=now, status=status))
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    def _store(self, offset: int, data: memoryview) -> int:
        circle, stored = self.extent.circle, 0
        try:
            while stored < len(data):
                place = (offset + stored) % circle
                room = circle - place
                stored += os.pwrite(self._fd, data[stored : stored + room], _DATA_AT + place)
        except OSError:
            pass
        return stored

    def _publish(self, extent: Extent) -> None:
        self.extent = extent
        # A copy-on-write file system can refuse even this; the next append tries again.
        with contextlib.suppress(OSError):
            os.pwrite(self._fd, _pack(extent), 0)


class Ring:
    """Reads a ring file. It holds no descriptor between calls, and reading consumes nothing."""

    __slots__ = ("path",)

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def extent(self) -> Extent:
        fd = self._open()
        try:
            return self._extent(fd)
        finally:
            os.close(fd)

    def read(self, cursor: int = 0, max_bytes: int = RETAINED_BYTES) -> Chunk:
        """Up to `max_bytes` from `cursor`, or from the next byte that is still stored."""
        fd = self._open()
        try:
            extent = self._extent(fd)
            cursor = resolve_cursor(cursor, extent.end)
            while True:
                start, stop = extent.run_from(cursor)
                data = self._load(fd, extent.circle, start, min(stop - start, max_bytes))
                extent = self._extent(fd)
                lapped = max(0, extent.start - start)
                if not lapped or lapped < len(data):
                    return Chunk(start + lapped, data[lapped:], start + lapped - cursor)
        finally:
            os.close(fd)

    def _open(self) -> int:
        try:
            return os.open(self.path, os.O_RDONLY)
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise NoDescriptor from None
            raise self._damaged(error.strerror or "it cannot be opened") from None

    def _load(self, fd: int, circle: int, offset: int, size: int) -> bytes:
        place = offset % circle
        data = os.pread(fd, min(size, circle - place), _DATA_AT + place)
        if place + size > circle:
            data += os.pread(fd, place + size - circle, _DATA_AT)
        if len(data) != size:
            raise self._damaged("it was cut short")
        return data

    def _extent(self, fd: int) -> Extent:
        # A read that overlaps the writer's update fails the checksum, and the next one passes.
        for _ in range(100):
            if found := _unpack(os.pread(fd, _HEADER.size + _CHECKSUM.size, 0)):
                version, extent = found
                if version != _VERSION:
                    raise self._damaged(f"its format, {version}, needs a newer Strix")
                return extent
            os.sched_yield()
        raise self._damaged("its header is not valid")

    def _damaged(self, cause: str) -> Unavailable:
        return Unavailable(
            "damaged_output",
            f"cannot read {self.path}: {cause}; `strix sessions prune` removes ended sessions",
        )


def resolve_cursor(cursor: int, end: int) -> int:
    """An offset for a cursor, which counts back from `end` if it is negative."""
    if cursor > end:
        raise BadRequest(
            "cursor_past_end", f"cursor {cursor} is past the end, {end}; pass back nextCursor"
        )
    return cursor if cursor >= 0 else max(0, end + cursor)


@functools.lru_cache(maxsize=1)
def _unpack(raw: bytes) -> tuple[int, Extent] | None:
    """A valid header's version and extent. One call reads the same header several times."""
    header = raw[: _HEADER.size]
    if not raw.startswith(_MAGIC) or raw != header + _CHECKSUM.pack(binascii.crc32(header)):
        return None
    _, version, *fields = _HEADER.unpack(header)
    edges = fields[6:]
    gaps = zip(edges[::2], edges[1::2], strict=True) if edges[1] else ()
    return version, Extent._make((*fields[:6], tuple(gap for gap in gaps if gap[1])))


def _pack(extent: Extent) -> bytes:
    edges = [edge for gap in extent.gaps for edge in gap]
    edges += [0] * (2 * _GAPS - len(edges))
    header = _HEADER.pack(_MAGIC, _VERSION, *extent[:6], *edges)
    return header + _CHECKSUM.pack(binascii.crc32(header))
