"""The daemon's end of its connection to one keeper."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar, cast

from strixcore.errors import Unavailable, error_from_json
from strixcore.formats.keeper_protocol import News, OnTerminal, Request, decode, encode
from strixcore.formats.shapes import JsonObject
from strixcore.limits import KEEPER_ANSWER_SECONDS

from .. import tasks
from ..link.channel import Channel

R = TypeVar("R")

# A keeper on a busy machine answers well within this.
_SHORTEST_STALL_SECONDS = 2


class KeeperGone(Unavailable):
    def __init__(self) -> None:
        super().__init__("keeper_gone", "the keeper has stopped; start a new session")


class KeeperStalled(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "keeper_stalled",
            "the keeper does not answer, and may yet act on this call; see whether the disk "
            "hangs or the pid in a keeper*.lock is stopped",
        )


class Keepers(Protocol):
    """How a daemon reaches its keepers. One takes new sessions, and older ones drain."""

    async def connect(self, hear: Callable[[News], None]) -> list[KeeperLink]:
        """Those that are running as the daemon starts. `hear` gets every keeper's news."""

    async def current(self) -> KeeperLink:
        """The one for new sessions, which is started if need be."""


class KeeperLink:
    def __init__(self, channel: Channel, hear: Callable[[News], None], *, outdated: bool):
        self.closed = tasks.Latch()
        self.outdated = outdated
        """It runs other code than a new keeper would, and gets no new session."""
        self._channel = channel
        self._hear = hear
        self._ids = itertools.count()
        self._replies: dict[int, tuple[JsonObject, tasks.Signal]] = {}
        self._silent_since: float | None = None
        """When it was first asked something that takes no time, if it has said nothing since."""
        self._draining: set[str] | None = None
        self._listener = tasks.Task(self._listen())

    def tell(self, request: OnTerminal[Any]) -> None:
        """Send a request whose outcome nobody awaits."""
        self._send(request, {})

    async def ask(self, request: Request[R]) -> R:
        """All who ask a silent keeper give up together, so no caller waits out another's time."""
        left = KEEPER_ANSWER_SECONDS - self._silence()
        if left <= 0 and not self.closed.fired:
            raise KeeperStalled
        if isinstance(request, OnTerminal) and self._silent_since is None:
            self._silent_since = tasks.now()
        number = next(self._ids)
        reply, answered = self._replies[number] = {}, tasks.Signal()
        try:
            self._send(request, {"id": number})
            await tasks.wait(answered, self.closed, deadline=tasks.now() + left)
        finally:
            del self._replies[number]
            self._leave_if_drained()
        if "failure" in reply:
            raise error_from_json(reply["failure"])
        if not reply:
            raise KeeperGone if self.closed.fired else KeeperStalled
        return cast(R, decode(request.answer, reply["result"]))

    async def unless_stalled(self, work: tasks.Work[R], seconds: float) -> R:
        """Await work that needs the keeper. Past `seconds`, give up if the keeper is silent."""

        async def stall() -> R:
            await tasks.sleep(seconds)
            while (left := _SHORTEST_STALL_SECONDS - self._silence()) > 0:
                await tasks.sleep(left)
            raise KeeperStalled

        return await tasks.race(work, stall())

    def drain(self, uuids: Iterable[str]) -> None:
        """Leave once these sessions have ended. A keeper with no session and no daemon exits."""
        self._draining = set(uuids)
        self._leave_if_drained()

    def _silence(self) -> float:
        return 0.0 if self._silent_since is None else tasks.now() - self._silent_since

    def _leave_if_drained(self) -> None:
        if self._draining is not None and not (self._draining or self._replies):
            self._listener.cancel()

    def _send(self, request: Request[Any], head: JsonObject) -> None:
        message = {"do": request.do, **head, **encode(request)}
        if (data := message.pop("data", None)) is None:
            self._channel.send(message)
        else:
            self._channel.send_with_data({**message, "withData": True}, data)

    async def _listen(self) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    message = await self._channel.receive()
                    self._silent_since = None
                    if "id" not in message:
                        self._take_news(decode(News, message))
                    elif awaited := self._replies.get(message["id"]):
                        awaited[0].update(message)
                        awaited[1].fire()
        finally:
            self._channel.stream.close()
            self.closed.fire()

    def _take_news(self, news: News) -> None:
        self._hear(news)
        if self._draining:
            self._draining.difference_update(news.ended)
            self._leave_if_drained()
