"""A copy's ends as people write them: `PATH` here, or `NODE:PATH`."""

from __future__ import annotations

import os


def parse_place(place: str | os.PathLike[str]) -> dict[str, str]:
    """As with scp, a colon names a node only before the first slash. A `Path` is always here."""
    path = os.fspath(place)
    node, colon, rest = path.partition(":")
    if isinstance(place, str) and node and colon and "/" not in node:
        if node != "local":
            return {"nodeId": node, "path": rest or "~"}
        path = rest
    if path and not os.path.isabs(path := os.path.expanduser(path)):
        path = os.path.join(os.getcwd(), path)
    return {"path": path}
