"""Listing sessions, on one machine or on all."""

from __future__ import annotations

import dataclasses
from typing import Any

from strixcore.errors import BadRequest, StrixError
from strixcore.results.sessions import (
    BriefFleet,
    BriefList,
    BriefNode,
    BriefView,
    FleetSessions,
    NodeSessions,
    SessionList,
    SessionView,
)

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, Origin, arg, operation
from ..dispatch.directory import EVENTS_SINCE
from ..dispatch.nodes import LOCAL, Node, predates
from ..dispatch.retry import GLANCE_SECONDS
from ..sessions.session import Session
from ..sessions.view import fresh_view

_PAGE = 40
_BRIEF = "Only those that are live or want attention, in a line each."
_BRIEF_PAGE = 100
_WORD_CHARS, _MESSAGE_CHARS = 30, 60


@operation("sessions_list", access=Access.READ)
class List(OnMachine[SessionList | BriefList]):
    """A machine's live sessions and the 20 that ended last, newest first, with their state."""

    brief: bool = arg(_BRIEF, default=False, since=EVENTS_SINCE)
    all: bool = arg("Include every ended session.", default=False)
    limit: int = arg("", default=_PAGE, low=1, high=1000)
    after: str | None = arg("The last page's next.", default=None)

    async def run(self, call: Call) -> SessionList | BriefList:
        archive = call.sessions.archive
        ended = archive.wanting_attention() if self.brief else archive.recent()
        listed = [*call.sessions.live.values(), *(archive.ended if self.all else ended).values()]
        listed.sort(key=_place)
        if self.after:
            after = self._place_of(self.after, call)
            listed = [session for session in listed if _place(session) > after]
        page = listed[: _BRIEF_PAGE if self.brief and self.limit == _PAGE else self.limit]
        views = await tasks.gather(fresh_view(session) for session in page)
        last = page[-1].uuid if len(listed) > len(page) else None
        if self.brief:
            return BriefList(sessions=list(map(_in_brief, views)), next=last)
        return SessionList(sessions=views, next=last)

    @property
    def omits_nulls(self) -> bool:
        return self.brief

    def result_shape(self) -> type[SessionList | BriefList]:
        return BriefList if self.brief else SessionList

    def received(self, result: Any, origin: Origin) -> Any:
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


def _in_brief(view: SessionView) -> BriefView:
    reported = view.status and (view.status.message or view.status.state)
    program = view.exec_cmd if view.exited else view.foreground
    message = view.question or reported or view.notice
    return BriefView(
        uuid=view.uuid,
        name=view.name,
        state="lost" if view.liveness == "lost" else view.state,
        attention=view.attention,
        program=program and program[:_WORD_CHARS],
        message=message and message[:_MESSAGE_CHARS],
        exit_code=view.last_exit_code if view.attention in ("done", "failed") else None,
        branch=view.branch and view.branch[:_WORD_CHARS],
    )


@operation("sessions_list_all_nodes", access=Access.READ)
class ListAllNodes(OnHub[FleetSessions | BriefFleet]):
    """Sessions on this machine (nodeId null) and on every node, with each node's id and name."""

    brief: bool = arg(_BRIEF, default=False)

    async def run(self, call: Call) -> FleetSessions | BriefFleet:
        reaches = call.caller.grant.reaches
        machines = [None] * reaches(None) + [n for n in call.nodes() if reaches(n.node_id)]
        pages = await tasks.gather(self._page(call, node) for node in machines)
        nodes: list[Any] = []
        for node, page in zip(machines, pages, strict=True):
            listed: Any = {
                "sessions": [],
                **(vars(page) if page else {}),
                "node_online": bool(page),
            }
            node_id, name = (node.node_id, node.name) if node else (None, LOCAL)
            if self.brief:
                nodes.append(BriefNode(node_id=node_id, node=name, **listed))
            else:
                nodes.append(NodeSessions(node_id=node_id, name=name, **listed))
        return BriefFleet(nodes=nodes) if self.brief else FleetSessions(nodes=nodes)

    @property
    def omits_nulls(self) -> bool:
        return self.brief

    async def _page(self, call: Call, node: Node | None) -> SessionList | BriefList | None:
        if node is None:
            return await call.invoke(List(brief=self.brief))
        brief = self.brief and not predates(node, EVENTS_SINCE)
        try:
            with tasks.timeout(GLANCE_SECONDS):
                page = await call.invoke(List(node_id=node.node_id, brief=brief))
        except (TimeoutError, StrixError):
            return None
        if self.brief and isinstance(page, SessionList):
            live = [_in_brief(view) for view in page.sessions if not view.exited]
            return BriefList(sessions=live, next=page.next)
        return page
