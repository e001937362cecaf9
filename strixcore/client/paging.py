"""All the pages of a machine's sessions. The CLI imports this, so it imports almost nothing."""

from __future__ import annotations

from ..errors import Unavailable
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
