"""Listing sessions, on one machine or on all."""

from __future__ import annotations

import dataclasses

from strixcore.errors import BadRequest, StrixError
from strixcore.results.sessions import FleetSessions, NodeSessions, SessionList

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, Origin, arg, operation
from ..dispatch.nodes import LOCAL, Node
from ..dispatch.retry import GLANCE_SECONDS
from ..sessions.session import Session
from ..sessions.view import fresh_view

_PAGE = 40


@operation("sessions_list", access=Access.READ)
class List(OnMachine[SessionList]):
    """A machine's live sessions and the 20 that ended last, newest first, with their state."""

    all: bool = arg("Include every ended session.", default=False)
    limit: int = arg("", default=_PAGE, low=1, high=1000)
    after: str | None = arg("The last page's next.", default=None)

    async def run(self, call: Call) -> SessionList:
        archive = call.sessions.archive
        ended = archive.ended if self.all else archive.recent()
        listed = [*call.sessions.live.values(), *ended.values()]
        listed.sort(key=_place)
        if self.after:
            after = self._place_of(self.after, call)
            listed = [session for session in listed if _place(session) > after]
        page = listed[: self.limit]
        views = await tasks.gather(fresh_view(session) for session in page)
        more = len(listed) > len(page)
        return SessionList(sessions=views, next=page[-1].uuid if more else None)

    def received(self, result: SessionList, origin: Origin) -> SessionList:
        own = [origin.vouch(view) for view in result.sessions if origin.owns(view.uuid)]
        return dataclasses.replace(result, sessions=own)

    @staticmethod
    def _place_of(uuid: str, call: Call) -> tuple[float, str]:
        if uuid not in call.sessions:
            raise BadRequest("bad_page", "after is not a session here; list from the start")
        return _place(call.sessions.live.get(uuid) or call.sessions.archive.ended[uuid])


def _place(session: Session) -> tuple[float, str]:
    """Newest first. It never changes, so pages neither repeat nor skip a session."""
    return -session.record.created_at, session.uuid


@operation("sessions_list_all_nodes", access=Access.READ)
class ListAllNodes(OnHub[FleetSessions]):
    """Sessions on this machine (nodeId null) and on every node, with each node's id and name."""

    async def run(self, call: Call) -> FleetSessions:
        reaches = call.caller.grant.reaches
        machines = [None] * reaches(None) + [n for n in call.nodes() if reaches(n.node_id)]
        return FleetSessions(nodes=await tasks.gather(_on(node, call) for node in machines))


async def _on(node: Node | None, call: Call) -> NodeSessions:
    if node is None:
        page = await call.invoke(List())
    else:
        try:
            with tasks.timeout(GLANCE_SECONDS):
                page = await call.invoke(List(node_id=node.node_id))
        except (TimeoutError, StrixError):
            return NodeSessions(node_id=node.node_id, name=node.name, node_online=False)
    return NodeSessions(
        node_id=node.node_id if node else None,
        name=node.name if node else LOCAL,
        node_online=True,
        sessions=page.sessions,
        next=page.next,
    )
