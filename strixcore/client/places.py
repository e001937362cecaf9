"""The ends of copies and tunnels as people write them, made plain for a hub in another folder."""

from __future__ import annotations

import os


def parse_place(place: str | os.PathLike[str]) -> dict[str, str]:
    """As with scp, a colon names a node only before the first slash. A `Path` is always here."""
    path = os.fspath(place)
    node, colon, rest = path.partition(":")
    if not (isinstance(place, str) and node and colon and "/" not in node):
        return {"path": _absolute(path)}
    return {"path": _absolute(rest)} if node == "local" else {"nodeId": node, "path": rest or "~"}


def parse_listener(local: int | str | os.PathLike[str], kind: str | None) -> dict[str, str]:
    """A tunnel's `local`, and the `kind` that goes with it if none was given."""
    from ..formats.addresses import is_address

    if isinstance(local, (int, str)):
        local = str(local)
        may_be_path = kind == "unix" or "/" in local or local.endswith(".sock")
        if is_address(local) or "://" in local or not may_be_path:
            return {"kind": kind or "tcp", "local": local}
    return {"kind": kind or "unix", "local": os.path.normpath(_absolute(os.fspath(local)))}


def parse_ends(
    local: int | str | os.PathLike[str],
    remote: int | str | os.PathLike[str],
    kind: str | None,
    reverse: bool,
) -> dict[str, object]:
    """The arguments of `tunnels_add` that say what is joined. An old hub knows no `reverse`."""
    far = str(remote) if isinstance(remote, int) else os.fspath(remote)
    ends: dict[str, object] = {**parse_listener(local, kind), "remote": far}
    if reverse and not kind and far.startswith(("/", "~")):
        ends["kind"] = "unix"
    return {**ends, "reverse": True} if reverse else ends


def _absolute(path: str) -> str:
    """A final slash stays, and so does an empty path, for the hub to judge."""
    path = os.path.expanduser(path)
    return os.path.join(os.getcwd(), path) if path and not os.path.isabs(path) else path
