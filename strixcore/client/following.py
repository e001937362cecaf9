"""Reads that go on through a restart of the hub or a node's absence."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from .. import codec
from ..errors import Unavailable
from ..limits import MIB, REPLY_BYTES, UNLIMITED
from ..ring import Chunk
from .connection import ConnectionLost, answered_within

Call = Callable[[str, dict[str, Any]], dict[str, Any]]
"""Calls the hub, connecting again if the last connection was lost."""

_LOSSES_IN_A_ROW = 5
_STEADY_SECONDS = 1.0
_REST_MS = 30_000


def repeated(call: Call, operation: str, arguments: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """Call an operation that changes nothing, again if the hub goes away under it."""
    losses = 0
    while True:
        began = time.monotonic()
        try:
            return call(operation, arguments())
        except ConnectionLost:
            # A call that kills the hub at once must not go on for ever.
            losses = 1 if time.monotonic() - began > _STEADY_SECONDS else losses + 1
            if losses >= _LOSSES_IN_A_ROW:
                raise


def wait_through_restarts(
    call: Call, awaited: dict[str, Any], operation: str = "sessions_wait"
) -> dict[str, Any]:
    """As `repeated`, for an operation with a `timeoutMs`, which a restart does not renew."""
    deadline = time.monotonic() + awaited["timeoutMs"] / 1000

    def with_time_left() -> dict[str, Any]:
        return {**awaited, "timeoutMs": max(0, round((deadline - time.monotonic()) * 1000))}

    with answered_within(awaited["timeoutMs"]):
        return repeated(call, operation, with_time_left)


def turn_through_restarts(call: Call, operation: str, asked: dict[str, Any]) -> dict[str, Any]:
    """One of the operations that give an agent's turn, with its whole answer."""
    asked = {**asked, "maxChars": UNLIMITED}
    once: dict[str, Any] = {} if operation == "agents_wait" else {"key": os.urandom(12).hex()}

    def keyed(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            return call(name, {**arguments, **once})
        finally:
            if once:
                once["resent"] = True

    turn = wait_through_restarts(keyed, asked, operation)
    # A node could go on for ever.
    while turn["omitted"] and len(turn["answer"]) < REPLY_BYTES:
        rest = {"uuid": turn["uuid"], "after": turn["omitted"]["after"], "maxChars": UNLIMITED}
        part = wait_through_restarts(call, {**rest, "timeoutMs": _REST_MS}, "agents_wait")
        if not part["answer"]:
            break
        turn.update(answer=turn["answer"] + part["answer"], omitted=part["omitted"])
        turn["hint"] = part["hint"]
    return turn


def follow_output(
    call: Call, uuid: str, cursor: int = 0, *, until: int | None = None, most: int = MIB
) -> Iterator[Chunk]:
    """Raw output from `cursor` to the offset `until`, or else to the session's end."""
    asked = {"uuid": uuid, "cursor": cursor, "maxBytes": most}
    asked["waitMs"] = UNLIMITED if until is None else 0
    while True:
        page = repeated(call, "sessions_read_output", lambda: asked)
        if page["liveness"] == "unreachable":
            if until is not None:
                raise Unavailable("node_offline", page["hint"])
            back = {"uuid": uuid, "cursor": asked["cursor"], "idleMs": 0, "pattern": r"[\s\S]"}
            with answered_within(None):
                wait_through_restarts(call, {**back, "timeoutMs": 5_000, "maxChars": 0})
            continue
        for frame in page["frames"]:
            yield Chunk(frame["cursor"], codec.decode(frame["dataBase64"]), frame["droppedBefore"])
        asked["cursor"] = page["nextCursor"]
        if page["exited"] or (until is not None and page["nextCursor"] >= until):
            return
