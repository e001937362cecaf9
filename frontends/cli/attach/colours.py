"""Asking the user's terminal for its colours, when a session's program wants to know them."""

from __future__ import annotations

import os
import re
from typing import Any

_NAME = re.compile(r"1[012]|4;\d{1,3}")
# Every terminal answers this, and after the rest, so its answer says that no more will come.
_LAST_QUERY = b"\x1b[5n"
_REPLY = re.compile(rb"\x1b(?:\](1[012]|4;\d{1,3});([ -~]{0,64})(?:\x07|\x1b\\)|\[0n)")
_UNFINISHED = re.compile(rb"\x1b(?:\](?:\d[ -~]{0,72}\x1b?)?|\[0?)\Z")


def colour_variables() -> dict[str, str]:
    """What this terminal tells its programs of its colours through their environment."""
    return {name: os.environ[name] for name in ("COLORTERM", "COLORFGBG") if name in os.environ}


class ColourQuestions:
    def __init__(self) -> None:
        self.unanswered = 0
        self._wanted: set[str] | None = None
        self._heard: dict[str, str] = {}
        self._held = b""

    def ask(self, names: list[object]) -> bytes:
        """What to write to the terminal. The names come from a node, which is not trusted."""
        valid = [name for name in names if isinstance(name, str) and _NAME.fullmatch(name)]
        self._wanted, self._heard = set(valid), {}
        if not valid:
            return b""
        self.unanswered += 1
        return "".join(f"\x1b]{name};?\x1b\\" for name in valid).encode() + _LAST_QUERY

    def take_replies(self, keys: bytes) -> bytes:
        """What is left of the keyboard's bytes without the terminal's replies."""
        if not self.unanswered:
            return keys
        keys = _REPLY.sub(self._hear, self._held + keys)
        unfinished = _UNFINISHED.search(keys) if self.unanswered else None
        cut = unfinished.start() if unfinished else len(keys)
        self._held = keys[cut:]
        return keys[:cut]

    def answer(self) -> dict[str, Any] | None:
        """The message for the daemon, once, when the terminal has said all that it will."""
        if self._wanted is None or (self.unanswered and self._wanted - self._heard.keys()):
            return None
        self._wanted = None
        truecolor = os.environ.get("COLORTERM") in ("truecolor", "24bit")
        return {"colours": self._heard, "truecolor": truecolor}

    def _hear(self, reply: re.Match[bytes]) -> bytes:
        if reply[1] is None:
            self.unanswered = max(0, self.unanswered - 1)
        elif reply[1].decode() in (self._wanted or ()):
            self._heard[reply[1].decode()] = reply[2].decode()
        return b""
