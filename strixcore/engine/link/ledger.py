"""The node's side of running a change once: it keeps each reply for the hub's retry."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from strixcore.errors import BadRequest, outcome_unknown
from strixcore.formats.shapes import JsonObject, ShapeError, from_json
from strixcore.limits import LINK_STREAMS, REPLY_BYTES

from .. import tasks
from .hello import new_boot
from .link import Link, LinkStream

_BOOTS_KEPT = 3

Answer = Callable[[], tasks.Work[bytes]]
"""Runs a request, and gives its reply as frames whether it worked or not."""


@dataclass(frozen=True)
class _Numbering:
    id: int | None = None
    settled: list[int] = field(default_factory=list)


class Ledger:
    """The changes that one boot of one hub has asked for."""

    def __init__(self) -> None:
        self.boot = new_boot()
        self._running: dict[int, tasks.Task[None]] = {}
        self._replies: dict[int, bytes] = {}
        self._reply_bytes = 0
        self._highest_evicted = 0

    async def reply(
        self, request: JsonObject, answer: Answer, link: Link, stream: LinkStream
    ) -> bytes:
        """A change outlives its link, but not a caller that resets its stream."""
        try:
            numbering = from_json(_Numbering, request)
        except ShapeError as error:
            raise BadRequest("bad_frame", str(error)) from None
        for number in numbering.settled:
            self._drop_reply(number)
        if numbering.id is None:
            with tasks.unless(stream.hung_up):
                return await answer()
        if link.closed.fired:
            # Its retry may have come on a newer link, and been answered and settled by now.
            raise ConnectionResetError
        if task := self._find_or_start(numbering.id, answer):
            await tasks.wait(task.done, stream.hung_up)
            if not task.done.fired:
                if not link.closed.fired:
                    task.cancel()
                raise ConnectionResetError
        if numbering.id not in self._replies:
            raise outcome_unknown("the node no longer has its reply")
        return self._replies[numbering.id]

    def cancel_all(self) -> None:
        for task in self._running.values():
            task.cancel()

    def _find_or_start(self, number: int, answer: Answer) -> tasks.Task[None] | None:
        async def run() -> None:
            self._keep_reply(number, await answer())

        known = number in self._running or number in self._replies
        if not known and number > self._highest_evicted:
            task = self._running[number] = tasks.Task(run())
            task.done.listen(lambda: self._running.pop(number))
        return self._running.get(number)

    def _keep_reply(self, number: int, reply: bytes) -> None:
        while len(self._replies) >= LINK_STREAMS or self._reply_bytes > REPLY_BYTES:
            oldest = next(iter(self._replies))
            self._highest_evicted = max(self._highest_evicted, oldest)
            self._drop_reply(oldest)
        self._replies[number] = reply
        self._reply_bytes += len(reply)

    def _drop_reply(self, number: int) -> None:
        self._reply_bytes -= len(self._replies.pop(number, b""))


class Ledgers:
    """Those of one hub's last boots: a dead hub's hello can arrive after its successor's."""

    def __init__(self) -> None:
        self._by_boot: dict[str, Ledger] = {}

    def for_boot(self, hub_boot: str) -> Ledger:
        known = self._by_boot.pop(hub_boot, None)
        ledger = self._by_boot[hub_boot] = known or Ledger()
        if len(self._by_boot) > _BOOTS_KEPT:
            self._by_boot.pop(next(iter(self._by_boot))).cancel_all()
        return ledger

    def cancel_all(self) -> None:
        for ledger in self._by_boot.values():
            ledger.cancel_all()
