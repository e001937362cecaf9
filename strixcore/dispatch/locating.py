"""From what a caller calls a session to its machine and its uuid."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .. import tasks
from ..errors import BadRequest, NotFound
from .nodes import Node

if TYPE_CHECKING:
    from .dispatcher import Call

Place = tuple[Node | None, str]


async def locate_session(call: Call, reference: str, node_reference: str | None) -> Place:
    bindings = call.dispatcher.directory.bindings
    if node_reference:
        node = call.machine(node_reference)
        if node is None:
            return None, call.sessions.find(reference).uuid
        bound = bindings.get(reference)
        if reference in call.sessions or (bound and bound.node_id != node.node_id):
            raise NotFound(
                "session_not_found", f"{reference} is not on {node.name}; leave nodeId out"
            )
        return node, reference
    nodes = {node.node_id: node for node in call.nodes()}
    if (bound := bindings.get(reference)) and bound.node_id in nodes:
        return nodes[bound.node_id], reference

    remote = [binding for binding in bindings.values() if binding.node_id in nodes]
    newest_by_node = {each.node_id: each.uuid for each in remote if each.name == reference}
    places: list[Place] = [(nodes[node_id], uuid) for node_id, uuid in newest_by_node.items()]
    if here := call.sessions.named(reference):
        places.append((None, here.uuid))
    if len(places) > 1:
        places = await _current(call, places)
    if not places and reference:
        prefix = reference.lower()
        places = [(None, session.uuid) for session in call.sessions.with_prefix(prefix)]
        places += [(nodes[b.node_id], b.uuid) for b in remote if b.uuid.startswith(prefix)]
    if len(places) > 1:
        # The error below must not name sessions that are out of the caller's reach.
        reaches = call.caller.grant.reaches
        places = [(node, uuid) for node, uuid in places if reaches(node.node_id if node else None)]
    if len(places) > 1:
        raise ambiguous_session(reference, [uuid for _, uuid in places])
    if not places:
        raise no_such_session(reference)
    return places[0]


async def _current(call: Call, places: list[Place]) -> list[Place]:
    """Of namesakes on several machines, those that may be live, else the last that ended."""

    async def ended_at(node: Node | None, uuid: str) -> float:
        if not call.caller.grant.reaches(node.node_id if node else None):
            return -math.inf
        if node and not node.online:
            return math.inf
        try:
            view = await call.invoke(call.dispatcher.parse("sessions_get", {"uuid": uuid}))
        except NotFound:
            return -math.inf
        return view.ended_time()  # type: ignore[no-any-return]

    times = await tasks.gather(ended_at(*place) for place in places)
    last = max(times)
    return [place for place, time in zip(places, times, strict=True) if time == last > -math.inf]


def no_such_session(reference: str) -> NotFound:
    return NotFound(
        "session_not_found",
        f"no session is called {reference[:80]!r}; sessions_list shows them, and a name that "
        "another hub gave needs its nodeId",
    )


def ambiguous_session(reference: str, uuids: list[str]) -> BadRequest:
    return BadRequest(
        "ambiguous_session", f"{reference!r} fits {', '.join(uuids[:5])}; give the uuid or a nodeId"
    )
