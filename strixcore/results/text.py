"""What bounded text leaves out."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Omitted:
    """The output between the start and the end that were kept."""

    cursor: int
    bytes: int
