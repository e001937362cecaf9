"""Getting files onto the disk before anyone is told that they are there.

A power cut empties a file that was only in memory, or undoes its rename. After a copy, its source
may have been deleted by then. Beside a sync's baseline it looks like an edit, and a sync back would
carry it over the good file.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import os
import stat
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from .disk import Steps

# Each fsync waits for the disk, while a syncfs also writes out what other programs have left.
MOST_FSYNCS = 64
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_OUT_OF_REACH = (errno.EACCES, errno.ENAMETOOLONG)
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def flush(root: bytes, paths: Collection[bytes], *, and_others: bool = False) -> Steps[None]:
    """Make these paths outlast a power cut as they are now, there or gone.

    With `and_others`, so does all that lies beside them.
    """
    folders: set[bytes] = set()
    for path in paths:
        while (path := path.rpartition(b"/")[0]) not in folders:
            folders.add(path)
    few = not and_others and len(paths) + len(folders) <= MOST_FSYNCS
    devices: set[int] = set()

    def flush_its_device(fd: int) -> None:
        if (device := os.fstat(fd).st_dev) not in devices:
            devices.add(device)
            _syncfs(fd)

    reached_all = True
    for path in {*paths, *folders} if few else folders:
        reached_all &= _with_open(os.path.join(root, path), os.fsync if few else flush_its_device)
        yield
    if not reached_all:
        os.sync()


@functools.cache
def boot_id() -> str:
    """While it stays the same, nothing that was only in memory has been lost."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.urandom(8).hex()


def _with_open(path: bytes, act: Callable[[int], None]) -> bool:
    """False if it is there and cannot be opened. A link is flushed with its folder."""
    try:
        if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                act(fd)
            finally:
                os.close(fd)
    except OSError as error:
        if error.errno not in (*_GONE, *_OUT_OF_REACH, *_CANNOT_FLUSH):
            raise
        return error.errno not in _OUT_OF_REACH
    return True


def _syncfs(fd: int) -> None:
    if sys.platform != "linux":
        os.sync()
    elif ctypes.CDLL(None, use_errno=True).syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
