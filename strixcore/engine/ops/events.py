"""Reading the fleet's events, and the hub's following of each node's into its own log."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import time

from strixcore.errors import StrixError
from strixcore.formats.clock import iso
from strixcore.limits import EVENT_MESSAGE_CHARS, EVENTS_A_READ, LIVE_SESSIONS, MIB, UNLIMITED
from strixcore.results.events import Event, EventKind, Events

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, Origin, arg, operation
from ..dispatch.directory import EVENTS_SINCE
from ..dispatch.locating import SessionFinder
from ..dispatch.nodes import LOCAL, Node, predates, too_old
from ..sessions.events import GAP, EventLog

_PAGE = 100
# With its keys, a page of this size fits in what MCP clients take.
_PAGE_BYTES = 14_000
_NODE_KINDS = ("node_offline", "node_online")
# A node that is still being dialled as the hub starts is not offline yet.
_FIRST_LINK_SECONDS = 10
# So that one node can neither keep the hub busy nor empty its log in a moment.
_NODE_EVENTS_A_SECOND = 1_000
_RETRY_SECONDS = 5
_WORD_CHARS = 100
_log = logging.getLogger(__name__)


@operation("events_read", access=Access.READ, omit_nulls=True)
class Read(OnHub[Events]):
    """What has happened to sessions and nodes, on every machine. It waits while there is nothing.

    Pass back next as after, and no event is missed or given twice.
    """

    after: int | None = arg("Default: now. 0 is the oldest that is kept.", default=None, low=0)
    node_id: str | None = arg("Only this machine's.", default=None, alias="node")
    uuids: list[str] | None = arg("Only these sessions'.", default=None)
    kinds: list[EventKind] | None = arg("", default=None)
    timeout_ms: int = arg("0 only reads.", default=30_000, low=0)
    limit: int = arg("", default=_PAGE, low=1, high=EVENTS_A_READ, tool=False)

    async def run(self, call: Call) -> Events:
        log, deadline = call.sessions.log, call.deadline(self.timeout_ms)
        after = log.last if self.after is None else self.after
        machines, sessions = await self._scope(call)
        kinds = {GAP, *(self.kinds or ())}

        def is_named(event: Event) -> bool:
            return (event.node_id, event.uuid) in sessions or (
                event.node_id,
                event.name,
            ) in sessions

        def wanted(event: Event) -> bool:
            return (
                (machines is None or event.node_id in machines)
                and (not self.kinds or event.kind in kinds)
                and (not sessions or event.kind == GAP or is_named(event))
            )

        size = _PAGE_BYTES if self.limit <= _PAGE else MIB
        while True:
            page = log.read(after, self.limit, size, wanted)
            if page.events or page.missed or not await tasks.wait(log.grown, deadline=deadline):
                return dataclasses.replace(page, events=_with_names(call, page.events))
            after = page.next

    async def _scope(
        self, call: Call
    ) -> tuple[frozenset[str | None] | None, set[tuple[str | None, str]]]:
        """The machines, if not all; and uuids and names, each with its machine, if not all.

        A name stands for every session of that name there, the next one too.
        """
        places: list[Node | None] = [call.machine(self.node_id)] if self.node_id else []
        finder, sessions = SessionFinder(call), set()
        for reference in (self.uuids or ())[:LIVE_SESSIONS]:
            node, uuid = await finder.find_even_if_pruned(reference, self.node_id)
            call.caller.check_machine(node.node_id if node else None)
            places.append(node)
            node_id = node.node_id if node else None
            sessions.update([(node_id, uuid), (node_id, reference)])
        only_of_nodes = self.kinds and set(self.kinds) <= set(_NODE_KINDS)
        for node in filter(None, places):
            if predates(node, EVENTS_SINCE) and not only_of_nodes:
                raise too_old(node, self.spec.name)
        if self.node_id:
            return frozenset([places[0].node_id if places[0] else None]), sessions
        return call.caller.grant.machines, sessions


def _with_names(call: Call, events: list[Event]) -> list[Event]:
    """A node may have been renamed. One that has been removed keeps the name that it had."""
    names: dict[str | None, str] = {node.node_id: node.name for node in call.nodes()}
    names[None] = LOCAL
    return [dataclasses.replace(e, node=names.get(e.node_id, e.node)) for e in events]


@operation("events_follow", access=Access.READ, tool=False)
class Follow(OnMachine[Events]):
    """One machine's own log, for its hub. With no `after` it gives the newest number at once."""

    after: int | None = arg("", default=None, low=0)
    timeout_ms: int = arg("", default=UNLIMITED, low=0)

    async def run(self, call: Call) -> Events:
        log = call.sessions.log
        if self.after is None:
            return Events(events=[], next=log.last, missed=False)
        if self.after == log.last:
            await tasks.wait(log.grown, deadline=call.deadline(self.timeout_ms))
        # A hub's log has its nodes' events too, which are not this machine's.
        return log.read(self.after, EVENTS_A_READ, MIB, lambda event: event.node_id is None)

    def received(self, result: Events, origin: Origin) -> Events:
        own = [
            origin.vouch(_bounded(event))
            for event in result.events[:EVENTS_A_READ]
            if event.kind not in (*_NODE_KINDS, GAP) and event.uuid and origin.owns(event.uuid)
        ]
        return dataclasses.replace(result, events=own)


def _bounded(event: Event) -> Event:
    return dataclasses.replace(
        event,
        kind=event.kind[:_WORD_CHARS],
        name=event.name and event.name[:_WORD_CHARS],
        message=event.message and event.message[:EVENT_MESSAGE_CHARS],
    )


class NodeFollower:
    """Copies a node's events into the hub's log, each once, and adds its comings and goings."""

    def __init__(self, call: Call, node: Node) -> None:
        self._call, self._node = call, node
        self._log: EventLog = call.sessions.log
        self._writer = f"node {node.node_id}"
        note = self._log.note(self._writer) or {}
        self._after: int | None = note.get("after")
        self._online: bool | None = note.get("online")

    async def run(self) -> None:
        node = self._node
        if not node.online:
            await tasks.wait(node.changed, deadline=tasks.now() + _FIRST_LINK_SECONDS)
        while True:
            if self._online != node.online:
                self._online = node.online
                self._store([self._about_node("node_online" if node.online else "node_offline")])
            with contextlib.suppress(ConnectionResetError), tasks.unless(node.changed):
                if node.online and not predates(node, EVENTS_SINCE):
                    await self._follow()
                elif node.online and self._after is None:
                    # Once it is updated, all that its new log holds is news.
                    self._after = 0
                    self._store([])
                await tasks.wait()

    async def _follow(self) -> None:
        node, directory = self._node, self._call.directory
        while True:
            try:
                page = await self._call.carry_out(node, Follow(after=self._after))
            except StrixError as error:
                if node.online:
                    _log.warning("cannot follow the events of %s: %s", node.name, error)
                await tasks.sleep(_RETRY_SECONDS)
                continue
            events = [self._about_node(GAP)] * page.missed + page.events
            for number, event in enumerate(events, self._log.last + 1):
                if event.uuid and event.kind in ("started", "exited", "lost"):
                    directory.note_end(event.uuid, 0 if event.kind == "started" else number)
            is_first, self._after = self._after is None, max(page.next, 0)
            self._store([dataclasses.replace(event, node=node.name) for event in events])
            if not is_first:
                await tasks.sleep(len(page.events) / _NODE_EVENTS_A_SECOND or 1)

    def _about_node(self, kind: str) -> Event:
        node = self._node
        return Event(kind=kind, time=iso(time.time()), node=node.name, node_id=node.node_id)

    def _store(self, events: list[Event]) -> None:
        self._log.append(self._writer, {"after": self._after, "online": self._online}, events)
