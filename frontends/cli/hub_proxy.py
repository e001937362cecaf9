"""The hub's dispatcher as `strix mcp` sees it: started on demand, and reached by its socket."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
from typing import Any, cast

from strixcore.client.connection import ConnectionLost, connect_hub, own_environment
from strixcore.engine import ops, tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch import OnHub, OnStrixd
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.link.channel import Channel
from strixcore.engine.ops.agents import Answer, Ask, Start
from strixcore.errors import HubUnavailable
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject
from strixcore.home import is_in_node, own_socket
from strixcore.limits import MCP_WAIT_MS

from ..runtime.sockets import connect_unix

# After the hub's own limit, and before clients give up.
_GRACE_SECONDS = 5
_REPLY_MS = 2_000
_WAITS = ("timeout_ms", "wait_ms")
_TRIES = 5


class HubProxy:
    """Each call has its own connection, so calls overlap and cancelling one just closes it."""

    def __init__(self, home: str) -> None:
        self.operations = ops.served_with(OnStrixd if is_in_node(home) else OnHub)
        self._home = home
        self._starting = tasks.Lock()
        self._start_ended = -math.inf

    def was_starting_since(self, moment: float) -> bool:
        return self._start_ended >= moment

    async def answer(self, operation: Operation[Any], caller: Caller) -> JsonObject:
        most_ms = _longest_wait(operation, caller)
        front_end = dataclasses.replace(caller.front_end, longest_wait_ms=most_ms)
        caller = dataclasses.replace(caller, front_end=front_end)
        try:
            with tasks.timeout(most_ms / 1000 + _GRACE_SECONDS):
                return await self._ride_out_restarts(operation, caller)
        except TimeoutError:
            raise HubUnavailable(
                "not_answering", "the hub did not answer; `strix doctor` may say why"
            ) from None

    async def _ride_out_restarts(self, operation: Operation[Any], caller: Caller) -> JsonObject:
        began, most_ms = tasks.now(), _longest_wait(operation, caller)
        # With a key, a change is made once however often it is sent.
        if has_key := isinstance(operation, Start | Ask | Answer):
            operation = dataclasses.replace(cast(Any, operation), key=os.urandom(12).hex())
        for _ in range(_TRIES):
            channel = await self._connect()
            with contextlib.closing(channel.stream):
                try:
                    shorter = _less_time(operation, tasks.now() - began, most_ms)
                    channel.send(_request(shorter, caller))
                    result: JsonObject = (await channel.receive())["result"]
                    return result
                except (ConnectionError, frames.FrameError):
                    # A change may have been made, and must not be made twice.
                    if operation.spec.changes and not has_key:
                        break
            if has_key:
                operation = dataclasses.replace(cast(Any, operation), resent=True)
        raise ConnectionLost

    async def _connect(self) -> Channel:
        if channel := await self._connect_if_running():
            return channel
        async with self._starting:
            while not (channel := await self._connect_if_running()):
                self._start_ended = math.inf
                try:
                    await tasks.offload(self._start_hub)
                finally:
                    self._start_ended = tasks.now()
            return channel

    async def _connect_if_running(self) -> Channel | None:
        try:
            channel = Channel(await connect_unix(own_socket(self._home)), replies=True)
        except OSError:
            return None
        try:
            await channel.receive()  # The greeting.
        except BaseException as error:
            channel.stream.close()
            if isinstance(error, ConnectionError):
                return None
            raise
        return channel

    def _start_hub(self) -> None:
        connect_hub(self._home, "mcp").close()


def _longest_wait(operation: Operation[Any], caller: Caller) -> int:
    """A call that asks for no long wait is not left for an hour with a daemon that has frozen."""
    most = caller.front_end.longest_wait_ms or MCP_WAIT_MS
    waits = [getattr(operation, name, 0) for name in _WAITS]
    return min(most, max(MCP_WAIT_MS, *(most if ms is None else ms + _REPLY_MS for ms in waits)))


def _less_time(
    operation: Operation[Any], spent: float, most_ms: int = MCP_WAIT_MS
) -> Operation[Any]:
    """The same call, ending when it would have if the hub had been up all along."""
    if spent < 0.1:
        return operation
    shorter = {
        name: max(1, min(asked, most_ms - 500) - round(spent * 1000))
        for name in _WAITS
        if (asked := getattr(operation, name, None))
    }
    return dataclasses.replace(operation, **shorter)


def _request(operation: Operation[Any], caller: Caller) -> JsonObject:
    return {
        "v": frames.VERSION,
        "op": operation.spec.name,
        "args": operation.arguments(),
        "caller": caller.name,
        "door": caller.front_end.name,
        "longestWaitMs": caller.front_end.longest_wait_ms,
        **own_environment(operation.spec.name),
    }
