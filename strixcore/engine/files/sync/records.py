"""What syncs keep in a daemon's `syncs` folder.

The hub has a baseline for each pair of folders. An end has an index and exceptions for each of its
folders, and a journal for each pair. All but the exceptions are a line of JSON and then fields,
each ended by a NUL: a large tree is read in a few milliseconds.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from strixcore.errors import StrixError, Unavailable
from strixcore.formats import jsontext, stored
from strixcore.formats.shapes import from_json, to_json
from strixcore.limits import SYNC_FILES, SYNC_LIST_BYTES, SYNC_RECORDS

from ..flushing import boot_id
from ..messages import from_wire
from ..tree import stamp
from .messages import check, listing, rows, split, states_in, too_many

# A file system's clock ticks every 10 ms at worst, unless it keeps only whole seconds.
_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9
_UNTRUSTED = b"-"


class Records:
    """The folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, kind: str, *key: str) -> Path:
        name = hashlib.sha256(from_wire("\0".join(key))).hexdigest()[:32]
        return self.folder / f"{name}.{kind}"

    def make_room(self, path: Path) -> None:
        """Call it before a record is written. A sync that lacks one is slower or more careful."""
        if not path.exists():
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with contextlib.suppress(OSError):
                alike = sorted(self.folder.glob(f"*{path.suffix}"), key=os.path.getmtime)
                for old in alike[: 1 - SYNC_RECORDS]:
                    old.unlink()


@dataclass(frozen=True)
class _Head:
    version: int = 1
    revision: str = ""
    inodes: list[str] = field(default_factory=list)
    size: int | None = None


def _encode(fields: Iterable[bytes], revision: str = "", inodes: Iterable[str] = ()) -> bytes:
    body = b"\0".join([*fields, b""])
    return b"%s\n%s" % (jsontext.dump(to_json(_Head(1, revision, [*inodes], len(body)))), body)


def _load(path: Path) -> tuple[_Head, list[bytes]]:
    try:
        line, _, body = path.read_bytes().partition(b"\n")
        head = from_json(_Head, jsontext.parse(line))
        if head.version != 1:
            raise Unavailable("unknown_format", f"{path} is from a later Strix; upgrade Strix")
        if head.size != len(body):
            raise ValueError("it is not whole")
    except FileNotFoundError:
        return _Head(), []
    except (OSError, ValueError) as error:
        raise Unavailable(
            "damaged_file",
            f"{path} cannot be read ({error}); move it away, and files that differ are conflicts",
        ) from None
    return head, body.split(b"\0")[:-1]


class Baseline:
    """The state in which each path was last the same at both ends."""

    def __init__(self, records: Records, path: Path) -> None:
        self._records, self._path = records, path
        head, fields = _load(path)
        self.revision, self.inodes = head.revision, head.inodes
        self.listings = dict(zip(fields[::2], fields[1::2], strict=False))

    def update(self, states: Iterable[tuple[bytes, ...]]) -> None:
        folders: dict[bytes, dict[bytes, bytes]] = defaultdict(dict)
        for path, state in states:
            check(path, state)
            folder, name = split(path)
            folders[folder][name] = state
        for folder, changed in folders.items():
            merged = states_in(self.listings.pop(folder, b"")) | changed
            if present := {name: state for name, state in merged.items() if state}:
                self.listings[folder] = listing(present)

    def save(self) -> None:
        self.revision = os.urandom(8).hex()
        fields = itertools.chain.from_iterable(self.listings.items())
        data = _encode(fields, self.revision, self.inodes)
        # It also holds the files that have been ignored or excluded since.
        if len(data) > 2 * SYNC_LIST_BYTES or len(self.listings) > 2 * SYNC_FILES:
            raise too_many()
        self._records.make_room(self._path)
        stored.write_file(self._path, data)


def _is_settled(found: os.stat_result, now_ns: int) -> bool:
    """Whether any later change is sure to give the file another stamp."""
    tick = _TICK_NS if found.st_ctime_ns % 10**9 else _COARSE_TICK_NS
    return found.st_ctime_ns + tick < now_ns


class Index:
    """The states of one root's files, each with the stamp that the file then had."""

    def __init__(self, records: Records, root: str) -> None:
        self._records, self._path = records, records.path("index", root)
        fields: list[bytes] = []
        # It only saves reading, so it is not synced to disk, and a damaged one is made again.
        with contextlib.suppress(StrixError):
            fields = _load(self._path)[1]
        self._stored = {folder: (stamps, listed) for folder, stamps, listed in rows(fields, 3)}
        self._opened: dict[bytes, dict[bytes, tuple[bytes, bytes]]] = {}
        self._dirty = False

    def folders(self) -> Iterator[tuple[bytes, list[bytes]]]:
        """Each with the names of its files, in order."""
        for folder, (_, listed) in self._stored.items():
            yield folder, listed.split(b"/")[::2]

    def unchanged(self, folder: bytes, stamps: tuple[int, ...]) -> bytes | None:
        """The folder's listing, if its files have these stamps."""
        known, listed = self._stored[folder]
        return listed if known == b"%d " * len(stamps) % stamps else None

    def knows(self, path: bytes) -> bool:
        folder, name = split(path)
        return name in self._entries(folder)

    def state(self, path: bytes, found: os.stat_result) -> bytes | None:
        folder, name = split(path)
        known, state = self._entries(folder).get(name, (b"", b""))
        return state if known == b"%d" % (stamp(found) or 0) else None

    def note(self, path: bytes, state: bytes, found: os.stat_result | None, now_ns: int) -> None:
        folder, name = split(path)
        known = b"%d" % (stamp(found) or 0) if found and _is_settled(found, now_ns) else _UNTRUSTED
        self._entries(folder)[name] = known, state

    def keep_only(self, listings: Mapping[bytes, bytes]) -> None:
        for folder in self._stored.keys() - listings.keys():
            del self._stored[folder]
            self._dirty = True
        for folder, entries in self._opened.items():
            for name in entries.keys() - states_in(listings.get(folder, b"")).keys():
                del entries[name]

    def open(self, folder: bytes) -> None:
        self._entries(folder)

    def save(self) -> None:
        for folder, entries in self._opened.items():
            stamps = b"".join(b"%s " % known for _, (known, _) in sorted(entries.items()))
            record = stamps, listing({name: state for name, (_, state) in entries.items()})
            if record != self._stored.get(folder, (b"", b"")):
                self._stored[folder], self._dirty = record, True
        if self._dirty:
            fields = (part for folder, rest in self._stored.items() for part in (folder, *rest))
            with contextlib.suppress(StrixError, OSError):
                self._records.make_room(self._path)
                stored.write_file(self._path, _encode(fields), sync=False)

    def _entries(self, folder: bytes) -> dict[bytes, tuple[bytes, bytes]]:
        if (entries := self._opened.get(folder)) is None:
            stamps, listed = self._stored.get(folder, (b"", b""))
            both = zip(stamps.split(), states_in(listed).items(), strict=False)
            entries = self._opened[folder] = {name: (known, state) for known, (name, state) in both}
        return entries


@dataclass(frozen=True)
class Exceptions:
    """Where a root's ignore rules, as a sync left them, do not have the last word."""

    tracked: list[str] = field(default_factory=list)
    """The source's git tracks these, though a rule names them."""
    private: list[str] = field(default_factory=list)
    """These were ignored here until a sync changed the rules. That must not get them sent."""


class Journal:
    """What a target has done since a revision of the baseline, in case the hub never hears.

    It is written before the files are flushed, so it is believed only until the machine restarts.
    """

    def __init__(self, records: Records, pair: str, root: str) -> None:
        self._records, self._path = records, records.path("journal", pair, root)
        self._fd: int | None = None

    def read(self, revision: str) -> list[bytes]:
        if not self._path.exists():
            return []
        with contextlib.closing(self), open(self._lock(), "rb", closefd=False) as file:
            if file.readline() != self._head(revision):
                return []
            return file.read().split(b"\0")[:-1]

    def begin(self, revision: str) -> None:
        self._records.make_room(self._path)
        os.ftruncate(fd := self._lock(), 0)
        os.write(fd, self._head(revision))

    def note(self, path: bytes, state: bytes) -> None:
        assert self._fd is not None
        os.write(self._fd, b"%s\0%s\0" % (path, state))

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def _head(self, revision: str) -> bytes:
        return jsontext.dump({"version": 1, "revision": revision, "boot": boot_id()}) + b"\n"

    def _lock(self) -> int:
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise busy() from None
        return self._fd


def busy() -> Unavailable:
    return Unavailable("target_busy", "another sync of these two folders is running")
