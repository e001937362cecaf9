"""The source's end of a copy: it walks a tree in order, and sends what the target lacks."""

from __future__ import annotations

import errno
import hashlib
import itertools
import os
import stat
from collections import deque
from collections.abc import Iterator

from strixcore.errors import BadRequest, Unavailable
from strixcore.formats import frames
from strixcore.formats.shapes import from_json, to_json

from .disk import Steps, absolute
from .draft import is_draft_name
from .messages import (
    BATCH_ENTRIES,
    BATCHES_AHEAD,
    CHUNK_BYTES,
    LONGEST_PATH,
    Entry,
    Held,
    Holdings,
    Listing,
    Opening,
    from_wire,
    to_wire,
)
from .tree import Tree, hash_start, open_entry
from .worker import Worker


class ContentSender(Worker):
    """Sends one open file."""

    _sends_holes = False

    def _send_content(self, fd: int, opened: os.stat_result, held: Held | None) -> Steps[None]:
        digest, at = hashlib.sha256(), 0
        if held and held.draft and 0 < held.draft_bytes <= opened.st_size:
            start = yield from hash_start(fd, held.draft_bytes)
            if start.hexdigest() == held.draft:
                digest, at = start, held.draft_bytes
        self._say(to_json(Opening(at, mtime_of(opened))))
        sparse = self._sends_holes and opened.st_blocks * 512 < opened.st_size
        # A growing log is taken as it was when opened. Files in /proc claim to be empty.
        while at < opened.st_size or not opened.st_size:
            is_hole, size = _extent(fd, at, opened.st_size) if sparse else (False, CHUNK_BYTES)
            if is_hole:
                chunk = bytes(size)
                self._say({"hole": size})
            elif chunk := os.pread(fd, size, at):
                self._send(frames.pack(frames.DATA, chunk))
            else:
                break
            digest.update(chunk)
            at += len(chunk)
            yield
        if os.fstat(fd).st_mtime_ns != opened.st_mtime_ns:
            again = yield from hash_start(fd, at)
            if at < opened.st_size or again.digest() != digest.digest():
                raise self._changed()
        self._say({"sha256": digest.hexdigest()})
        yield

    def _changed(self) -> Unavailable:
        return Unavailable(
            "source_changed", f"{self.where()} changed while it was read; copy it when it is still"
        )


class Sender(ContentSender):
    def __init__(
        self, path: str, label: str = "", *, after: str | None = None, target: str | None = None
    ) -> None:
        """Files up to `after` have arrived already. `target` is given if it is on this machine."""
        super().__init__(path, label)
        self._after = None if after is None else from_wire(after).split(b"/")
        self._target = target
        self._tree: Tree | None = None

    def _run(self) -> Steps[None]:
        self._refuse_copy_into_itself()
        walk, listed_all = self._walk(), False
        batches: deque[list[Entry]] = deque()
        while True:
            while len(batches) < BATCHES_AHEAD and not listed_all:
                batches.append(batch := list(itertools.islice(walk, BATCH_ENTRIES)))
                listed_all = len(batch) < BATCH_ENTRIES
                self._say(to_json(Listing(batch, listed_all, self._after is None)))
                yield
            if not batches:
                return self._say({"end": True})
            answer = from_json(Holdings, (yield from self._next_message()))
            self._sends_holes = answer.takes_holes
            holds = {held.index: held for held in answer.holds}
            for index, entry in enumerate(batches.popleft()):
                if entry.kind == "file":
                    yield from self._send_file(entry, holds.get(index))

    def _release(self, resumable: bool) -> None:
        if self._tree:
            self._tree.close()

    def _refuse_copy_into_itself(self) -> None:
        if self._target is not None and os.path.isdir(self.root):
            inside = os.path.join(os.path.realpath(self.root), "")
            if os.path.realpath(absolute(self._target)).startswith(inside):
                raise BadRequest(
                    "into_itself", f"the target is inside {self.where()}; pick one outside it"
                )

    def _walk(self) -> Iterator[Entry]:
        """Depth first and sorted, so that a path marks how far a copy has come."""
        ahead: list[bytes | Entry] = [b""]
        while ahead:
            if isinstance(path := ahead.pop(), Entry):
                yield path
                continue
            entry = self._describe(path)
            if entry.kind == "folder":
                ahead.append(Entry("folder_end", entry.path, entry.mode, mtime_ns=entry.mtime_ns))
                names = sorted(self._names_in(entry.path), reverse=True)
                ahead += (os.path.join(path, name) for name in names if not is_draft_name(name))
                yield entry
            elif self._after is None or path.split(b"/") > self._after:
                yield entry

    def _describe(self, path: bytes) -> Entry:
        self.at = name = to_wire(path)
        if len(name) > LONGEST_PATH:
            raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
        if path:
            folder, last = self._locate(name)
            status = os.lstat(last, dir_fd=folder)
        else:
            status = os.stat(self.root)
        mode, mtime_ns = stat.S_IMODE(status.st_mode), mtime_of(status)
        if stat.S_ISREG(status.st_mode):
            return Entry("file", name, mode, status.st_size, mtime_ns=mtime_ns)
        if stat.S_ISDIR(status.st_mode):
            return Entry("folder", name, mode, mtime_ns=mtime_ns)
        if not path:
            raise BadRequest(
                "not_a_file", f"{self.where()} is a device, pipe or socket; name a file or a folder"
            )
        if stat.S_ISLNK(status.st_mode):
            points_to = to_wire(os.readlink(last, dir_fd=folder))
            return Entry("link", name, points_to=points_to, mtime_ns=mtime_ns)
        return Entry("special", name)

    def _locate(self, path: str) -> tuple[int, bytes]:
        self._tree = self._tree or Tree(self.root, is_folder=True)
        return self._tree.locate(path)

    def _open(self, path: str) -> int:
        """Only the root may be a link."""
        if path:
            return open_entry(*self._locate(path))
        return os.open(self.root, os.O_RDONLY | os.O_NONBLOCK)

    def _names_in(self, path: str) -> list[bytes]:
        fd = self._open(path)
        try:
            return [os.fsencode(name) for name in os.listdir(fd)]
        finally:
            os.close(fd)

    def _send_file(self, entry: Entry, held: Held | None) -> Steps[None]:
        self.at = entry.path
        fd = self._open(entry.path)
        try:
            opened = os.fstat(fd)
            if not stat.S_ISREG(opened.st_mode):
                raise self._changed()
            if held and held.whole:
                ours = yield from hash_start(fd, opened.st_size or CHUNK_BYTES)
                if ours.hexdigest() == held.whole:
                    return self._say({"same": True})
            yield from self._send_content(fd, opened, held)
        finally:
            os.close(fd)


def mtime_of(status: os.stat_result) -> int:
    """A message holds 64 bits, which is the years 1678 to 2262."""
    return max(1 - 2**63, min(status.st_mtime_ns, 2**63 - 1))


def _extent(fd: int, at: int, end: int) -> tuple[bool, int]:
    """Whether the bytes from `at` are a hole, and how many of them to take at once."""
    try:
        data = os.lseek(fd, at, os.SEEK_DATA)
        is_hole, until = (True, data) if data > at else (False, os.lseek(fd, at, os.SEEK_HOLE))
    except OSError as error:
        # ENXIO: no data follows. Any other: this file system does not tell.
        is_hole, until = error.errno == errno.ENXIO, end
    return is_hole, max(1, min(until - at, end - at, CHUNK_BYTES))
