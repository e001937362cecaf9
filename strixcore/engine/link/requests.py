"""The hub's side of running a change once: it numbers each, and repeats it on the next link."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from strixcore.errors import Unavailable, outcome_unknown
from strixcore.formats.frames import FrameError
from strixcore.formats.shapes import JsonObject

from .. import tasks
from .channel import Channel
from .link import Link

Reach = Callable[[], tasks.Work[tuple[Link, str]]]
"""Gives an open link and the node's boot id, or raises `Unavailable`."""


class Requests:
    """All that one boot of a hub asks of one node."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._numbers = itertools.count(1)
        self._settled: list[int] = []

    async def open(self, request: JsonObject) -> Channel:
        link, _ = await self._reach()
        return _send(link, request)

    async def read(self, request: JsonObject) -> JsonObject:
        """Ask for what is safe to repeat."""
        while True:
            link, _ = await self._reach()
            if (result := await _exchange(link, request)) is not None:
                return result

    async def change(self, request: JsonObject) -> JsonObject:
        """Ask for what must not run twice."""
        link, boot = await self._reach()
        number = next(self._numbers)
        # The node keeps each reply until we say that we have it, which rides on the next change.
        request = {**request, "id": number, "settled": self._settled}
        self._settled = []
        try:
            while (result := await _exchange(link, request)) is None:
                try:
                    link, later_boot = await self._reach()
                except Unavailable as error:
                    raise outcome_unknown(error.message) from None
                if later_boot != boot:
                    raise outcome_unknown("strixd restarted before it answered")
            return result
        finally:
            self._settled.append(number)


def _send(link: Link, request: JsonObject) -> Channel:
    channel = Channel(link.open(), replies=True)
    try:
        channel.send(request)
    except BaseException:
        channel.stream.abort()
        raise
    return channel


async def _exchange(link: Link, request: JsonObject) -> JsonObject | None:
    """The result, or None if the link dropped first."""
    channel = _send(link, request)
    try:
        result = (await channel.receive()).get("result")
        if not isinstance(result, dict):
            raise FrameError("it holds no result")
        return result
    except ConnectionError as error:
        if link.closed.fired:
            return None
        raise Unavailable("bad_reply", f"the node's reply is broken ({error}); update it") from None
    finally:
        # Unless the node has closed the stream already, this cancels its work.
        channel.stream.abort()
