"""One tab's calls, side by side on its WebSocket. Every one goes through the dispatcher.

    {id, op, args}  ->  {id, result} or {id, error}
    and for a stream    {id, message}, any number, before that
    {id, send}          passes a message to a stream
    {id, cancel: true}  ends a call or a stream
    {lock: true}        gives up the tab's token

A tab that does not read is not read from, and its streams stand still.
"""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, is_dataclass
from typing import Any, Literal

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.stream import MemoryStream
from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.formats import frames, jsontext
from strixcore.formats.shapes import JsonObject, ShapeError, from_json
from strixcore.limits import PAGE_CALLS

from ..runtime.websocket import WebSocket


@dataclass(frozen=True)
class _Message:
    id: int = 0
    op: str | None = None
    args: dict[str, Any] | None = None
    send: dict[str, Any] | None = None
    cancel: bool = False
    lock: bool = False


def send(socket: WebSocket, message: JsonObject) -> None:
    socket.send_text(jsontext.dump(message).decode())


class TabCalls:
    def __init__(self, dispatcher: Dispatcher, socket: WebSocket, caller: Caller) -> None:
        self._dispatcher = dispatcher
        self._socket = socket
        self._caller = caller
        self._calls: dict[int, tasks.Task[None]] = {}
        self._channels: dict[int, Channel] = {}

    async def run(self) -> Literal["left", "lock"]:
        try:
            while (data := await self._socket.receive_message()) is not None:
                try:
                    message = from_json(_Message, jsontext.parse(data))
                except ValueError as error:
                    raise BadRequest("bad_message", str(error)) from None
                if message.lock:
                    return "lock"
                await self._take(message)
                await self._socket.drain()
                await tasks.sleep(0)
            return "left"
        finally:
            for task in self._calls.values():
                task.cancel()

    async def _take(self, message: _Message) -> None:
        if message.op is not None:
            try:
                self._start(message.id, self._dispatcher.parse(message.op, message.args or {}))
            except StrixError as error:
                send(self._socket, {"id": message.id, "error": error.to_json()})
        elif message.cancel and (task := self._calls.get(message.id)):
            task.cancel()
        elif message.send is not None and (channel := self._channels.get(message.id)):
            channel.send(message.send)
            with contextlib.suppress(ConnectionError):
                await channel.stream.drain()

    def _start(self, number: int, operation: Operation[Any]) -> None:
        if number in self._calls:
            raise BadRequest("id_in_use", "give each open call an id of its own")
        if len(self._calls) >= PAGE_CALLS:
            raise Unavailable(
                "too_many_calls", f"a tab may have {PAGE_CALLS} calls open; show fewer sessions"
            )
        if operation.spec.streams:
            self._channels[number] = Channel(MemoryStream(), replies=True)
        self._calls[number] = task = tasks.Task(self._answer(number, operation))
        task.done.listen(lambda: self._forget(number))

    def _forget(self, number: int) -> None:
        del self._calls[number]
        if channel := self._channels.pop(number, None):
            channel.stream.close()

    async def _answer(self, number: int, operation: Operation[Any]) -> None:
        result: JsonObject = {}
        try:
            if operation.spec.streams:
                await self._pass_on(number, operation)
            else:
                result = await self._dispatcher.answer(operation, self._caller)
        except StrixError as error:
            send(self._socket, {"id": number, "error": error.to_json()})
        except ConnectionError:
            cut = Unavailable("stream_cut", "the link to its machine broke off")
            send(self._socket, {"id": number, "error": cut.to_json()})
        else:
            send(self._socket, {"id": number, "result": result})

    async def _pass_on(self, number: int, operation: Operation[Any]) -> None:
        near = self._channels[number]
        assert isinstance(near.stream, MemoryStream)
        far = Channel(near.stream.peer)
        serving = tasks.Task(self._dispatcher.stream(operation, self._caller, far), watched=True)
        try:
            while frame := await near.receive_frame():
                if frame[0] == frames.MESSAGE:
                    send(self._socket, {"id": number, "message": _checked(operation, frame[1])})
                    await self._socket.drain()
        finally:
            serving.cancel()


def _checked(operation: Operation[Any], payload: bytes) -> JsonObject:
    """A node's words reach the page only as the JSON that they should be."""
    message = frames.parse_message(payload)
    if is_dataclass(shape := operation.result_shape()):
        try:
            from_json(shape, message.get("result"))
        except ShapeError as error:
            raise Unavailable("bad_reply", f"from the node: {error}; update it") from None
    return message
