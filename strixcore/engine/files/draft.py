"""A file on its way in: hidden beside its final name, until it is whole and takes that name.

A draft's name follows from the final one, so that any later try finds it and goes on from there.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import os
import re
import stat
import sys
from collections.abc import Callable

from strixcore.limits import MIB

_NAME = re.compile(rb"\.strix-[0-9a-f]{24}\.part")
_ZERO_BLOCK = bytes(4096)
_WRITE_OUT_BYTES = 8 * MIB


class DraftBusy(Exception):
    """Another copy is writing the same file."""


def draft_name(name: bytes) -> bytes:
    return b".strix-%s.part" % hashlib.sha256(name).hexdigest()[:24].encode()


def is_draft_name(name: bytes) -> bool:
    return _NAME.fullmatch(name) is not None


def _zero_blocks(data: bytes) -> list[int]:
    return [at for at in range(0, len(data), len(_ZERO_BLOCK)) if data.startswith(_ZERO_BLOCK, at)]


def place_new(
    folder: int, name: bytes, content: bytes, mode: int, time_for: Callable[[int], int]
) -> os.stat_result | None:
    """Make a small file whole with no name, and then name it: half the work of a draft.

    `time_for` makes its time from the file system's. None if the name is taken, or at any other
    fault: nothing is left then, and a draft will do or will say what is wrong.
    """
    if sys.platform != "linux":
        return None
    try:
        fd = os.open(b".", os.O_TMPFILE | os.O_WRONLY, mode, dir_fd=folder)
    except OSError:
        return None
    try:
        if os.write(fd, content) < len(content):
            return None
        written = os.fstat(fd)
        mtime_ns = time_for(written.st_mtime_ns)
        os.utime(fd, ns=(mtime_ns, mtime_ns))
        if stat.S_IMODE(written.st_mode) != mode:
            os.fchmod(fd, mode)
        os.link(b"/proc/self/fd/%d" % fd, name, dst_dir_fd=folder)
        return os.fstat(fd)
    except OSError:
        return None
    finally:
        os.close(fd)


class Draft:
    """Locked for as long as it is open. `folder` must stay open as long."""

    def __init__(self, folder: int, name: bytes) -> None:
        self._folder, self._final, self._name = folder, name, draft_name(name)
        self.fd = os.open(self._name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600, dir_fd=folder)
        try:
            self.size = self._claim().st_size
        except BaseException:
            os.close(self.fd)
            raise

    def cut_to(self, size: int) -> None:
        if self.size:
            os.ftruncate(self.fd, size)
        self.size = size

    def append(self, data: bytes) -> None:
        rest, stretch = memoryview(data), self.size // _WRITE_OUT_BYTES
        while rest:
            written = os.pwrite(self.fd, rest, self.size)
            self.size += written
            rest = rest[written:]
        if sys.platform == "linux" and self.size // _WRITE_OUT_BYTES > stretch:
            # This sets the disk to work while more arrives, so that the flush has little left.
            start = stretch * _WRITE_OUT_BYTES
            os.posix_fadvise(self.fd, start, _WRITE_OUT_BYTES, os.POSIX_FADV_DONTNEED)

    def append_hole(self, size: int) -> None:
        self.size += size
        os.ftruncate(self.fd, self.size)

    def append_sparsely(self, data: bytes) -> None:
        """Make holes of its blocks of zeros."""
        start = 0
        for zeros in _zero_blocks(data):
            self.append(data[start:zeros])
            self.size += len(_ZERO_BLOCK)
            start = zeros + len(_ZERO_BLOCK)
        self.append(data[start:])
        if start:
            os.ftruncate(self.fd, self.size)

    def set_time(self, mtime_ns: int | None) -> int:
        """None is now, by the file system's clock. Gives the time that the file then has."""
        if mtime_ns is None:
            os.utime(self.fd)
        else:
            os.utime(self.fd, ns=(mtime_ns, mtime_ns))
        return os.fstat(self.fd).st_mtime_ns

    def publish(self, mode: int, *, replaces: bool) -> None:
        # A power cut must not trade an old file for an empty one. New ones are flushed later.
        if replaces:
            os.fsync(self.fd)
        # A draft stays writable, or a kill just here would leave one that no later try can open.
        os.fchmod(self.fd, mode | 0o600)
        os.rename(self._name, self._final, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        if mode != mode | 0o600:
            os.fchmod(self.fd, mode)

    def close(self, *, discard: bool = False) -> None:
        if discard:
            with contextlib.suppress(OSError):
                os.unlink(self._name, dir_fd=self._folder)
        os.close(self.fd)

    def _claim(self) -> os.stat_result:
        try:
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            named = os.lstat(self._name, dir_fd=self._folder)
        except (BlockingIOError, FileNotFoundError):
            raise DraftBusy from None
        # Whoever had the lock may have published this very file meanwhile.
        if not os.path.samestat(named, os.fstat(self.fd)):
            raise DraftBusy
        # In a folder that others can write to, someone may have put it there to read or alter it.
        # The folder's owner passes too: some mounts give every file to one user.
        foreign = os.geteuid() != named.st_uid != os.fstat(self._folder).st_uid
        if foreign or named.st_nlink != 1 or not stat.S_ISREG(named.st_mode):
            raise PermissionError(errno.EPERM, f"{self._name.decode()} beside it is not ours")
        return named
