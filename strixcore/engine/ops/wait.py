"""Waiting on one session, or on the first of many, wherever they are."""

from __future__ import annotations

import dataclasses
import functools
import heapq
from typing import Any, Self

from strixcore.errors import BadRequest, StrixError
from strixcore.limits import LIVE_SESSIONS, TEXT_CHARS
from strixcore.results.sessions import FROM_LAST_INPUT, NOTHING_SEEN, Waited

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnSession, arg, operation
from ..dispatch.locating import SessionFinder
from ..dispatch.nodes import Node
from ..dispatch.retry import GLANCE_SECONDS, retry_while_offline
from ..sessions import waiting
from ..sessions.session import Session
from .sessions import Get

# In `cursors`, the key UUID/EVENT says that this event of that session has been heard of.
_SEEN = "/"
_EVENT_CHARS = 80
_WAITS_A_TURN = 16


@operation("sessions_await", access=Access.READ, tool=False)
class Await(OnSession[Waited]):
    """One session's share of a wait."""

    awaited: waiting.Awaited = arg("")

    async def run(self, call: Call, session: Session) -> Waited:
        return await waiting.Wait(session, self.awaited).result()


@dataclasses.dataclass
class _Target:
    node: Node | None
    uuid: str
    cursor: int | None
    seen: str | None


@operation("sessions_wait", access=Access.READ)
class Wait(OnHub[Waited]):
    """Wait for a session, or the first of several, and get its new output as plain text.

    reason is matched, exited, lost, prompt (with exitCode), notified, needs_input, idle,
    unreachable or timeout. To go on, pass back nextCursor and event, or cursors whole.
    """

    uuid: str | None = arg("Session uuid, uuid prefix or name.", default=None)
    cursor: int | None = arg("Default: where the last input was sent.", default=None)
    seen: str | None = arg("The last result's event, so that it is not repeated.", default=None)
    uuids: list[str] | None = arg("", default=None)
    cursors: dict[str, int] | None = arg("", default=None)
    pattern: str | None = arg("Regular expression; never matches the input's echo.", default=None)
    idle_ms: int | None = arg("Return after this much quiet.", default=None, low=0)
    screen: bool = arg("Match and return the screen, for full-screen programs.", default=False)
    timeout_ms: int = arg("0 only reads.", default=30_000, low=0)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)
    node_id: str | None = arg("Only look on this node.", default=None)

    @classmethod
    def parse(cls, arguments: Any) -> Self:
        """Cursors may also come as a list, in the order of the uuids."""
        if isinstance(arguments, dict):
            uuids, cursors = arguments.get("uuids"), arguments.get("cursors")
            if isinstance(uuids, list) and isinstance(cursors, list) and len(uuids) == len(cursors):
                arguments = {
                    **arguments,
                    "cursors": dict(zip(map(str, uuids), cursors, strict=True)),
                }
        return super().parse(arguments)

    async def run(self, call: Call) -> Waited:
        if bool(self.uuid) == bool(self.uuids) or len(self.uuids or ()) > LIVE_SESSIONS:
            raise BadRequest("bad_argument", f"give either uuid, or up to {LIVE_SESSIONS} uuids")
        deadline = call.deadline(self.timeout_ms)
        assert deadline is not None
        targets = await self._targets(call)
        if len(targets) == 1:
            first = await self._on(call, targets[0], deadline)
        else:
            unplaced = (target for target in targets if target.cursor is None)
            await tasks.gather(_settle_cursor(call, target) for target in unplaced)
            first = await self._first(call, targets, deadline)
        for target in targets:
            if target.uuid == first.uuid and first.reason != "unreachable":
                target.cursor, target.seen = first.next_cursor, first.event or target.seen
        cursors = {each.uuid: each.cursor for each in targets if each.cursor is not None}
        for each in targets if self.uuids or self.cursors else ():
            if each.cursor is not None and each.seen not in (None, NOTHING_SEEN):
                cursors[f"{each.uuid}{_SEEN}{each.seen}"] = each.cursor
        return dataclasses.replace(first, cursors=cursors)

    async def _targets(self, call: Call) -> list[_Target]:
        cursors, finder, targets = self.cursors or {}, SessionFinder(call), {}
        seen = dict(key.partition(_SEEN)[::2] for key in cursors if _SEEN in key)
        for reference in self.uuids or [self.uuid or ""]:
            if _SEEN in reference and reference.partition(_SEEN)[0] in seen:
                continue  # The caller has taken the keys of `cursors` for its uuids.
            node, uuid = await finder.find(reference, self.node_id, sends_input=False)
            call.caller.check_machine(node.node_id if node else None)
            if node and not call.caller.front_end.live_view:
                node.ask_for()
            if node is not None and uuid not in call.directory.bindings:
                uuid = (await call.invoke(Get(uuid=uuid, node_id=node.node_id))).uuid
            cursor = cursors.get(reference, cursors.get(uuid, self.cursor))
            if cursor is None or cursor == FROM_LAST_INPUT:
                targets[uuid] = _Target(node, uuid, None, self.seen or NOTHING_SEEN)
            else:
                targets[uuid] = _Target(node, uuid, cursor, seen.get(uuid, self.seen))
        return list(targets.values())

    async def _on(self, call: Call, target: _Target, deadline: float) -> Waited:
        def share(timeout_ms: int) -> Await:
            awaited = waiting.Awaited(
                cursor=target.cursor,
                seen=target.seen,
                pattern=self.pattern,
                idle_ms=self.idle_ms,
                screen=self.screen,
                timeout_ms=timeout_ms,
                max_chars=self.max_chars,
            )
            node_id = target.node.node_id if target.node else None
            return Await(uuid=target.uuid, node_id=node_id, awaited=awaited)

        outcome = await retry_while_offline(call, target.node, share, deadline, self.max_chars)
        if isinstance(outcome, Waited):
            event = outcome.event or target.seen or NOTHING_SEEN
            return dataclasses.replace(outcome, uuid=target.uuid, event=event[:_EVENT_CHARS])
        return Waited(
            uuid=target.uuid,
            reason="unreachable",
            next_cursor=FROM_LAST_INPUT if target.cursor is None else target.cursor,
            event=target.seen,
            hint=outcome.message,
        )

    async def _first(self, call: Call, targets: list[_Target], deadline: float) -> Waited:
        """The first news. With none, a timeout; or an old end, once all have ended."""
        waits: list[tasks.Task[Waited]] = []
        ended: list[int] = []
        one_ended = tasks.Signal()
        try:
            for _ in targets:
                while not ended and len(waits) < len(targets):
                    # A few at a time, so that others get their turn, and the first may be enough.
                    for target in targets[len(waits) : len(waits) + _WAITS_A_TURN]:
                        wait = tasks.Task(self._on(call, target, deadline), watched=True)
                        wait.done.listen(functools.partial(heapq.heappush, ended, len(waits)))
                        wait.done.listen(one_ended.fire)
                        waits.append(wait)
                    await tasks.sleep(0)
                while not ended:
                    await tasks.wait(one_ended)
                index = heapq.heappop(ended)
                if _is_news(result := waits[index].result(), targets[index]):
                    return result
            order = ["unreachable", "timeout", "exited", "lost"]
            return min((w.result() for w in waits), key=lambda r: order.index(r.reason))
        finally:
            for wait in waits:
                wait.cancel()


def _is_news(result: Waited, target: _Target) -> bool:
    if result.reason in ("exited", "lost"):
        return not (target.seen == result.event and result.next_cursor == target.cursor)
    return result.reason not in ("timeout", "unreachable")


async def _settle_cursor(call: Call, target: _Target) -> None:
    """Find where a session's wait starts, so that `cursors` has it even if another wins."""
    if target.node is None:
        target.cursor = call.sessions.find(target.uuid).input.cursor
        return
    try:
        with tasks.timeout(GLANCE_SECONDS):
            view = await call.invoke(Get(uuid=target.uuid))
    except (TimeoutError, StrixError):
        return
    if view.liveness != "unreachable":
        target.cursor = view.input_cursor
