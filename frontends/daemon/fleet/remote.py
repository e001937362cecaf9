"""One node as the hub sees it: a link that is kept up, and calls that ride out its drops."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from strixcore.engine import tasks
from strixcore.engine.dispatch.nodes import NodeOffline
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import new_boot, receive_hello, send_hello
from strixcore.engine.link.link import Link
from strixcore.engine.link.requests import Requests
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.link.timing import Timing
from strixcore.errors import Forbidden, StrixError, Unavailable
from strixcore.formats import clock
from strixcore.formats.shapes import JsonObject
from strixcore.results.nodes import NodeView
from strixcore.system import WSL_ADVICE, with_network_advice
from strixcore.trust.identity import Identity

from .peers import NodeRecord
from .ssh_logins import Dials, LoginRefused, Refusals, SshAgent

_LONGEST_CAUSE = 300
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinkContext:
    """What all of a hub's links have in common."""

    identity: Identity
    timing: Timing
    dial: Callable[[NodeRecord, float], tasks.Work[ByteStream]]
    """Opens a pipe to a node. A relay may hold the call that many seconds, until the node comes."""
    records_changed: Callable[[], None]
    ssh_agent: SshAgent
    ssh_dials: Dials


class RemoteNode:
    def __init__(self, record: NodeRecord, hub: LinkContext) -> None:
        self.record = record
        self.changed = tasks.Signal()
        self.failed = tasks.Signal()
        """Fires when a try at the link fails."""
        self.last_error: str | None = None
        self._hub = hub
        self._boot = new_boot()
        self._link: Link | None = None
        self._node_boot = ""
        self._hello_trip = 0.0
        self._dropped = tasks.now()
        self._fail_at_once = False
        """Whether waiting for the link is pointless."""
        self._wanted = tasks.Signal()
        self._went_silent = False
        """Whether the last link, or a try since, ended for want of any answer."""
        self._refusals = Refusals(hub.timing)
        self._held_back = False
        """Whether no try is under way or near, after a refused login."""
        self._requests = Requests(self.reach)
        self._linking = tasks.Task(self._keep_linked())

    @property
    def node_id(self) -> str:
        return self.record.node_id

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def version(self) -> str | None:
        return self.record.version

    @property
    def online(self) -> bool:
        return self._link is not None and not self._link.closed.fired

    async def call(self, request: JsonObject, *, changes: bool) -> JsonObject:
        if changes:
            self.ask_for()
        return await (self._requests.change if changes else self._requests.read)(request)

    async def open(self, request: JsonObject) -> Channel:
        return await self._requests.open(request)

    async def reach(self) -> tuple[Link, str]:
        """The link and the node's boot id. It is waited for only just after a drop."""
        while self._link is None or self._link.closed.fired:
            self.retry_soon()
            deadline = self._dropped + self._hub.timing.grace
            if self._fail_at_once or tasks.now() >= deadline:
                raise self._offline()
            await tasks.wait(self.changed, self.failed, deadline=deadline)
        return self._link, self._node_boot

    def retry_soon(self) -> None:
        self._wanted.fire()

    def ask_for(self) -> None:
        if self._held_back:
            self._refusals.note_request()
            self._dropped, self._fail_at_once = tasks.now(), False
            self.retry_soon()

    def close(self, cause: str) -> None:
        self._linking.cancel()
        self._fail_at_once, self._held_back = True, False
        if self._link:
            self._link.close(cause)
        self.last_error = cause
        self.changed.fire()

    def view(self) -> NodeView:
        record, link = self.record, self._link
        trip = link and (link.multiplexer.round_trip or self._hello_trip)
        seen = _last_heard(link) if link else record.last_seen
        return NodeView(
            node_id=record.node_id,
            name=record.name,
            online=self.online,
            via="ssh" if record.ssh else "relay",
            version=record.version,
            os=record.os,
            last_seen=clock.iso(seen) if seen else None,
            rtt_ms=round(trip * 1000, 1) if trip else None,
            last_error=None if self.online else self._cause(),
            forward_agent=record.forward_agent,
        )

    async def _keep_linked(self) -> None:
        timing, hold = self._hub.timing, 0.0
        while True:
            started, absent = tasks.now(), False
            try:
                await self._carry(await self._secure(hold))
            except LoginRefused as refusal:
                self._note_failure(refusal)
                self._refusals.note_refusal(refusal, tasks.now())
                await self._hold_back()
                continue
            except (StrixError, OSError) as error:
                absent = isinstance(error, StrixError) and error.code == "peer_offline"
                self._note_failure(error)
            pause = timing.pause(tasks.now() - self._dropped)
            # The relay does the waiting for an absent node, which is linked as soon as it comes.
            hold = pause if absent else 0
            await tasks.wait(deadline=started + min(pause, timing.retry / 2))
            if not absent:
                await tasks.wait(self._wanted, deadline=started + pause)

    async def _hold_back(self) -> None:
        """Return when there is a reason to log in again, and its time has come."""
        refusals, agent = self._refusals, self._hub.ssh_agent
        self._held_back = True
        while True:
            look = None
            if refusals.keys_matter and agent.path:
                refusals.note_keys(await agent.keys())
                look = refusals.next_look_at_keys(tasks.now())
            due = refusals.next_try()
            if due is not None and due <= tasks.now() + self._hub.timing.retry:
                break
            self._fail_at_once = True
            self.failed.fire()
            soonest = min(filter(None, (due, look)), default=None)
            await tasks.wait(self._wanted, agent.heard_of, deadline=soonest)
        self._dropped, self._fail_at_once, self._held_back = tasks.now(), False, False
        await tasks.wait(deadline=due)

    async def _secure(self, hold: float) -> ByteStream:
        """One long try, for a slow path. Beside it go short ones, for a path that was dead."""
        hub, timing = self._hub, self._hub.timing
        pipes: list[ByteStream] = []
        by_ssh = self.record.ssh is not None

        async def attempt(hold: float, seconds: float) -> tuple[ByteStream, ByteStream]:
            async with hub.ssh_dials.place() if by_ssh else contextlib.nullcontext():
                with tasks.timeout(hold + seconds):
                    pipes.append(pipe := await hub.dial(self.record, hold))
                    return pipe, (await pinning.connect(pipe, hub.identity, self.node_id)).stream

        async def short_attempts() -> tuple[ByteStream, ByteStream]:
            due = tasks.now() + hold
            while True:
                due += max(1.5 * timing.retry, timing.pause(tasks.now() - self._dropped))
                await tasks.wait(deadline=due)
                # A server that is only slow would count each abandoned login against the user.
                if by_ssh and (self._refusals or hub.ssh_dials.full or not self._went_silent):
                    continue
                try:
                    return await attempt(0, 1.5 * timing.retry)
                except LoginRefused:
                    raise
                except (StrixError, OSError):
                    pass

        try:
            winner, secured = await tasks.race(attempt(hold, timing.dead), short_attempts())
            pipes.remove(winner)
            return secured
        finally:
            for pipe in pipes:
                pipe.abort()

    async def _carry(self, stream: ByteStream) -> None:
        try:
            channel, asked = Channel(stream), tasks.now()
            with tasks.timeout(self._hub.timing.dead):
                send_hello(channel, self._boot)
                hello = await receive_hello(channel)
            self._hello_trip, self._node_boot = tasks.now() - asked, hello.boot
            self.record.version, self.record.os = hello.version, hello.os
            self.record.wsl, self.record.last_seen = hello.wsl, time.time()
            link = self._link = Link(stream, self._hub.timing)
            link.closed.listen(lambda: self._note_drop(link))
            self.last_error, self._fail_at_once = None, False
            self._refusals = Refusals(self._hub.timing)
            _log.info("node %s is online", self.name)
            self._hub.records_changed()
            self.changed.fire()
            await link.run(channel.take_rest())
        finally:
            stream.abort()

    def _note_drop(self, link: Link) -> None:
        self._link, self._dropped = None, tasks.now()
        self._went_silent = self._dropped >= link.last_heard + self._hub.timing.dead
        self.record.last_seen = _last_heard(link)
        self.last_error = f"the link dropped: {link.cause}"
        _log.info("node %s is offline: %s", self.name, link.cause)
        self._hub.records_changed()
        self.changed.fire()

    def _note_failure(self, error: StrixError | OSError) -> None:
        if isinstance(error, StrixError):
            cause = error.message or error.code
        elif isinstance(error, TimeoutError):
            cause = f"no answer in {self._hub.timing.dead:g} s"
            self._went_silent = True
        else:
            cause = error.strerror or str(error) or "the connection was cut"
        # The words may be an untrusted peer's.
        cause = "".join(c if c.isprintable() else " " for c in cause[:_LONGEST_CAUSE])
        cause = with_network_advice(cause)
        if cause != self.last_error:
            _log.info("cannot reach node %s: %s", self.name, cause)
        self.last_error, self._fail_at_once = cause, isinstance(error, (Forbidden, LoginRefused))
        self.failed.fire()

    def _cause(self) -> str:
        cause = self.last_error or "still connecting"
        # A refusal comes from a machine that is up, and other advice is surer than this.
        is_absent = self.last_error and not (self._fail_at_once or self._held_back)
        if self.record.wsl and is_absent:
            return f"{cause.partition('; ')[0]}; it is on WSL, and {WSL_ADVICE}"
        return cause

    def _offline(self) -> Unavailable:
        seen = self.record.last_seen
        when = f"last seen {clock.span(time.time() - seen)} ago" if seen else "never seen"
        cause, route = self._cause(), self.record.ssh
        step = f"try `ssh {route.destination}`" if route else "run `strixd status` there"
        if self._held_back and (due := self._refusals.next_try()):
            step += (
                f". So that sshd does not ban you, the hub's next login is in "
                f"{clock.span(due - tasks.now())}; adding the node again tries at once"
            )
        # A cause of our own wording ends in its next step.
        advised = cause if "; " in cause else f"{cause}; {step}"
        return NodeOffline("node_offline", f"node {self.name!r} is offline ({when}): {advised}")


def _last_heard(link: Link) -> float:
    return time.time() - (tasks.now() - link.last_heard)
