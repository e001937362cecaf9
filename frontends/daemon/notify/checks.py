"""Whether an event still holds, now that its wait is over. It asks the sessions and the fleet."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, NoReturn

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch import Call
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.directory import EVENTS_SINCE
from strixcore.engine.dispatch.nodes import LOCAL, Node, predates
from strixcore.engine.ops.listing import List
from strixcore.errors import NotFound, StrixError
from strixcore.limits import EVENTS, GIB
from strixcore.results.events import Event
from strixcore.results.sessions import SessionList

from .rules import ATTENTION_KINDS, is_wanted

_WRITER = "notify: busy nodes"
_ANSWER_SECONDS = 5
_REST_SECONDS = 1
_NAME_CHARS = 100


class Checks:
    def __init__(self, call: Call) -> None:
        self._call, self._log = call, call.sessions.log
        self._busy: set[str] = set((self._log.note(_WRITER) or {}).get("nodes", ()))
        """The nodes that had live sessions when last asked. An offline one cannot be asked."""
        self._stale: set[str] = set()
        self._counting: set[str] = set()
        self._following: tasks.Task[NoReturn] | None = None
        call.dispatcher.listeners.append(self._hear_call)

    def follow_nodes(self, wanted: bool) -> None:
        """Only a target that is told of `node_offline` needs it."""
        if wanted and not self._following:
            self._following = tasks.Task(self._follow())
        elif self._following and not wanted:
            self._following.cancel()
            self._following = None

    async def current(self, event: Event) -> Event | None:
        """The event under today's names, or None if it no longer holds."""
        node = self._node(event.node_id)
        if event.node_id and not node:
            return None
        event = dataclasses.replace(event, node=node.name if node else LOCAL)
        if node and event.kind == "node_offline":
            return event if not node.online and node.node_id in self._busy else None
        if event.kind not in ATTENTION_KINDS or not event.uuid:
            return event
        try:
            with tasks.timeout(_ANSWER_SECONDS):
                # A hub that has just started is still dialling.
                while node and not node.online:
                    await tasks.wait(node.changed)
                view = await self._call.view_of(event.uuid, event.node_id)
        except NotFound:
            return None
        except (TimeoutError, StrixError):
            return event  # As far as anyone knows, it is still wanted.
        if view.liveness == "unreachable":
            return event
        named = dataclasses.replace(event, name=view.name and view.name[:_NAME_CHARS])
        return named if is_wanted(event.kind, view.attention) else None

    def _node(self, node_id: str | None) -> Node | None:
        return next((node for node in self._call.nodes() if node.node_id == node_id), None)

    async def _follow(self) -> NoReturn:
        def concerns(event: Event) -> bool:
            return event.kind in ("started", "exited", "lost", "node_online")

        after = self._log.last
        for node in self._call.nodes():
            self._count_again(node.node_id)
        while True:
            page = self._log.read(after, 2 * EVENTS, GIB, concerns)
            for event in page.events:
                if event.node_id:
                    self._count_again(event.node_id)
                    if event.kind == "started":
                        self._note(event.node_id, busy=True)
            if (after := page.next) == self._log.last:
                await tasks.wait(self._log.grown)

    def _hear_call(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """A node with no events shows its changes only in the calls that make them."""
        if self._following and outcome and operation.spec.changes:
            node = self._node(getattr(operation, "node_id", None))
            if node and predates(node, EVENTS_SINCE):
                self._count_again(node.node_id)

    def _count_again(self, node_id: str) -> None:
        self._stale.add(node_id)
        if node_id not in self._counting:
            self._counting.add(node_id)
            tasks.Task(self._count(node_id))

    async def _count(self, node_id: str) -> None:
        while node_id in self._stale and (node := self._node(node_id)):
            if not node.online:
                await tasks.wait(node.changed)
                continue
            self._stale.remove(node_id)
            with contextlib.suppress(StrixError):
                page = await self._call.invoke(List(node_id=node_id))
                if isinstance(page, SessionList) and node_id not in self._stale:
                    self._note(node_id, busy=not all(view.exited for view in page.sessions))
            await tasks.sleep(_REST_SECONDS)
        self._counting.remove(node_id)

    def _note(self, node_id: str, *, busy: bool) -> None:
        if busy != (node_id in self._busy):
            self._busy ^= {node_id}
            self._busy &= {node.node_id for node in self._call.nodes()}
            self._log.append(_WRITER, {"nodes": sorted(self._busy)})
