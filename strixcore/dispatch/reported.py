"""The last event that each caller was told of, for events that a cursor cannot tell apart.

A program can ask a question without printing a byte. Only a delivered answer is noted here, so a
wait that loses a race or its link hides nothing from the next.
"""

from __future__ import annotations

from ..results.sessions import RunResult, RunResults, Waited
from .caller import Caller

_MOST = 8192


class Reported:
    def __init__(self) -> None:
        self._events: dict[tuple[str, str], str] = {}

    def last(self, caller: Caller, uuid: str) -> str | None:
        return self._events.get((caller.name, uuid))

    def note(self, caller: Caller, result: object) -> None:
        for each in result.results if isinstance(result, RunResults) else [result]:
            if isinstance(each, (Waited, RunResult)) and each.uuid and each.event:
                self._events.pop((caller.name, each.uuid), None)
                self._events[caller.name, each.uuid] = each.event
                if len(self._events) > _MOST:
                    del self._events[next(iter(self._events))]
