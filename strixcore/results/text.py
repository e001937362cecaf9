"""Text, and what it leaves out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Omitted:
    """The output between the start and the end that were kept."""

    cursor: int
    bytes: int


class Text(str):
    """A session's output as a string, which also says whether its start is missing."""

    dropped_before: int = 0
    """Bytes before it that the ring no longer had."""
