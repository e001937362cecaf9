"""Runs an operation for a caller: here, or down a link to the machine that it names."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from strixcore.errors import (
    BadRequest,
    Forbidden,
    Internal,
    StrixError,
    Unavailable,
    did_you_mean,
    outcome_unknown,
)
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject, ShapeError, from_json, members, to_json
from strixcore.limits import MCP_WAIT_MS

from .. import ops, tasks
from ..caller import Caller, Door
from ..link.channel import Channel
from ..link.stream import MemoryStream, splice
from .definition import OnDaemon, OnHub, OnMachine, OnSession, Operation, Routed
from .directory import EVENTS_SINCE, Directory, Origin
from .locating import SessionFinder
from .nodes import LOCAL, Fleet, Node, NodeOffline, find_node, no_answer, predates, too_old

if TYPE_CHECKING:
    from ..sessions.table import SessionTable

R = TypeVar("R")
S = TypeVar("S")
Observer = Callable[[Caller, Operation[Any], object], None]

# The reply needs a moment too.
_LONGEST_MCP_WAIT_MS = MCP_WAIT_MS - 1000
_LATE_REPLY_SECONDS = 0.9

_log = logging.getLogger(__name__)


class Dispatcher:
    """One per daemon. `own` is the kind of operation that it alone serves."""

    def __init__(self, sessions: SessionTable, own: type[OnDaemon[Any]], directory: Directory):
        self.sessions = sessions
        self.directory = directory
        self.fleet: Fleet | None = None
        self.services: dict[Any, object] = {}
        """The daemon's parts, under the protocol by which operations ask for them."""
        self.observers: list[Observer] = []
        """Told of each call from outside: None as it starts, then its result or error, if any."""
        self.operations = ops.served_with(own)
        self._log_place = "`strix hub logs`" if own is OnHub else "daemon.log on the node"

    def service(self, protocol: Callable[..., S]) -> S:
        return cast(S, self.services[protocol])

    def parse(self, name: object, arguments: object) -> Operation[Any]:
        shape = self.operations.get(name) if isinstance(name, str) else None
        if shape is None:
            hint = did_you_mean(str(name), list(self.operations))
            raise BadRequest(
                "unknown_operation",
                f"there is no {str(name)[:80]!r}{hint}; if it is new, update the daemon",
            )
        return shape.parse(arguments)

    async def answer(self, operation: Operation[Any], caller: Caller) -> JsonObject:
        """A front end's way in. Every failure is a `StrixError`."""
        call = Call(self, caller)
        try:
            node, operation = await call.route(operation)
            self._observe(caller, operation, None)
            result = await call.carry_out(node, operation)
        except BaseException:
            with self._reporting(operation, caller):
                raise
        self._observe(caller, operation, result)
        return cast(JsonObject, to_json(result))

    async def stream(self, operation: Operation[Any], caller: Caller, channel: Channel) -> None:
        """Run a streaming operation on `channel`, and close it. A failure is its last message."""
        try:
            with self._reporting(operation, caller):
                call = Call(self, caller, channel)
                node, operation = await call.route(operation)
                self._observe(caller, operation, None)
                await call.serve(node, operation)
        except StrixError as error:
            channel.send_error(error)
        except (ConnectionError, tasks.Cancelled):
            channel.stream.abort()
            raise
        finally:
            channel.stream.close()

    @contextlib.contextmanager
    def _reporting(self, operation: Operation[Any], caller: Caller) -> Iterator[None]:
        try:
            yield
        except StrixError as error:
            self._observe(caller, operation, error)
            raise
        except tasks.Cancelled:
            if not operation.spec.streams:
                self._observe(caller, operation, Unavailable("caller_left"))
            raise
        except Exception as error:
            if operation.spec.streams and isinstance(error, ConnectionError):
                raise
            _log.exception("%s failed", operation.spec.name)
            fault = Internal(
                "unexpected", f"{type(error).__name__} in Strix; {self._log_place} has the details"
            )
            self._observe(caller, operation, fault)
            raise fault from None

    def _observe(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        for observer in () if caller.nested else self.observers:
            observer(caller, operation, outcome)


class Call:
    """What a handler is given: its caller, the daemon's parts, and a way to call further."""

    __slots__ = ("_channel", "caller", "dispatcher", "latest", "sessions")

    def __init__(self, dispatcher: Dispatcher, caller: Caller, channel: Channel | None = None):
        self.dispatcher = dispatcher
        self.sessions = dispatcher.sessions
        self.caller = caller
        self._channel = channel
        self.latest = self.deadline(None) or math.inf
        """The caller's door closes soon after this."""

    @property
    def channel(self) -> Channel:
        assert self._channel is not None, "only a streaming operation has a channel"
        return self._channel

    def service(self, protocol: Callable[..., S]) -> S:
        return self.dispatcher.service(protocol)

    def nodes(self) -> Sequence[Node]:
        """Every paired node, whether or not the caller may reach it."""
        return self.dispatcher.fleet.nodes() if self.dispatcher.fleet else ()

    def machine(self, reference: str | None) -> Node | None:
        """The node that the caller names and may reach, or None for this machine."""
        if reference and reference != LOCAL and self.dispatcher.fleet:
            self.dispatcher.fleet.load()
        try:
            node = find_node(self.nodes(), reference)
        except StrixError:
            # Look again, so that the error names only nodes that the caller may reach.
            reaches = self.caller.grant.reaches
            node = find_node([each for each in self.nodes() if reaches(each.node_id)], reference)
        self.caller.check_machine(node.node_id if node else None)
        return node

    def deadline(self, timeout_ms: int | None) -> float | None:
        """When a wait must end. None waits for ever, except over MCP."""
        if self.caller.door is Door.MCP:
            most = _LONGEST_MCP_WAIT_MS
            timeout_ms = most if timeout_ms is None else min(timeout_ms, most)
        return None if timeout_ms is None else tasks.now() + timeout_ms / 1000

    async def invoke(self, operation: Operation[R]) -> R:
        """Run an operation wherever it belongs, with this caller's rights."""
        return await self.carry_out(*await self.route(operation))

    async def carry_out(self, node: Node | None, operation: Operation[R]) -> R:
        """Run an operation that `route` has let through."""
        if node is None:
            return await self._run_here(operation)
        assert isinstance(operation, Routed)
        try:
            reply = await self._ask(node, operation)
        except NodeOffline as error:
            return cast(R, operation.unreachable(node, error))
        try:
            result = from_json(operation.result_shape(), reply)
        except ShapeError as error:
            raise Unavailable("bad_reply", f"from node {node.name}: {error}; update it") from None
        origin = Origin(node.node_id, self.dispatcher.directory, predates(node, EVENTS_SINCE))
        return cast(R, operation.received(result, origin))

    async def open(self, operation: Operation[Any]) -> Channel:
        """Start a streaming operation wherever it belongs. The caller closes the channel."""
        node, routed = await self.route(operation)
        if node is not None:
            return await node.open(self._request(node, routed))
        near, caller = MemoryStream(), dataclasses.replace(self.caller, nested=True)

        async def serve() -> None:
            with contextlib.suppress(ConnectionError):
                await self.dispatcher.stream(operation, caller, Channel(near.peer))

        tasks.Task(serve())
        return Channel(near, replies=True)

    async def route(self, operation: Operation[R]) -> tuple[Node | None, Operation[R]]:
        """Check the caller's rights, and name the operation's machine and session exactly."""
        self.caller.check_access(operation.spec)
        if not isinstance(operation, Routed):
            if self.caller.door is Door.LINK:
                raise Forbidden("not_over_link", f"{operation.spec.name} cannot come over a link")
            return None, operation
        if self.caller.door is Door.MCP:
            operation = operation.cut_to(_LONGEST_MCP_WAIT_MS)
        if (reference := operation.named_session()) is None:
            node = self.machine(operation.node_id)
            if node is None or node.node_id == operation.node_id:
                return node, operation
            return node, dataclasses.replace(operation, node_id=node.node_id)
        if operation.node_id is None and reference in self.sessions:
            self.caller.check_machine(None)
            return None, operation
        node, uuid = await SessionFinder(self).find(reference, operation.node_id)
        node_id = node.node_id if node else None
        self.caller.check_machine(node_id)
        return node, dataclasses.replace(cast(Any, operation), uuid=uuid, node_id=node_id)

    async def serve(self, node: Node | None, operation: Operation[Any]) -> None:
        """Run a routed streaming operation on this call's channel."""
        if node is None:
            await self._run_here(operation)
            return
        far = await node.open(self._request(node, operation))
        far.stream.write(self.channel.take_rest())
        await splice(self.channel.stream, far.stream)

    async def _ask(self, node: Node, operation: Operation[Any]) -> JsonObject:
        """A link may freeze late in a long wait, or drop and have the wait begin again."""
        changes = operation.spec.changes
        if self.latest == math.inf:
            return await node.call(self._request(node, operation), changes=changes)
        try:
            with tasks.timeout(self.latest + _LATE_REPLY_SECONDS - tasks.now()):
                return await node.call(self._request(node, operation), changes=changes)
        except TimeoutError:
            if changes:
                raise outcome_unknown(f"node {node.name} did not answer in time") from None
            raise no_answer(node) from None

    async def _run_here(self, operation: Operation[R]) -> R:
        if isinstance(operation, OnSession):
            return cast(R, await operation.run(self, self.sessions.find(operation.uuid)))
        assert isinstance(operation, (OnMachine, OnDaemon))
        return cast(R, await operation.run(self))

    def _request(self, node: Node, operation: Operation[Any]) -> JsonObject:
        arguments, known = operation.arguments(), members(type(operation))
        needs = {key: known[key].field.metadata.get("since") for key in arguments}
        for what, since in {operation.spec.name: operation.spec.since, **needs}.items():
            if since and node.online and predates(node, since):
                raise too_old(node, what)
        arguments.pop("nodeId", None)
        return {
            "v": frames.VERSION,
            "op": operation.spec.name,
            "args": arguments,
            "caller": self.caller.name,
            "client": self.caller.client,
        }
