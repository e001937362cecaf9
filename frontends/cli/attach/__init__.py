"""Joining the user's terminal to a session."""

from .console import window_size
from .passthrough import attach

__all__ = ["attach", "window_size"]
