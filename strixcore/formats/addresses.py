"""A tunnel's ends as people write them: `PORT`, `HOST:PORT`, `[V6]:PORT` or a socket's path."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..errors import BadRequest

_ADDRESS = re.compile(r"(?:(?:\[([\w:.%-]+)\]|([\w.*-]*)):)?([0-9]{1,5})", re.ASCII)
_LONGEST = 1024


class Address(NamedTuple):
    host: str | None
    """None stands for loopback."""
    port: int

    def __str__(self) -> str:
        if self.host is None:
            return str(self.port)
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def is_address(text: str) -> bool:
    return _ADDRESS.fullmatch(text.strip()) is not None


def parse_endpoint(text: str, argument: str) -> Address | str:
    """An address, or a socket's path."""
    if len(text) <= _LONGEST:
        if text.startswith(("/", "~")) and "\0" not in text:
            return text
        if (found := _ADDRESS.fullmatch(text.strip())) and int(found[3]) < 65_536:
            return Address(found[1] or found[2] or None, int(found[3]))
    raise BadRequest(
        "bad_address",
        f"{argument} is {text[:80]!r}; give PORT (up to 65535), HOST:PORT, [IPV6]:PORT, "
        "or a socket's absolute path",
    )
