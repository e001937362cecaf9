"""What a sync's ends and the hub say to each other.

1. Each end says `Hello`. The hub takes the pair's baseline, and asks each to `Recall` what an
   interrupted sync did there.
2. The hub gives the source a digest of each folder in the baseline, and gets the listings that
   differ. It asks which of the paths that they lack are really gone.
3. The hub gives the target the `Changes`. The target judges each, and names the files it wants.
4. The source sends those, through the hub. The target's last `Report` has each path's verdict.

A packet is a list of fields, in data frames, and then a message. Paths are bytes, from the root.
A path's *state* is a letter for its kind and the SHA-256 of its content, or empty if it is absent.
"""

from __future__ import annotations

import hashlib
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from strixcore.errors import BadRequest
from strixcore.formats import frames
from strixcore.formats.shapes import to_json
from strixcore.limits import MIB, SYNC_FILES, SYNC_LIST_BYTES

from ..draft import is_draft_name
from ..messages import CHUNK_BYTES, LONGEST_PATH, to_wire

ABSENT, FOLDER, SPECIAL = b"", b"folder", b"special"
CHANGED, AGREED, CONFLICT, IGNORED = b"changed", b"agreed", b"conflict", b"ignored"

_NO_NAMES = frozenset([b"", b".", b".."])
_STATE = re.compile(rb"([fxl][0-9a-f]{64})?")
# HFS+ skips these characters in a name, and NTFS its last dots and spaces.
_SKIPPED = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x2070), 0xFEFF])
_GIT = re.compile(r"(\.git|git~1)[. ]*(:.*)?", re.IGNORECASE | re.DOTALL)
_MAY_BE_RESERVED = re.compile(rb"\.git|git~|\.strix-|[\xe2\xef]")


@dataclass(frozen=True)
class Hello:
    root: str
    """With its links resolved."""


@dataclass(frozen=True)
class Recall:
    pair: str
    revision: str


@dataclass(frozen=True)
class Recalled:
    """Fields: a path and its state, for what this end has done since that revision."""

    inode: str
    empty: bool


@dataclass(frozen=True)
class Question:
    """For the source.

    differing  a folder and its digest      -> a folder and its listing
    gone       a path                       -> a path
    tracked                                 -> a path that git tracks though a rule names it
    files      a path, a draft's hash, size -> a folder and its mode; then the files follow
    """

    about: Literal["differing", "gone", "tracked", "files"]


@dataclass(frozen=True)
class Answer:
    files: int = 0
    bytes: int = 0
    left_out: list[str] | None = None
    withheld: list[str] | None = None


@dataclass(frozen=True)
class Changes:
    """Fields: a path, its state in the baseline, and at the source. Then come the tracked paths."""

    revision: str
    force: bool
    dry_run: bool
    tracked: int


@dataclass(frozen=True)
class LargeFile:
    """Its content follows as in a copy. A smaller file is one data frame."""

    path: str
    mode: int
    mtime_ns: int


@dataclass(frozen=True)
class Report:
    """The first has the fields of the question `files`; the last a path, a verdict and a state."""

    files: int = 0
    bytes: int = 0
    sent: int = 0
    total_bytes: int | None = None
    done: bool = False
    inode: str = ""
    """Of the root, which may be new."""


def pack(message: object, fields: Iterable[bytes] = ()) -> bytes:
    data = b"\0".join([*fields, b""])
    if len(data) > SYNC_LIST_BYTES:
        raise too_many()
    pieces = (data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))
    packed = [frames.pack(frames.DATA, piece) for piece in pieces]
    return b"".join([*packed, frames.pack_message(to_json(message))])


def gather(data: bytearray, piece: bytes) -> None:
    data += piece
    if len(data) > SYNC_LIST_BYTES:
        raise frames.FrameError("a list is too long")


def unpack(data: bytes | bytearray) -> list[bytes]:
    # No list has more than three fields for a path that is there and three for one that has gone.
    if data.count(b"\0") > 7 * SYNC_FILES:
        raise frames.FrameError("a list is too long")
    return bytes(data).split(b"\0")[:-1]


def rows(fields: list[bytes], width: int) -> Iterator[tuple[bytes, ...]]:
    return zip(*[iter(fields)] * width, strict=False)


def too_many() -> BadRequest:
    return BadRequest(
        "too_many_files",
        f"a sync takes up to {SYNC_FILES:,} files, and {SYNC_LIST_BYTES // MIB} MiB of their "
        "names and hashes; ignore or exclude some, or sync it in parts",
    )


def state_of(mode: int, sha256: str) -> bytes:
    """Of the permissions, only the right to run counts, as in git."""
    kind = b"l" if stat.S_ISLNK(mode) else b"x" if mode & stat.S_IXUSR else b"f"
    return kind + sha256.encode()


def listing(states: Mapping[bytes, bytes]) -> bytes:
    """One folder's names and states, so that an unchanged folder is never taken apart."""
    return b"/".join(map(b"/".join, sorted(states.items())))


def states_in(listed: bytes) -> dict[bytes, bytes]:
    parts = listed.split(b"/")
    return dict(zip(parts[::2], parts[1::2], strict=False))


def digest(listed: bytes) -> bytes:
    return hashlib.sha256(listed).hexdigest().encode()


def split(path: bytes) -> tuple[bytes, bytes]:
    folder, _, name = path.rpartition(b"/")
    return folder, name


def join(folder: bytes, name: bytes) -> bytes:
    return b"%s/%s" % (folder, name) if folder else name


def and_above(path: bytes) -> Iterator[bytes]:
    """The path, and each folder that it is in but for the root."""
    while path:
        yield path
        path = split(path)[0]


def has_rules(path: bytes) -> bool:
    return split(path)[1].lower() == b".gitignore"


def is_reserved(path: bytes) -> bool:
    """Whether any name in it is a draft's, or `.git` on some file system."""
    return _MAY_BE_RESERVED.search(path.lower()) is not None and any(
        is_draft_name(name) or _GIT.fullmatch(to_wire(name).translate(_SKIPPED))
        for name in path.split(b"/")
    )


def check(path: bytes, state: bytes = ABSENT) -> None:
    """Another machine's word for a path and its state."""
    outside = not _NO_NAMES.isdisjoint(path.split(b"/")) or len(path) > LONGEST_PATH
    if outside or is_reserved(path) or not _STATE.fullmatch(state):
        raise frames.FrameError(f"{to_wire(path)[:80]!r} is not a file that a sync may touch")
