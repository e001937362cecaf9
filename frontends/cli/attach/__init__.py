"""Joining the user's terminal to a session."""

from .passthrough import attach, window_size

__all__ = ["attach", "window_size"]
