"""Getting files onto the disk before a baseline says that they are there.

A power cut empties a file that was only in memory, or undoes its rename. Beside a baseline that
has the new state, that looks like an edit, and a sync back would carry it over the good file.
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

from ..disk import Steps
from .messages import and_above, split

# Each fsync waits for the disk, while a syncfs also writes out what other programs have left.
_MOST_FSYNCS = 64
_OUT_OF_REACH = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES)
_CANNOT_FLUSH = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def flush(root: bytes, paths: Collection[bytes]) -> Steps[None]:
    """Make these paths outlast a power cut as they are now, there or gone."""
    if not paths:
        return
    folders = {b"", *(up for each in {split(path)[0] for path in paths} for up in and_above(each))}
    few = len(paths) + len(folders) <= _MOST_FSYNCS
    devices: set[int] = set()

    def flush_its_device(fd: int) -> None:
        if (device := os.fstat(fd).st_dev) not in devices:
            devices.add(device)
            _syncfs(fd)

    for path in [*paths, *folders] if few else folders:
        _with_open(os.path.join(root, path), os.fsync if few else flush_its_device)
        yield


@functools.cache
def boot_id() -> str:
    """While it stays the same, nothing that was only in memory has been lost."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.urandom(8).hex()


def _with_open(path: bytes, act: Callable[[int], None]) -> None:
    """A link is flushed with its folder."""
    try:
        if stat.S_IFMT(os.lstat(path).st_mode) in (stat.S_IFREG, stat.S_IFDIR):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                act(fd)
            finally:
                os.close(fd)
    except OSError as error:
        if error.errno not in (*_OUT_OF_REACH, *_CANNOT_FLUSH):
            raise


def _syncfs(fd: int) -> None:
    if sys.platform != "linux":
        os.sync()
    elif ctypes.CDLL(None, use_errno=True).syncfs(fd):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
