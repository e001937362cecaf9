"""Results of copies."""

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
