"""Whole lists of sessions, and their order. The CLI imports this, so it imports almost nothing."""

from __future__ import annotations

from ..errors import HubUnavailable, Unavailable
from ..limits import ENDED_SESSIONS, LIVE_SESSIONS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_PAGE = 500
# A node could go on for ever.
_MOST_PAGES = 2 * (LIVE_SESSIONS + ENDED_SESSIONS) // _PAGE


def every_view(call: Callable[..., dict[str, Any]], node: str | None, all: bool) -> list[Any]:
    views, after = [], None
    for _ in range(_MOST_PAGES):
        page = call("sessions_list", nodeId=node, all=all, after=after, limit=_PAGE)
        views += page["sessions"]
        if not (after := page["next"]):
            return views
    raise Unavailable("bad_reply", f"node {node} lists more sessions than it can have; update it")


def every_machine(call: Callable[..., dict[str, Any]], all: bool) -> dict[str, Any]:
    """What `sessions_list_all_nodes` gives, with all the pages of each machine."""
    fleet = call("sessions_list_all_nodes")
    for node in fleet["nodes"]:
        if node["next"] or (all and node["nodeOnline"]):
            try:
                node.update(sessions=every_view(call, node["nodeId"], all), next=None)
            except Unavailable as error:
                if isinstance(error, HubUnavailable) or not node["nodeId"]:
                    raise
                node.update(sessions=[], next=None, nodeOnline=False)
    return fleet


def rank(attention: str | None, liveness: str, created_at: str | None) -> tuple[int, float]:
    """Who waits for an answer, who has a result, the live, those out of reach, then the ended.

    Within each, the newest comes first.
    """
    from datetime import datetime

    if liveness == "unreachable":
        group = 3
    elif attention:
        group = 0 if attention in ("blocked", "question") else 1
    else:
        group = 2 if liveness == "live" else 4
    return group, -datetime.fromisoformat(created_at).timestamp() if created_at else 0
