"""The fleet's events, as they come."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import Unavailable
from ..formats.shapes import from_json
from ..limits import EVENTS_A_READ
from ..results.events import Event, EventKind, Events
from .calls import Calls, milliseconds
from .following import Call, wait_through_restarts


class EventsMissed(Unavailable):
    """The log no longer had some events. The iterator can go on with those that it has."""

    def __init__(self) -> None:
        super().__init__("events_missed", "some events were dropped before they were read")


class EventStream(Iterator[Event]):
    """Each event once, through restarts of the hub."""

    def __init__(self, call: Call, asked: dict[str, Any], after: int | None, timeout: float | None):
        self._call, self._asked = call, {**asked, "limit": EVENTS_A_READ}
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self._unread: list[Event] = []
        self.next: int = self._page(None, 0).next if after is None else after
        """An `after` that misses nothing. In mid-batch, it gives that batch's events again."""
        self._after = self.next

    def __next__(self) -> Event:
        while not self._unread:
            left = None if self._deadline is None else max(0, self._deadline - time.monotonic())
            page = self._page(self._after, left)
            self._unread, self._after = page.events[::-1], page.next
            if not page.events:
                self.next = page.next
            if page.missed:
                raise EventsMissed
            if not page.events:
                raise StopIteration
        event = self._unread.pop()
        if not self._unread:
            self.next = self._after
        return event

    def _page(self, after: int | None, seconds: float | None) -> Events:
        asked = {**self._asked, "after": after, "timeoutMs": milliseconds(seconds)}
        return from_json(Events, wait_through_restarts(self._call, asked, "events_read"))


class EventCalls(Calls):
    def events(
        self,
        *,
        after: int | None = None,
        node: str | None = None,
        sessions: Sequence[str] | None = None,
        kinds: Sequence[EventKind] | None = None,
        timeout: float | None = None,
    ) -> EventStream:
        """Iterate over what happens from now on, or since `after`, until `timeout` is over.

        It raises `EventsMissed` where the log has a gap, and can be iterated further.
        """
        asked = {"nodeId": node, "uuids": sessions, "kinds": kinds}
        return EventStream(self.call, asked, after, timeout)
