"""The daemon's end of the keeper's protocol.

Requests are `{do, id?, ...}`, followed by a data frame if `withData` is set. A request with an id
gets `{id, result}` or `{id, failure}`. News is `{grown: {uuid: end}, ended: [uuid]}`.
An input with `thenProbe` may have a probe's result under `seen`; an older keeper gives none.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

from .. import tasks
from ..errors import Unavailable, error_from_json
from ..shapes import JsonObject
from ..wire.channel import Channel

_ANSWER_SECONDS = 20


class KeeperGone(Unavailable):
    def __init__(self) -> None:
        super().__init__("keeper_gone", "the keeper has stopped; start a new session")


class KeeperLink:
    def __init__(self, channel: Channel, news: Callable[[dict[str, int], list[str]], None]):
        self.closed = tasks.Latch()
        self._channel = channel
        self._news = news
        self._ids = itertools.count()
        self._replies: dict[int, tuple[JsonObject, tasks.Signal]] = {}
        tasks.Task(self._listen())

    def tell(self, do: str, data: bytes | None = None, /, **request: object) -> None:
        """Send a request whose outcome nobody awaits."""
        self._send(do, data, request)

    async def ask(self, do: str, data: bytes | None = None, /, **request: object) -> JsonObject:
        request["id"] = number = next(self._ids)
        reply, answered = self._replies[number] = {}, tasks.Signal()
        try:
            self._send(do, data, request)
            await tasks.wait(answered, self.closed, deadline=tasks.now() + _ANSWER_SECONDS)
        finally:
            del self._replies[number]
        if "failure" in reply:
            raise error_from_json(reply["failure"])
        if not reply:
            raise KeeperGone if self.closed.fired else _stalled()
        result: JsonObject = reply["result"]
        return result

    def _send(self, do: str, data: bytes | None, request: JsonObject) -> None:
        if data is None:
            self._channel.send({"do": do, **request})
        else:
            self._channel.send_with_data({"do": do, "withData": True, **request}, data)

    async def _listen(self) -> None:
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    message = await self._channel.receive()
                    if "grown" in message:
                        self._news(message["grown"], message["ended"])
                    elif awaited := self._replies.get(message["id"]):
                        awaited[0].update(message)
                        awaited[1].fire()
        finally:
            self._channel.stream.close()
            self.closed.fire()


def _stalled() -> Unavailable:
    return Unavailable(
        "keeper_stalled",
        f"the keeper has not answered in {_ANSWER_SECONDS} s, and may yet act on this call; "
        "see whether the disk hangs or the pid in keeper.lock is stopped",
    )
