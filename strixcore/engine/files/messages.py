"""What a copy's two ends say to each other.

The sender lists `{entries}` a few batches ahead, and the receiver answers each batch with what it
already `{holds}`. Then, for each listed file in turn, the sender says `{same}`, or `{keep}`, data
frames and `{hole}`s, and `{sha256}`. It ends with `{end}`. So small files cost no round trip each.
The receiver also sends `{progress}`, which is for the hub.

An end of 0.1 skips the fields that it does not know, and sends neither times nor holes.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from strixcore.limits import KIB

CHUNK_BYTES = 512 * KIB
BATCH_ENTRIES = 256
BATCHES_AHEAD = 4
NAMED_LEFT_OUT = 10
LONGEST_PATH = 4096


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Literal["file", "link", "folder", "folder_end", "special"]
    """A `folder_end` follows all that is in the folder. A `special` file is only reported."""
    path: str
    """From the copy's root, which is itself the empty path."""
    mode: int = 0
    size: int = 0
    points_to: str = ""
    mtime_ns: int | None = None


@dataclass(frozen=True, slots=True)
class Held:
    """What the target has of one of a batch's files."""

    index: int
    whole: str | None
    """The SHA-256 of a file that is there, with the listed size."""
    draft: str | None
    """The SHA-256 of what an earlier try left."""
    draft_bytes: int


@dataclass(frozen=True)
class Listing:
    entries: list[Entry]
    last: bool
    from_start: bool = False
    """No earlier try has left files that this one does not list."""


@dataclass(frozen=True)
class Holdings:
    holds: list[Held]
    takes_holes: bool = False


@dataclass(frozen=True, slots=True)
class Opening:
    """What comes before a file's content."""

    keep: int
    """How many bytes of the target's draft are right."""
    mtime_ns: int | None = None
    """As the file was opened, which may be long after it was listed."""


@dataclass
class Progress:
    """One try's counts."""

    left_out: list[str]
    files: int = 0
    bytes: int = 0
    skipped: int = 0
    sent: int = 0
    unfinished_bytes: int = 0
    total_bytes: int | None = None
    last: str | None = None
    """The path up to which all is in place, and after which the next try goes on."""
    keeps_times: bool = False
    """Whether both ends know of times."""
    done: bool = False


def to_wire(name: bytes) -> str:
    """Names are bytes, and must not depend on either machine's locale."""
    return name.decode("utf-8", "surrogateescape")


def from_wire(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
