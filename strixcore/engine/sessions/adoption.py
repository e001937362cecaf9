"""Who alone may type into a session, and for how long.

- An adoption lasts while a stream of its client holds it, and ends when the last one leaves.
- A stream that is cut has not left. After a restart of the daemon or a drop of the link, the
  session stays adopted, and its client has a while to hold it again.
- On a node that while begins once the adopter's hub is back, since the client cannot come sooner.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from strixcore.errors import BadRequest
from strixcore.formats.keeper_protocol import Notes
from strixcore.formats.shapes import from_json, to_json
from strixcore.limits import ADOPTER_RETURN_SECONDS

from .. import tasks
from ..caller import Caller
from ..tasks.scheduler import Timer


@dataclass(frozen=True)
class Writer:
    name: str
    client: str
    hub_id: str | None = None

    def is_caller(self, caller: Caller) -> bool:
        return caller.client == self.client


@dataclass(eq=False)
class Hold:
    """One stream's part in an adoption."""

    resumed: bool
    """The session was its client's already, so nobody else can have typed."""
    linger: float = 0
    """How long the adoption outlasts this stream."""


class Adoption:
    __slots__ = ("_holds", "_store", "_timer", "writer")

    def __init__(self, store: Callable[[Notes], None]) -> None:
        """`store` is called at each change, with what the next daemon must know."""
        self.writer: Writer | None = None
        self._store = store
        self._holds: tuple[Hold, ...] = ()
        self._timer: Timer | None = None

    def restore(self, notes: Notes) -> None:
        if noted := notes.get("writer"):
            self.writer = from_json(Writer, noted)
            if self.writer.hub_id is None:
                self._end_in(ADOPTER_RETURN_SECONDS)

    @contextlib.contextmanager
    def held(self, caller: Caller) -> Iterator[Hold]:
        """Adopt the session for a caller that may write to it."""
        if not caller.client:
            raise BadRequest("no_client", "a request that adopts a session must name its client")
        hold = Hold(resumed=self.writer is not None)
        self._holds += (hold,)
        self._become(Writer(caller.name, caller.client, caller.hub_id))
        try:
            yield hold
        finally:
            if self.lasts(hold):
                self._holds = tuple(each for each in self._holds if each is not hold)
                self._after_leaving(caller, hold)

    def lasts(self, hold: Hold) -> bool:
        return hold in self._holds

    def release(self) -> None:
        self._holds = ()
        if self.writer:
            self._become(None)

    def note_link(self, hub: Caller) -> None:
        """A hub has made a new link to this node."""
        if self.writer and self.writer.hub_id == hub.hub_id:
            self._end_in(ADOPTER_RETURN_SECONDS, hub)

    def _after_leaving(self, caller: Caller, hold: Hold) -> None:
        if self._holds or caller.is_cut_off:
            return
        if hold.linger and not caller.revoked.fired:
            self._end_in(hold.linger, caller)
        else:
            self.release()

    def _end_in(self, seconds: float, awaited: Caller | None = None) -> None:
        def end() -> None:
            if not (self._holds or (awaited and awaited.is_cut_off)):
                self.release()

        self._stop_timer()
        self._timer = tasks.call_later(seconds, end)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _become(self, writer: Writer | None) -> None:
        self._stop_timer()
        self.writer = writer
        self._store({"writer": writer and to_json(writer)})
