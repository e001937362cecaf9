"""The only way in which a copy's paths reach the disk. It keeps them inside the tree.

The other end may be hostile. So each name is checked, and each folder is opened from the one above
it without following a link, whether that link came with the copy or was there before.
"""

from __future__ import annotations

import contextlib
import hashlib
import operator
import os

from strixcore.formats.frames import FrameError

from .disk import Steps
from .messages import CHUNK_BYTES, LONGEST_PATH, from_wire

# With O_PATH, a folder that may be written to but not listed will do.
_FOLDER = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)
# Programs can put a file's mtime back, but not its ctime.
STAMPED = operator.attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")


class Tree:
    """Holds one folder open, and steps from there to the next, so a walk's cost is its length."""

    def __init__(self, root: str, *, is_folder: bool) -> None:
        # A link that the user named leads to their folder, but is never written through to a file.
        followed = is_folder and os.path.isdir(root)
        path = os.path.realpath(root) if followed else root.rstrip("/")
        self._parent, name = os.path.split(os.fsencode(path))
        self._name, self._is_folder = name or b".", is_folder
        self._fd: int | None = None
        self._at = b""
        """The open folder, from the root's parent, with a slash after each name."""
        self._above: list[os.stat_result] = []
        """The folders that led there."""

    def make_parents(self) -> None:
        os.makedirs(self._parent, exist_ok=True)

    def locate(self, path: str) -> tuple[int, bytes]:
        """A descriptor of the entry's folder, good until the next call, and its name in there."""
        whole = self._name + b"/" + self._checked(path) if path else self._name
        while not whole.startswith(self._at):
            self._go_up()
        if self._fd is None:
            self._fd = os.open(self._parent, _FOLDER)
        *folders, name = whole[len(self._at) :].split(b"/")
        for folder in folders:
            here = os.fstat(self._fd)
            self._fd = _step(self._fd, folder)
            self._above.append(here)
            self._at += folder + b"/"
        return self._fd, name

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
        self._fd, self._at, self._above = None, b"", []

    def _checked(self, path: str) -> bytes:
        encoded = from_wire(path)
        outside = not self._is_folder or not {b"", b".", b".."}.isdisjoint(encoded.split(b"/"))
        if outside or "\0" in path or len(path) > LONGEST_PATH:
            raise FrameError(f"{path[:80]!r} is not a path inside the target")
        return encoded

    def _go_up(self) -> None:
        """If the open folder has been moved or locked meanwhile, start again from the top."""
        assert self._fd is not None
        with contextlib.suppress(OSError):
            self._fd = _step(self._fd, b"..")
            if os.path.samestat(os.fstat(self._fd), self._above.pop()):
                self._at = self._at[: self._at.rfind(b"/", 0, -1) + 1]
                return
        self.close()


def _step(folder: int, name: bytes) -> int:
    """Trade one descriptor for the next. On a failure the first stays open."""
    fd = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
    os.close(folder)
    return fd


def status(folder: int, name: bytes) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def stamp(found: os.stat_result | None) -> int | None:
    """A number that changes with the file, unless that happens within one tick of the clock."""
    return None if found is None else hash(STAMPED(found))


def hash_start(fd: int, count: int) -> Steps[hashlib._Hash]:
    """The SHA-256 of a file's first `count` bytes, or of all that it has."""
    digest, at = hashlib.sha256(), 0
    while at < count and (chunk := os.pread(fd, min(CHUNK_BYTES, count - at), at)):
        digest.update(chunk)
        at += len(chunk)
        yield
    return digest


def open_entry(folder: int, name: bytes) -> int:
    """For reading. It may have become a pipe or a link since it was looked at."""
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def set_mode(folder: int, name: bytes, mode: int) -> None:
    # chmod by name would follow a link that had just been put there.
    fd = open_entry(folder, name)
    try:
        os.fchmod(fd, mode)
    finally:
        os.close(fd)


def set_time(folder: int, name: bytes, mtime_ns: int | None) -> None:
    if mtime_ns is not None:
        os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=folder, follow_symlinks=False)
