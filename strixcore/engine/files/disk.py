"""Work on users' files, which may hang for ever, as on a mount whose server has gone.

It runs on threads of its own, so that the daemon's other work never waits for it. A thread that
hangs cannot be taken back, so one path or folder gets only a few of them.
"""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator
from typing import TypeVar, cast

from strixcore.errors import BadRequest, Forbidden, NotFound, StrixError, Unavailable
from strixcore.limits import (
    FILE_STALL_SECONDS,
    FILE_THREADS,
    FILE_THREADS_A_FOLDER,
    FILE_THREADS_A_PATH,
)

from .. import tasks

T = TypeVar("T")
Steps = Generator[None, None, T]
"""Blocking work that yields wherever it may be stopped."""

_in_use: Counter[tuple[str, str]] = Counter()
_freed = tasks.Signal()


async def on_disk(path: str, work: Callable[[], T]) -> T:
    """Run `work` on a thread, once `path` may have one more."""
    shares = {
        ("path", path): FILE_THREADS_A_PATH,
        ("folder", os.path.dirname(path)): FILE_THREADS_A_FOLDER,
        ("all", ""): FILE_THREADS,
    }
    while any(_in_use[share] >= most for share, most in shares.items()):
        await tasks.wait(_freed)

    def give_back() -> None:
        global _in_use
        _in_use -= Counter(shares.keys())
        _freed.fire()

    _in_use.update(shares.keys())
    thread = tasks.Task(tasks.offload(work, may_hang=True), watched=True)
    thread.done.listen(give_back)
    return await thread


async def run_steps(path: str, steps: Steps[T]) -> T:
    """Give up on a step that hangs. No step begins after that, or after the caller has left."""
    left, last_step = threading.Event(), time.monotonic()

    def work() -> T | None:
        nonlocal last_step
        with contextlib.closing(steps):
            try:
                while not left.is_set():
                    last_step = time.monotonic()
                    next(steps)
            except StopIteration as end:
                return cast(T, end.value)
            except OSError as error:
                raise explained(error, path) from None
        return None

    running = tasks.Task(on_disk(path, work), watched=True)
    try:
        while (patience := last_step + FILE_STALL_SECONDS - time.monotonic()) > 0:
            if await tasks.wait(running.done, deadline=tasks.now() + patience):
                return cast(T, running.result())
        raise Unavailable(
            "file_stalled",
            f"{path}: no answer for {FILE_STALL_SECONDS} s, as from a mount that hangs; "
            "mend that, and look at the file before you try again",
        )
    finally:
        left.set()
        running.abandon()


def check_path(path: str, *, from_afar: bool) -> None:
    """Only for another machine is it clear where a relative path starts."""
    if not path or "\0" in path:
        raise BadRequest("bad_path", "a path cannot be empty or hold a NUL")
    if not (from_afar or path.startswith(("/", "~"))):
        raise BadRequest(
            "bad_path",
            f"{path[:200]!r} is relative, and the hub does not know your folder; "
            "give an absolute path",
        )


def absolute(path: str) -> str:
    """A relative path starts at the home folder, as with scp."""
    return os.path.join(os.path.expanduser("~"), os.path.expanduser(path))


def explained(error: OSError, where: str) -> StrixError:
    cause = f"{where}: {error.strerror}"
    if error.errno == errno.ENOENT:
        return NotFound("file_not_found", f"{cause}; check the path")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Forbidden("permission_denied", f"{cause}; check the owner and mode there")
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return Unavailable("disk_full", f"{cause}; make room there and try again")
    if error.errno in (errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP, errno.EEXIST):
        return BadRequest("bad_path", f"{cause}; check the path")
    return Unavailable("file_error", f"{cause}; mend that and try again")
