"""What a daemon stores about worktrees. A record outlives its session, until it is removed."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import logging
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import AsyncIterator
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from strixcore.errors import StrixError
from strixcore.formats import stored

from .. import tasks

_log = logging.getLogger(__name__)


@dataclasses.dataclass(kw_only=True)
class Record:
    id: str
    branch: str
    uuid: str | None = None
    """None until its agent has started."""
    name: str | None = None
    agent: str | None = None
    created_at: float = dataclasses.field(default_factory=time.time)


@dataclasses.dataclass(kw_only=True)
class Worktree(Record):
    """One on this machine."""

    path: str
    repository: str
    """The git folder that has its branch."""
    base: str
    sent: bool = False
    """Whether that repository holds only what a hub has sent."""
    included: dict[str, str] = dataclasses.field(default_factory=dict)
    """The digest of each file that was copied in."""


@dataclasses.dataclass(kw_only=True)
class RemoteWorktree(Record):
    """What a hub asked a node for. A fetch names its branch from this, never from the node."""

    node_id: str
    repo: str | None = None


R = TypeVar("R", bound=Record)


class Records(Generic[R]):
    """A folder with a file for each record."""

    def __init__(self, folder: Path, shape: type[R]) -> None:
        self._folder, self._shape = folder, shape

    @cached_property
    def by_id(self) -> dict[str, R]:
        found = []
        for path in self._folder.glob("*.json"):
            try:
                found.append(stored.load(path, self._shape))
            except StrixError as error:
                _log.warning("a worktree is not listed: %s", error.message)
        records = sorted(filter(None, found), key=lambda record: record.created_at)
        return {record.id: record for record in records}

    def find(self, key: str) -> R | None:
        """By its id, or its session's uuid."""
        by_uuid = (record for record in self.by_id.values() if record.uuid == key)
        return self.by_id.get(key) or next(by_uuid, None)

    async def save(self, record: R) -> None:
        def write() -> None:
            make_folder(self._folder)
            stored.save(self._folder / f"{record.id}.json", record)

        known = self.by_id
        await tasks.offload(write)
        known[record.id] = record

    def forget(self, record: R) -> None:
        path = self._folder / f"{record.id}.json"
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise stored.cannot_write(path, error) from None
        self.by_id.pop(record.id, None)


class Worktrees:
    """One for each daemon."""

    def __init__(self, home: Path, folder: Path) -> None:
        self.local = Records(folder / "worktrees", Worktree)
        self.remote = Records(folder / "remote-worktrees", RemoteWorktree)
        self.folders = home / "worktrees"
        self.repositories = home / "repositories"
        """Bare ones, for what hubs send."""
        self.sending: dict[tuple[str, str, str], tasks.Task[None]] = {}
        self._scratch = folder / "git-scratch"
        self._locks: weakref.WeakValueDictionary[str, _Lock] = weakref.WeakValueDictionary()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def lock(self, key: str) -> tasks.Lock:
        """Git refuses the second of two changes that meet, where it could have waited."""
        return self._locks.setdefault(key, _Lock())

    @contextlib.asynccontextmanager
    async def scratch_folder(self) -> AsyncIterator[Path]:
        make_folder(self._scratch)
        try:
            folder = tempfile.mkdtemp(dir=self._scratch)
        except OSError as error:
            raise stored.cannot_write(self._scratch, error) from None
        try:
            yield Path(folder)
        finally:
            await tasks.offload(lambda: shutil.rmtree(folder, ignore_errors=True))


class _Lock(tasks.Lock):
    """Without slots, so that it can be held weakly."""


def id_for(key: str) -> str:
    """A start that is repeated has the same key, and so means the same worktree."""
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise stored.cannot_write(folder, error) from None
