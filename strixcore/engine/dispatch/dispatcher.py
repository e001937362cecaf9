"""Runs an operation for a caller: here, or down a link to the machine that it names."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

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
from strixcore.formats.shapes import JsonObject, ShapeError, arg, from_json, members, to_json
from strixcore.home import needs_hub
from strixcore.results.sessions import SessionView

from .. import tasks
from ..caller import Access, Caller, FrontEnd
from ..link.channel import Channel
from ..link.stream import MemoryStream, splice
from ..sessions.session import Session
from ..sessions.table import SessionTable
from .definition import DEFINED, Operation, Routed
from .directory import EVENTS_SINCE, Directory, Origin
from .locating import SessionFinder
from .nodes import LOCAL, Fleet, Node, NodeOffline, find_node, no_answer, predates, too_old

R = TypeVar("R")
S = TypeVar("S")
Listener = Callable[[Caller, Operation[Any], object], None]

# The reply needs a moment too.
_REPLY_MS = 1000
_LATE_REPLY_SECONDS = 0.9

_log = logging.getLogger(__name__)


class Dispatcher:
    """One per daemon."""

    def __init__(
        self,
        sessions: SessionTable,
        operations: Mapping[str, type[Operation[Any]]],
        directory: Directory,
        log_place: str = "`strix hub logs`",
    ) -> None:
        self.sessions = sessions
        self.directory = directory
        self.fleet: Fleet | None = None
        self.services: dict[Any, object] = {}
        """The daemon's parts, under the protocol by which operations ask for them."""
        self.listeners: list[Listener] = []
        """Told of each call from outside: None as it starts, then its result or error, if any."""
        self.operations = operations
        self.front_ends: dict[str, FrontEnd] = {}
        """By name, those that a caller on the socket may stand in for."""
        self._log_place = log_place

    def service(self, protocol: Callable[..., S]) -> S:
        return cast(S, self.services[protocol])

    def parse(self, name: object, arguments: object) -> Operation[Any]:
        shape = self.operations.get(name) if isinstance(name, str) else None
        if shape is None:
            if (elsewhere := DEFINED.get(str(name))) and elsewhere.spec.hub_only:
                raise needs_hub(elsewhere.spec.name)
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
            self._tell_listeners(caller, operation, None)
            result = await call.carry_out(node, operation)
        except BaseException:
            with self._reporting(operation, caller):
                raise
        self._tell_listeners(caller, operation, result)
        return cast(JsonObject, to_json(result))

    async def stream(self, operation: Operation[Any], caller: Caller, channel: Channel) -> None:
        """Run a streaming operation on `channel`, and close it. A failure is its last message."""
        try:
            with self._reporting(operation, caller):
                call = Call(self, caller, channel)
                node, operation = await call.route(operation)
                self._tell_listeners(caller, operation, None)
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
            self._tell_listeners(caller, operation, error)
            raise
        except tasks.Cancelled:
            if not operation.spec.streams:
                self._tell_listeners(caller, operation, Unavailable("caller_left"))
            raise
        except Exception as error:
            if operation.spec.streams and isinstance(error, ConnectionError):
                raise
            _log.exception("%s failed", operation.spec.name)
            fault = Internal(
                "unexpected", f"{type(error).__name__} in Strix; {self._log_place} has the details"
            )
            self._tell_listeners(caller, operation, fault)
            raise fault from None

    def _tell_listeners(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        for listener in () if caller.nested else self.listeners:
            listener(caller, operation, outcome)


class Call:
    """What a handler is given: its caller, the daemon's parts, and a way to call further."""

    __slots__ = ("_channel", "caller", "dispatcher", "latest", "sessions")

    def __init__(self, dispatcher: Dispatcher, caller: Caller, channel: Channel | None = None):
        self.dispatcher = dispatcher
        self.sessions = dispatcher.sessions
        self.caller = caller
        self._channel = channel
        self.latest = self.deadline(None) or math.inf
        """The caller gives up soon after this."""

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
        if reference and reference != LOCAL:
            if not self.dispatcher.fleet:
                raise needs_hub("naming a machine")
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
        """When a wait must end. None waits for as long as the caller's front end can."""
        if (most := self._longest_wait_ms) is not None:
            timeout_ms = most if timeout_ms is None else min(timeout_ms, most)
        return None if timeout_ms is None else tasks.now() + timeout_ms / 1000

    @property
    def directory(self) -> Directory:
        return self.dispatcher.directory

    def origin(self, node: Node) -> Origin:
        """What makes that node's replies fit to pass on."""
        return Origin(node.node_id, self.directory, predates(node, EVENTS_SINCE))

    async def view_of(self, uuid: str, node_id: str | None = None) -> SessionView:
        asked = self.dispatcher.parse("sessions_get", {"uuid": uuid, "nodeId": node_id})
        return cast(SessionView, await self.invoke(asked))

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
        return cast(R, self.received(node, operation, reply))

    def received(self, node: Node | None, operation: Routed[R], reply: object) -> R:
        """A reply, or a message of a stream, checked and fit to pass on."""
        if node is None:
            return from_json(operation.result_shape(), reply)
        try:
            result = from_json(operation.result_shape(), reply)
        except ShapeError as error:
            raise Unavailable("bad_reply", f"from node {node.name}: {error}; update it") from None
        return operation.received(result, self.origin(node))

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
        self.caller.check_access(operation.spec.access, operation.spec.name)
        if not isinstance(operation, Routed):
            if self.caller.front_end.is_link:
                raise Forbidden("not_over_link", f"{operation.spec.name} cannot come over a link")
            return None, operation
        if (most := self._longest_wait_ms) is not None:
            operation = operation.cut_to(most)
        if (reference := operation.named_session()) is None:
            node = self.machine(operation.node_id)
            if node is None or node.node_id == operation.node_id:
                return node, operation
            return node, dataclasses.replace(operation, node_id=node.node_id)
        if operation.node_id is None and reference in self.sessions:
            self.caller.check_machine(None)
            return None, operation
        spec, finder = operation.spec, SessionFinder(self)
        sends = spec.access is not Access.READ and (spec.streams or not spec.despite_adoption)
        node, uuid = await finder.find(reference, operation.node_id, sends_input=sends)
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

    @property
    def _longest_wait_ms(self) -> int | None:
        most = self.caller.front_end.longest_wait_ms
        return None if most is None else most - _REPLY_MS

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
            session, spec = self.sessions.find(operation.uuid), operation.spec
            if spec.access is not Access.READ and not spec.despite_adoption:
                session.input.check_writer(self.caller)
            return cast(R, await operation.run(self, session))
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


# The kinds of operation, by where they run.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OnDaemon(Operation[R]):
    """Runs in the daemon that was called, and never travels down a link."""

    async def run(self, call: Call) -> R:
        raise NotImplementedError


class OnHub(OnDaemon[R]):
    """The hub serves it. So does strixd, to its own sessions, unless it is `hub_only`."""


class OnStrixd(OnDaemon[R]):
    """Only strixd serves it, on its own socket."""


class OnMachine(Routed[R]):
    async def run(self, call: Call) -> R:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OnSession(Routed[R]):
    uuid: str = arg("Session uuid, uuid prefix or name.")
    node_id: str | None = arg("Only look on this node.", default=None)

    def named_session(self) -> str | None:
        return self.uuid

    async def run(self, call: Call, session: Session) -> R:
        raise NotImplementedError
