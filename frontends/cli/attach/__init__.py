"""Joining the user's terminal to a session."""

from .colours import colour_variables
from .console import window_size
from .passthrough import attach

__all__ = ["attach", "colour_variables", "window_size"]
