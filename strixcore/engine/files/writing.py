"""Writing one file, whole or not at all, and editing one.

The draft's lock is held from the look at the old file until the new one has its name. So two edits
of one file both take effect, whichever links they came through.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Callable

from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import FILE_EDIT_BYTES, FILE_STALL_SECONDS
from strixcore.results.files import Edited, Written

from . import editing
from .disk import Steps
from .draft import Draft, DraftBusy
from .flushing import flush
from .reading import check_regular, open_regular
from .tree import Tree, hash_start, stamp, status

_BUSY_PAUSE_SECONDS = 0.005


def write(
    path: str, data: bytes, *, overwrite: bool, if_sha256: str | None, umask: int
) -> Steps[Written]:
    def content(there: os.stat_result | None) -> Steps[bytes]:
        if if_sha256:
            if (now := (yield from _sha256(path)) if there else None) != if_sha256.lower():
                fault = "has changed" if now else "does not exist"
                raise BadRequest(
                    "sha256_mismatch", f"{path} {fault}, so ifSha256 fails; read it again"
                )
        elif there and not overwrite:
            raise BadRequest("exists", f"{path} exists; pass overwrite (--force) to replace it")
        return data

    if path.endswith("/"):
        raise BadRequest("is_a_folder", f"{path} names a folder; add the file's name")
    if not if_sha256:
        _make_parents(path, umask)
    yield from _replace(path, content, 0o666 & ~umask)
    return Written(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())


def edit(path: str, old: bytes, new: bytes, *, every: bool) -> Steps[Edited]:
    count = 0

    def content(there: os.stat_result | None) -> Steps[bytes]:
        nonlocal count
        editing.check_size(path, there.st_size if there else 0)
        with open(open_regular(path), "rb") as file:
            data = file.read(FILE_EDIT_BYTES + 1)
        editing.check_size(path, len(data))
        data, count = yield from editing.replace(path, data, old, new, every)
        return data

    os.stat(path)
    data = yield from _replace(path, content, 0o600)
    return Edited(replaced=count, sha256=hashlib.sha256(data).hexdigest())


def _replace(
    path: str, content: Callable[[os.stat_result | None], Steps[bytes]], new_mode: int
) -> Steps[bytes]:
    with contextlib.suppress(FileNotFoundError):
        check_regular(path, os.stat(path))
        # A rename asks only the folder, but whoever made the file read-only meant it.
        if not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
    real = os.path.realpath(path)
    with contextlib.closing(Tree(real, is_folder=False)) as tree:
        folder, name = tree.locate("")
        draft, published = (yield from _draft(path, folder, name)), False
        try:
            there = status(folder, name)
            data = yield from content(there)
            draft.cut_to(0)
            draft.append(data)
            if there:
                _inherit(draft.fd, real, there)
            os.fsync(draft.fd)
            yield
            if stamp(status(folder, name)) != stamp(there):
                raise Unavailable("file_changed", f"{path} was changed just now; read it again")
            draft.publish(stat.S_IMODE(there.st_mode) if there else new_mode, replaces=False)
            published = True
        finally:
            draft.close(discard=not published)
    yield from flush(os.fsencode(os.path.dirname(real)), [name])
    return data


def _draft(path: str, folder: int, name: bytes) -> Steps[Draft]:
    until = time.monotonic() + FILE_STALL_SECONDS
    while time.monotonic() < until:
        with contextlib.suppress(DraftBusy):
            return Draft(folder, name)
        time.sleep(_BUSY_PAUSE_SECONDS)
        yield
    raise Unavailable("target_busy", f"a copy is writing {path}; let it finish")


def _inherit(fd: int, path: str, old: os.stat_result) -> None:
    """The old file's group, owner and attributes, as far as this user may set them."""
    for owner in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError):
            os.fchown(fd, *owner)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            for name in os.listxattr(path):
                with contextlib.suppress(OSError):
                    os.setxattr(fd, name, os.getxattr(path, name))


def _make_parents(path: str, umask: int) -> None:
    missing, folder = [], os.path.realpath(path)
    while not os.path.lexists(folder := os.path.dirname(folder)):
        missing.append(folder)
    for folder in reversed(missing):
        with contextlib.suppress(FileExistsError):
            os.mkdir(folder, 0o700)
            os.chmod(folder, os.stat(folder).st_mode & stat.S_ISGID | 0o777 & ~umask)


def _sha256(path: str) -> Steps[str]:
    fd = open_regular(path)
    try:
        return (yield from hash_start(fd, sys.maxsize)).hexdigest()
    finally:
        os.close(fd)
