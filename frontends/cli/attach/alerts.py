"""Telling a person who is attached to one session that another wants them."""

from __future__ import annotations

import contextlib
import os
import select
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from strixcore.errors import StrixError

from ..invocation import Invocation
from .console import Console

if TYPE_CHECKING:
    from strixcore.client.live_fleet import LiveFleet
    from strixcore.results.sessions import SessionView

# A run dismisses its own result, and a supervisor may answer at once.
SETTLE_SECONDS = 1.0

_WORDS = {"done": "is done", "failed": "has failed"}
_WAITING = ("blocked", "question")


@contextlib.contextmanager
def watching(cli: Invocation) -> Iterator[LiveFleet]:
    from strixcore.client.live_fleet import LiveFleet

    fleet = LiveFleet(cli.reconnect, background=True)
    try:
        yield fleet
    finally:
        # Its thread may be waiting for a frozen hub, and the person must not.
        threading.Thread(target=fleet.close, daemon=True).start()


class Alert(NamedTuple):
    title: str
    """Who wants the person now, or nothing."""
    news: str
    """Who has just begun to, or nothing."""


class Alerts(contextlib.ExitStack):
    """Follows the fleet from within an attach's own loop."""

    def __init__(
        self, cli: Invocation, console: Console, uuid: str, fleet: LiveFleet | None
    ) -> None:
        super().__init__()
        self._cli, self._console, self._fleet = cli, console, fleet
        self._attention = Attention(uuid)
        self._is_started = self._has_loaded = False

    def start(self) -> None:
        """Once the session is on the screen, which must not wait for this."""
        if not self._is_started:
            self._is_started = True
            self._fleet = self._fleet or self.enter_context(watching(self._cli))
            self._look(self._fleet)

    def select(self, watched: list[int], timeout: float | None) -> list[int]:
        """Those that are readable. It may return early."""
        if not (self._is_started and (fleet := self._fleet)):
            return select.select(watched, [], [], timeout)[0]
        if (due := self._attention.due) is not None:
            timeout = min(max(due - time.monotonic(), 0), timeout or SETTLE_SECONDS)
        ready = select.select([*watched, fleet.fileno()], [], [], timeout)[0]
        if fleet.fileno() in ready or (due is not None and due <= time.monotonic()):
            self._look(fleet)
        return ready

    def _look(self, fleet: LiveFleet) -> None:
        try:
            fleet.update()
        except StrixError:
            # The daemon is too old to list the fleet, which is no reason to end an attach.
            self._fleet = None
            return
        self._has_loaded |= fleet.loaded
        if self._has_loaded:
            self._console.alert(*self._attention.look(fleet.sessions, time.monotonic()))


class Attention:
    """Nothing from before the attach rings, and of that only a question is in the title."""

    def __init__(self, uuid: str) -> None:
        self.due: float | None = None
        """When to look again, even if nothing has changed."""
        self._own = {uuid, os.environ.get("STRIX_SESSION")}
        self._since: dict[tuple[str, str], float] | None = None
        self._told: set[tuple[str, str]] = set()
        self._old: set[tuple[str, str]] = set()

    def look(self, sessions: Sequence[SessionView], now: float) -> Alert:
        wanting: dict[tuple[str, str], SessionView] = {
            (view.uuid, view.attention): view
            for view in sessions
            if view.attention and view.uuid not in self._own
        }
        if self._since is None:
            self._since, self._old = dict.fromkeys(wanting, now - SETTLE_SECONDS), set(wanting)
        self._since = since = {key: self._since.get(key, now) for key in wanting}
        self._old &= wanting.keys()
        settled = [key for key in wanting if since[key] <= now - SETTLE_SECONDS]
        new = [wanting[key] for key in settled if key not in self._told and key not in self._old]
        self._told = set(settled)
        self.due = min(
            (since[key] + SETTLE_SECONDS for key in since.keys() - settled), default=None
        )
        standing = [wanting[key] for key in settled if key[1] in _WAITING or key not in self._old]
        in_reach = [view for view in standing if view.liveness != "unreachable"]
        return Alert(_sentence(in_reach), _sentence(new))


def _sentence(views: Sequence[SessionView]) -> str:
    if not views:
        return ""
    name = (views[0].name or views[0].uuid[:8])[:100]
    if views[1:]:
        return f"{name} and {len(views) - 1} more need you"
    return f"{name} {_WORDS.get(views[0].attention or '', 'needs you')}"
