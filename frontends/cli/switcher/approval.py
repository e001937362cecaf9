"""The selected agent's request: what it is now, and which one the person has been shown.

A decision carries the id of the request that was drawn, and the hub refuses any but the one that
stands. One that was drawn a moment ago cannot have been read, so a key for it is not taken.
"""

from __future__ import annotations

import time
from dataclasses import dataclass

from strixcore.formats.shapes import from_json
from strixcore.results.agents import Request, Turn
from strixcore.results.sessions import SessionView

from .background import Background, Result

READING_SECONDS = 0.5

_ANSWER_CHARS = 100
_YES_OR_NO = ("permission", "trust")


@dataclass
class Shown:
    uuid: str
    request: Request
    since: float
    is_whole: bool = False

    @property
    def takes_decision(self) -> bool:
        return self.request.kind in _YES_OR_NO

    @property
    def is_too_new(self) -> bool:
        return time.monotonic() - self.since < READING_SECONDS


class Approval:
    def __init__(self, background: Background) -> None:
        self.request: Request | None = None
        self.shown: Shown | None = None
        self._background = background
        self._uuid: str | None = None
        self._seen: object = None
        self._is_asking = self._is_outdated = False

    def follow(self, view: SessionView | None, screen: object) -> None:
        """Ask again if the session or its screen differs: two requests can have the same status."""
        uuid = view.uuid if view and _may_have_request(view) else None
        if uuid != self._uuid:
            self._uuid, self.request, self._is_asking = uuid, None, False
        elif (view, screen) == self._seen:
            return
        self._seen = view, screen
        self.refresh()

    def refresh(self) -> None:
        self._is_outdated = self._is_asking
        if (uuid := self._uuid) and not self._is_asking:
            self._is_asking = True
            self._background.call(
                "agents_get",
                {"uuid": uuid, "maxChars": _ANSWER_CHARS},
                lambda turn: self._take(uuid, turn),
                lambda error: self._take(uuid, None),
            )

    def note_drawn(self, uuid: str, request: Request, *, is_whole: bool) -> None:
        if not self.shown or (self.shown.uuid, self.shown.request) != (uuid, request):
            self.shown = Shown(uuid, request, time.monotonic())
        self.shown.is_whole = is_whole

    def _take(self, uuid: str, turn: Result | None) -> None:
        if uuid == self._uuid:
            self.request = from_json(Turn, turn).request if turn else None
            self._is_asking = False
            if self._is_outdated:
                self.refresh()


def _may_have_request(view: SessionView) -> bool:
    """Also once it has been dismissed."""
    is_blocked = view.status is not None and view.status.state == "blocked"
    asks = is_blocked or view.attention in ("blocked", "question")
    return asks and bool(view.agent) and view.liveness == "live"
