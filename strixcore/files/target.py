"""The only way in which a copy's paths reach the disk. It keeps them inside the target.

The source may be hostile. So each name is checked, and each folder is opened from the one above
it without following a link, whether that link came with the copy or was there before.
"""

from __future__ import annotations

import os

from ..wire.frames import FrameError
from .messages import from_wire

_LONGEST_PATH = 4096
# With O_PATH, a folder that may be written to but not listed will do.
_FOLDER = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)


class Target:
    """Keeps the folder that was last used open."""

    def __init__(self, root: str, *, tree: bool) -> None:
        # A link that the user named leads to their folder, but is never written through to a file.
        followed = tree and os.path.isdir(root)
        path = os.path.realpath(root) if followed else root.rstrip("/")
        self._parent, name = os.path.split(os.fsencode(path))
        self._name, self._tree = name or b".", tree
        self._open: tuple[list[bytes], int] | None = None

    def make_parents(self) -> None:
        os.makedirs(self._parent, exist_ok=True)

    def locate(self, path: str) -> tuple[int, bytes]:
        """A descriptor of the entry's folder, good until the next call, and its name in there."""
        *folders, name = self._name, *self._names(path)
        if self._open is None or self._open[0] != folders:
            self.close()
            self._open = folders, self._descend(folders)
        return self._open[1], name

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def _names(self, path: str) -> list[bytes]:
        if not path:
            return []
        names = from_wire(path).split(b"/")
        outside = not self._tree or not {b"", b".", b".."}.isdisjoint(names)
        if outside or "\0" in path or len(path) > _LONGEST_PATH:
            raise FrameError(f"{path[:80]!r} is not a path inside the target")
        return names

    def _descend(self, folders: list[bytes]) -> int:
        fd = os.open(self._parent, _FOLDER)
        for name in folders:
            above = fd
            try:
                fd = os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=above)
            finally:
                os.close(above)
        return fd
