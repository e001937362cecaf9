"""Which events one target is told of, and when. It has no clock and does no I/O.

1. An event waits a few seconds, and is told only if its attention is still wanted then.
2. Of a session's events of one kind, only the newest is told. The older was answered or replaced.
3. Events that follow each other closely are told as one. A steady stream does not put that off.
4. `node_offline` waits two minutes in which the hub is awake, and the node's return cancels it.
5. What could not be sent is tried again a few times, each time under rule 1, and then given up.
6. A `Place` is all that the next hub needs, with the log, to tell the rest and nothing twice.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import get_args

from strixcore.limits import NOTIFY_PENDING
from strixcore.results.events import Event
from strixcore.results.sessions import Attention

ATTENTION_KINDS = get_args(Attention)

_WAIT_SECONDS = 3
_LONGEST_BURST_SECONDS = 7
_OFFLINE_SECONDS = 120
_RETRY_SECONDS = (5, 20, 60, 240)


@dataclass(frozen=True)
class Place:
    after: int
    """The log's events up to this number are dealt with, but for those in `offline`."""
    offline: list[Event] = field(default_factory=list)


@dataclass(eq=False)
class Pending:
    event: Event
    number: int
    ripe_at: float
    """When it has waited long enough."""
    failures: int = 0
    retry_at: float = 0


def is_wanted(kind: str, attention: str | None) -> bool:
    """Whether an event still holds. A notice stands behind any other attention."""
    return kind == attention or (kind == "notice" and attention is not None)


def without_echoes(events: list[Event]) -> list[Event]:
    """An agent rings as it blocks, and that is one thing to tell."""
    louder = set(ATTENTION_KINDS) - {"notice"}
    told = {event.uuid for event in events if event.kind in louder}
    return [event for event in events if event.kind != "notice" or event.uuid not in told]


class Backlog:
    """The events that a target has yet to be told of. `scale` multiplies every wait."""

    def __init__(self, kinds: Collection[str], place: Place, now: float, scale: float = 1) -> None:
        self.after = place.after
        """How far the log has been read."""
        self._kinds, self._scale = kinds, scale
        self._pending: dict[object, Pending] = {}
        for event in place.offline:
            self.hear(place.after, event, now)

    def __len__(self) -> int:
        return len(self._pending)

    def concerns(self, event: Event) -> bool:
        return event.kind in self._kinds or event.kind == "node_online"

    def hear(self, number: int, event: Event, now: float) -> None:
        self.after = number
        if event.kind == "node_online":
            self._pending.pop(("node_offline", event.node_id), None)
        if event.kind not in self._kinds:
            return
        wait = _OFFLINE_SECONDS if event.kind == "node_offline" else _WAIT_SECONDS
        heard = Pending(event, number, now + wait * self._scale)
        self._pending.pop(_key(heard), None)
        self._pending[_key(heard)] = heard
        if len(self._pending) > NOTIFY_PENDING:
            del self._pending[next(iter(self._pending))]

    def slept(self, seconds: float) -> None:
        """The hub was not running for so long, and could not have seen a node come back."""
        for each in self._pending.values():
            if each.event.kind == "node_offline":
                each.ripe_at += seconds

    def due(self) -> float | None:
        """When to look next, or None while nothing is pending."""
        times = [each.retry_at for each in self._pending.values() if each.failures]
        if fresh := sorted(each.ripe_at for each in self._pending.values() if not each.failures):
            end, latest = fresh[0], fresh[0] + _LONGEST_BURST_SECONDS * self._scale
            for ripe_at in fresh:
                if ripe_at <= min(end + _WAIT_SECONDS * self._scale, latest):
                    end = ripe_at
            times.append(end)
        return min(times, default=None)

    def ripe(self, now: float) -> list[Pending]:
        """What to send as one, now that something is due. Each is then `settled` or `failed`."""
        return [each for each in self._pending.values() if each.ripe_at <= now]

    def settled(self, batch: Collection[Pending]) -> None:
        """They were sent, or are no longer wanted."""
        for each in batch:
            if self._pending.get(_key(each)) is each:
                del self._pending[_key(each)]

    def failed(self, batch: Collection[Pending], now: float) -> None:
        # One that only went along with newer events keeps its own tries.
        for each in (each for each in batch if each.retry_at <= now):
            if each.failures == len(_RETRY_SECONDS):
                self.settled([each])
            else:
                each.retry_at = now + _RETRY_SECONDS[each.failures] * self._scale
                each.failures += 1

    def place(self, without: Collection[Pending] = ()) -> Place:
        """Where it stands, or would stand once those were sent."""
        gone = set(without)
        left = [each for each in self._pending.values() if each not in gone]
        numbers = [each.number - 1 for each in left if each.event.kind != "node_offline"]
        offline = [each.event for each in left if each.event.kind == "node_offline"]
        return Place(min(numbers, default=self.after), offline)


def _key(pending: Pending) -> object:
    event = pending.event
    if event.kind == "node_offline":
        return event.kind, event.node_id
    return (event.kind, event.uuid) if event.kind in ATTENTION_KINDS else pending.number
