"""From what a caller calls a session to its machine and its uuid."""

from __future__ import annotations

import bisect
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice, takewhile
from typing import NamedTuple, Protocol

from strixcore.errors import NotFound
from strixcore.limits import ID_PREFIX_CHARS
from strixcore.results.sessions import SessionView

from .. import tasks
from ..caller import Caller
from ..sessions.table import SessionTable, ambiguous_session, no_such_session
from .directory import UUID, Directory
from .nodes import Node

Place = tuple[Node | None, str]


class Call(Protocol):
    """What a search needs of the call that it serves."""

    caller: Caller
    sessions: SessionTable

    @property
    def directory(self) -> Directory: ...

    def nodes(self) -> Sequence[Node]: ...

    def machine(self, reference: str | None) -> Node | None: ...

    async def view_of(self, uuid: str, node_id: str | None = None) -> SessionView: ...


class _Namesake(NamedTuple):
    place: Place
    standing: int
    """2 if it is live, or was when its node was last heard; 1 if that is unknown; 0 if it ended."""
    end_number: int | None = None
    end_time: float = -math.inf


class SessionFinder:
    """For one call. Its indexes are made once, however many sessions the call names."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._bindings = call.directory.bindings

    async def find(
        self, reference: str, node_reference: str | None = None, *, sends_input: bool = True
    ) -> Place:
        """A name that only a node vouches for is enough unless the caller `sends_input`."""
        if node_reference:
            return self._on(self._call.machine(node_reference), reference)
        if reference in self._call.sessions:
            return None, reference
        if (bound := self._bindings.get(reference)) and bound.node_id in self._nodes:
            return self._nodes[bound.node_id], reference
        places = list(self._by_name.get(reference, {}).values())
        if len(places) > 1:
            places = await self._current(places)
        places = places or self._with_prefix(reference) or self._claimed(reference, sends_input)
        if len(places) > 1:
            # The error must not name sessions that are out of the caller's reach.
            places = list(filter(self._is_in_reach, places))
        return _only(reference, places)

    async def find_even_if_pruned(self, reference: str, node_reference: str | None) -> Place:
        """A whole uuid needs no session, and a name on a node becomes its uuid."""
        try:
            node, uuid = await self.find(reference, node_reference, sends_input=False)
        except NotFound as error:
            if error.code == "session_not_found" and UUID.fullmatch(reference):
                return self._call.machine(node_reference), reference
            raise
        if node and uuid not in self._bindings:
            uuid = (await self._call.view_of(uuid, node.node_id)).uuid
        return node, uuid

    def _on(self, node: Node | None, reference: str) -> Place:
        if node is None and reference in self._call.sessions:
            return None, reference
        if node is None:
            named = self._by_name.get(reference, {}).get(None)
            here = [place for place in self._with_prefix(reference) if place[0] is None]
            return named or _only(reference, here)
        bound = self._bindings.get(reference)
        if reference in self._call.sessions or (bound and bound.node_id != node.node_id):
            raise NotFound(
                "session_not_found", f"{reference} is not on {node.name}; leave the node out"
            )
        return node, reference

    @cached_property
    def _nodes(self) -> dict[str, Node]:
        return {node.node_id: node for node in self._call.nodes()}

    @cached_property
    def _by_name(self) -> dict[str, dict[str | None, Place]]:
        """For each name, each machine's last session of that name."""
        names: dict[str, dict[str | None, Place]] = {}
        for each in self._bindings.values():
            if each.name and each.is_named_by_hub and (node := self._nodes.get(each.node_id)):
                names.setdefault(each.name, {})[each.node_id] = node, each.uuid
        sessions = self._call.sessions
        for session in (*sessions.archive.ended.values(), *sessions.live.values()):
            if session.name:
                names.setdefault(session.name, {})[None] = None, session.uuid
        return names

    @cached_property
    def _uuids(self) -> list[str]:
        sessions = self._call.sessions
        remote = (each.uuid for each in self._bindings.values() if each.node_id in self._nodes)
        return sorted([*sessions.live, *sessions.archive.ended, *remote])

    def _with_prefix(self, reference: str) -> list[Place]:
        if len(prefix := reference.lower()) < ID_PREFIX_CHARS:
            return []
        uuids, first = self._uuids, bisect.bisect_left(self._uuids, prefix)
        later = (uuids[at] for at in range(first, len(uuids)))
        return [
            (self._nodes[bound.node_id] if (bound := self._bindings.get(uuid)) else None, uuid)
            for uuid in takewhile(lambda uuid: uuid.startswith(prefix), later)
        ]

    def _claimed(self, name: str, sends_input: bool) -> list[Place]:
        """A node may pick names in the hope of what was meant for a session that has gone."""
        places = list(filter(self._is_in_reach, self._by_nodes_name.get(name, {}).values()))
        if sends_input and places and (node := places[0][0]):
            raise NotFound(
                "session_not_found",
                f"this hub has named no session {name[:80]!r}, but node {node.name} has; to send "
                f"input to that one, give the node too, or its uuid, {places[0][1][:8]}",
            )
        return places

    @cached_property
    def _by_nodes_name(self) -> dict[str, dict[str, Place]]:
        names: dict[str, dict[str, Place]] = {}
        for each in self._bindings.values():
            name = None if each.is_named_by_hub else each.nodes_name
            if name and (node := self._nodes.get(each.node_id)):
                names.setdefault(name, {})[each.node_id] = node, each.uuid
        return names

    def _is_in_reach(self, place: Place) -> bool:
        return self._call.caller.grant.reaches(place[0].node_id if place[0] else None)

    async def _current(self, places: list[Place]) -> list[Place]:
        """Of namesakes on several machines, those that are live, else the last that ended."""
        asked = map(self._namesake, filter(self._is_in_reach, places))
        found = list(filter(None, await tasks.gather(asked)))
        best = max((each.standing for each in found), default=0)
        found = [each for each in found if each.standing == best]
        if found and not best:
            # Clocks differ and go back, so they decide only where the hub has not seen an end.
            numbered = all(each.end_number for each in found)
            found = [max(found, key=lambda each: (numbered and each.end_number) or each.end_time)]
        return [each.place for each in found]

    async def _namesake(self, place: Place) -> _Namesake | None:
        call, (node, uuid) = self._call, place
        if node and not node.online:
            number = self._bindings[uuid].end_number
            return _Namesake(place, {None: 1, 0: 2}.get(number, 0), number)
        try:
            view = await call.view_of(uuid)
        except NotFound:
            return None
        if not view.ended_at:
            return _Namesake(place, 2)
        if node:
            number = self._bindings[uuid].end_number
        else:
            number = max(call.sessions.find(uuid).observer.end_number, 0)
        return _Namesake(place, 0, number, view.ended_time())


def _only(reference: str, places: list[Place]) -> Place:
    if len(places) > 1:
        raise ambiguous_session(reference, [uuid for _, uuid in islice(places, 5)])
    if not places:
        raise no_such_session(reference)
    return places[0]
