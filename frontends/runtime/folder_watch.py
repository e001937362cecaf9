"""Hearing from the kernel that a folder has moved or lost an entry: inotify, or kqueue on a Mac.

The folder's own removal is no use as a sign. Linux tells of that only once no file in it is open.
"""

from __future__ import annotations

import ctypes
import os
import select
import sys

from strixcore.engine.tasks.scheduler import Callback

from . import loop

_IN_DELETE, _IN_MOVE_SELF = 0x200, 0x800


def watch_folder(folder: str, changed: Callback) -> None:
    """Call back for as long as the loop runs. Other changes may cause a call too."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None, use_errno=True)
        fd = libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        events = _IN_DELETE | _IN_MOVE_SELF
        if fd < 0 or libc.inotify_add_watch(fd, os.fsencode(folder), events) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)

        def take_events() -> None:
            os.read(fd, 65_536)
            changed()

    else:
        queue = select.kqueue()
        fd = queue.fileno()
        event = select.kevent(
            os.open(folder, os.O_RDONLY),
            select.KQ_FILTER_VNODE,
            select.KQ_EV_ADD | select.KQ_EV_CLEAR,
            select.KQ_NOTE_WRITE | select.KQ_NOTE_RENAME,
        )
        queue.control([event], 0)

        def take_events() -> None:
            queue.control(None, 1, 0)
            changed()

    loop.current().on_readable(fd, take_events)
