"""Results of copies, syncs and work on single files."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CopyView:
    id: str
    done: bool
    files: int
    """Files and links that are in place, the skipped ones included."""
    bytes: int
    """How many are at the target so far."""
    skipped: int
    """Files and links that were identical already."""
    sent: int
    """The bytes that had to travel."""
    total_bytes: int | None
    """None until the whole tree has been listed."""
    left_out: list[str]
    """The first few devices, pipes and sockets, which are never copied."""
    waiting_for: str | None
    """What holds it up, such as a node that is offline."""
    hint: str | None
    """While it is not done, how to go on."""


@dataclass(frozen=True, kw_only=True)
class SyncView(CopyView):
    """`bytes` and `total_bytes` count only what has changed. The lists are filled at its end."""

    changed: list[str]
    """New files too."""
    deleted: list[str]
    conflicts: list[str]
    """These differ at the target, and were left alone."""


@dataclass(frozen=True, kw_only=True)
class FileText:
    text: str
    first_line: int
    next_line: int | None
    """None at the file's end."""
    next_column: int | None = None
    """If `text` is only a part of one long line, the byte of that line which comes next."""
    total_lines: int | None
    sha256: str | None
    """Of the whole file. A very large one has neither this nor `total_lines`."""
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Written:
    bytes: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Edited:
    replaced: int
    sha256: str
