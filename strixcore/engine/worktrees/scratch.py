"""Looking at a working tree through a copy of its index, so that the repository stays as it is."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from strixcore.formats import stored

from .. import tasks
from .git import Git, Repository

_SETTINGS = {
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "index.sparse": "false",
}
_FILTER_OFF = {"clean": "", "smudge": "", "process": "", "required": "false"}
# Entries that are marked "assume unchanged" or "skip worktree", in `ls-files -v --stage`.
_MARKED = re.compile(r"(?<![^\0])[a-zS] ([^\t]*\t([^\0]*))")
_DEBUG_ENTRY = re.compile(
    r"([^\0]*)\0  ctime: .*\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)\s.*\n"
)


class Scratch:
    """Its git has an index and an object store in `folder`, and can read the repository's."""

    def __init__(self, repository: Repository, folder: Path, *more_objects: str) -> None:
        self.objects = folder / "objects"
        self._repository, self._index = repository, folder / "index"
        git = repository.git.writing_to(str(self.objects), repository.objects, *more_objects)
        self.git: Git = git.offline().having(_SETTINGS, GIT_INDEX_FILE=str(self._index))

    async def open(self, *, filters: bool = False) -> None:
        await tasks.offload(self._copy_index)
        untouched = [] if filters else await self._turn_filters_off()
        listing = await self.git.text("ls-files", "-z", "-v", "--stage")
        # Such a mark hides an edit from git. A sparse checkout's absent files keep theirs.
        marked = await tasks.offload(
            lambda: [entry for entry, path in _MARKED.findall(listing) if self.stamp(path)]
        )
        await self.update(["--index-info"], marked)
        await self.pass_over(untouched)

    async def untracked(self, *paths: str) -> list[str]:
        """One that ends in `/` is a repository of its own."""
        return await self.git.entries("ls-files", "--others", "--exclude-standard", "--", *paths)

    async def track(self, paths: Iterable[str]) -> None:
        """With no content, so that git reads the files themselves and stores nothing."""
        empty = self.empty("blob")
        await self.update(["--index-info"], [f"100644 {empty} 0\t{path}" for path in paths])

    async def pass_over(self, tracked: Collection[str]) -> None:
        await self.update(["--assume-unchanged", "--stdin"], tracked)

    async def update(self, options: Sequence[str], entries: Collection[str]) -> None:
        if entries:
            await self.git.text("update-index", "-z", *options, stdin="\0".join([*entries, ""]))

    def empty(self, kind: str) -> str:
        """The id of the empty blob or tree."""
        return hashlib.new(self._repository.hash_name, f"{kind} 0\0".encode()).hexdigest()

    def stamp(self, path: str) -> list[int] | None:
        """A file's size and time, or None if it is not there. It blocks on the disk."""
        try:
            found = os.lstat(os.path.join(self.git.folder, path))
        except OSError:
            return None
        return [found.st_size, *divmod(found.st_mtime_ns, 10**9)]

    def _copy_index(self) -> None:
        try:
            self.objects.mkdir()
            # With its time, by which git knows the files that changed in the same second.
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(os.path.join(self._repository.own, "index"), self._index)
        except OSError as error:
            raise stored.cannot_write(self._index, error) from None

    async def _turn_filters_off(self) -> list[str]:
        """Gives the filtered files that are as the index saw them. Unfiltered, they'd differ."""
        keys = await self.git.maybe("config", "-z", "--name-only", "--get-regexp", r"^filter\..*\.")
        filters = {key.rpartition(".")[0] for key in (keys or "").split("\0") if key}
        if not filters:
            return []
        off = {f"{name}.{key}": value for name in filters for key, value in _FILTER_OFF.items()}
        self.git = self.git.having(off)
        with_one = ("--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:-filter)")
        listing = await self.git.text("ls-files", "-z", "--debug", *with_one)
        return await tasks.offload(
            lambda: [
                path
                for path, seconds, nanoseconds, size in _DEBUG_ENTRY.findall(listing)
                if self.stamp(path) == [int(size), int(seconds), int(nanoseconds)]
            ]
        )
