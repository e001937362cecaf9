"""What a sync's source and target share: a root, its ignore rules and the states of its files."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import stat
import time
from collections.abc import Collection
from typing import TypeVar

from strixcore.errors import BadRequest
from strixcore.formats import frames, stored
from strixcore.formats.shapes import from_json

from ..disk import Steps
from ..flushing import flush
from ..messages import from_wire, to_wire
from ..tree import Tree, hash_start, open_entry
from ..worker import Worker
from . import ignoring, messages
from .messages import ABSENT, FOLDER, SPECIAL, Hello, Recall, Recalled, state_of
from .records import Exceptions, Index, Journal, Records

M = TypeVar("M")

_FS_IOC_GETVERSION = 0x80087601


class End(Worker):
    def __init__(self, path: str, label: str, records: Records, exclude: list[str]) -> None:
        super().__init__(path, label)
        self._records, self._exclude = records, exclude
        self._tree: Tree | None = None
        self._journal: Journal | None = None
        self._open: tuple[bytes, int] | None = None
        """The folder that the tree has open."""

    def _greet(self) -> Steps[None]:
        self.root = os.path.realpath(self.root)
        if os.path.lexists(self.root) and not os.path.isdir(self.root):
            raise BadRequest("not_a_folder", f"{self.where()} is not a folder; copy it instead")
        self._send(messages.pack(Hello(to_wire(self._root_bytes))))
        recall, _ = yield from self._next_packet(Recall)
        self._journal = Journal(self._records, recall.pair, self.root)
        empty = not (inode := self._inode()) or set(os.listdir(self.root)) <= {".git"}
        done = self._journal.read(recall.revision)
        yield from flush(self._root_bytes, done[::2])
        self._send(messages.pack(Recalled(inode, empty), done))

    def _inode(self) -> str:
        """What tells the root from an earlier folder at its path. Empty if there is none."""
        try:
            fd = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        except FileNotFoundError:
            return ""
        try:
            found, generation = os.fstat(fd), b""
            # A new folder often gets the number of the one that was just removed.
            with contextlib.suppress(OSError):
                generation = fcntl.ioctl(fd, _FS_IOC_GETVERSION, bytes(8))
            return f"{found.st_ino}.{generation.hex()}"
        finally:
            os.close(fd)

    def _release(self, resumable: bool) -> None:
        super()._release(resumable)
        if self._journal:
            self._journal.close()
        if self._tree:
            self._tree.close()

    def _next_packet(self, shape: type[M]) -> Steps[tuple[M, list[bytes]]]:
        data = bytearray()
        while (frame := (yield from self._next_frame()))[0] == frames.DATA:
            messages.gather(data, frame[1])
        return from_json(shape, frames.parse_message(frame[1])), messages.unpack(data)

    @property
    def _root_bytes(self) -> bytes:
        return os.fsencode(self.root)

    @functools.cached_property
    def _index(self) -> Index:
        return Index(self._records, self.root)

    @functools.cached_property
    def _rules(self) -> ignoring.GitRules | ignoring.PlainRules:
        return ignoring.rules_under(self._root_bytes, self._records.folder)

    @functools.cached_property
    def _exceptions(self) -> Exceptions:
        return stored.load(self._records.path("json", self.root), Exceptions) or Exceptions()

    @property
    def _tracked_elsewhere(self) -> set[bytes]:
        return set() if self._rules.is_repository else set(map(from_wire, self._exceptions.tracked))

    def _left_out(self, paths: Collection[bytes]) -> set[bytes]:
        """Those that are ignored or excluded."""
        excluded = ignoring.excluder(self._exclude)
        ignored = self._rules.ignored(paths) - self._tracked_elsewhere
        return ignored | set(filter(excluded, paths)) if excluded else ignored

    def _locate(self, path: bytes) -> tuple[int, bytes]:
        self.at = to_wire(path)
        folder, _, name = path.rpartition(b"/")
        # Most paths lie beside the one before.
        if self._open and self._open[0] == folder and name not in (b"", b".", b".."):
            return self._open[1], name
        self._tree, self._open = self._tree or Tree(self.root, is_folder=True), None
        place = self._tree.locate(self.at)
        self._open = (folder, place[0]) if path else None
        return place

    def _status(self, path: bytes) -> os.stat_result | None:
        """What lies behind a link is not in the tree."""
        try:
            folder, name = self._locate(path)
            return os.lstat(name, dir_fd=folder)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _state(self, path: bytes, found: os.stat_result | None) -> Steps[bytes]:
        """From the index, if the file has not changed since it was read."""
        if found and (known := self._index.state(path, found)):
            return known
        began = time.time_ns()
        state = yield from self._read_state(path, found)
        if found and state not in (ABSENT, FOLDER, SPECIAL):
            self._index.note(path, state, found, began)
        return state

    def _read_state(self, path: bytes, found: os.stat_result | None) -> Steps[bytes]:
        if found is None:
            return ABSENT
        if not (stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)):
            return FOLDER if stat.S_ISDIR(found.st_mode) else SPECIAL
        try:
            folder, name = self._locate(path)
            if stat.S_ISLNK(found.st_mode):
                points_to = os.readlink(name, dir_fd=folder)
                return state_of(found.st_mode, hashlib.sha256(points_to).hexdigest())
            fd = open_entry(folder, name)
        except FileNotFoundError:
            return ABSENT
        try:
            return state_of(found.st_mode, (yield from hash_start(fd, found.st_size)).hexdigest())
        finally:
            os.close(fd)
