"""Every machine and its sessions as one live stream, for the page and the library."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import NoReturn

from strixcore.errors import StrixError, Unavailable
from strixcore.formats.shapes import to_json
from strixcore.limits import ENDED_SESSIONS, LIVE_SESSIONS
from strixcore.results.watching import FleetChanges, Machine

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation
from ..dispatch.nodes import LOCAL, Node
from .nodes import Membership
from .watch import WatchList

_RETRY_SECONDS = 2
# So that no node can keep the hub busy.
_PAUSE_SECONDS, _VIEWS_A_SECOND = 0.02, 10_000
_CAUSE_CHARS = 300


@operation("fleet_watch", access=Access.READ, streams=True)
class WatchFleet(OnHub[FleetChanges]):
    """Every machine in reach with its sessions, and from then on each change."""

    background: bool = arg("Nobody is looking: tell of states, not of output.", default=False)

    async def run(self, call: Call) -> NoReturn:
        with tasks.unless(call.channel.stream.hung_up):
            await _Viewer(call, self.background).run()


class _Viewer:
    """While it does not read, its machines' lists are not read, and they merge what changes."""

    def __init__(self, call: Call, background: bool) -> None:
        self._call, self._background = call, background
        self._followers: dict[Node | None, tasks.Task[None]] = {}
        self._errors: dict[Node | None, str] = {}
        self._errors_changed = tasks.Signal()

    async def run(self) -> NoReturn:
        call, fleet, shown = self._call, self._call.dispatcher.fleet, None
        reaches = call.caller.grant.reaches
        try:
            while True:
                await call.channel.stream.drain()
                nodes = [node for node in call.nodes() if reaches(node.node_id)]
                self._follow_only([None] * reaches(None) + [*nodes])
                if (machines := self._machines(nodes)) != shown:
                    call.channel.send_result(to_json(FleetChanges(machines=machines)))
                    shown = machines
                signals = [signal for node in nodes for signal in (node.changed, node.failed)]
                await tasks.wait(
                    self._errors_changed, *signals, *([fleet.changed] if fleet else ())
                )
        finally:
            self._follow_only([])

    def _machines(self, nodes: list[Node]) -> list[Machine]:
        views = self._call.service(Membership).listing().nodes if nodes else []
        by_id = {view.node_id: view for view in views}
        machines = []
        if None in self._followers:
            error = self._errors.get(None)
            machines.append(Machine(node_id=None, name=LOCAL, online=True, last_error=error))
        for node in sorted(nodes, key=lambda node: node.name.casefold()):
            view = by_id[node.node_id]
            machine = Machine(
                node_id=view.node_id,
                name=view.name,
                online=view.online,
                last_error=view.last_error or self._errors.get(node),
                last_seen=None if view.online else view.last_seen,
            )
            machines.append(machine)
        return machines

    def _follow_only(self, machines: list[Node | None]) -> None:
        for gone in self._followers.keys() - set(machines):
            self._followers.pop(gone).cancel()
            self._errors.pop(gone, None)
        for new in machines:
            if new not in self._followers:
                self._followers[new] = tasks.Task(self._follow(new))

    async def _follow(self, node: Node | None) -> None:
        while True:
            # A call for a node that is offline would hurry the hub's next login.
            while node and not node.online:
                await tasks.wait(node.changed)
            try:
                await self._pass_on(node)
            except (StrixError, ConnectionError) as error:
                if node is None or node.online:
                    cause = error.message if isinstance(error, StrixError) else "it broke off"
                    self._errors[node] = f"its sessions cannot be listed: {cause[:_CAUSE_CHARS]}"
                    self._errors_changed.fire()
                    signals = [node.changed] if node else []
                    await tasks.wait(*signals, deadline=tasks.now() + _RETRY_SECONDS)

    async def _pass_on(self, node: Node | None) -> NoReturn:
        call, node_id = self._call, node.node_id if node else None
        asked = WatchList(node_id=node_id, background=self._background)
        listed: set[str] = set()
        is_first, source = True, await call.open(asked)
        with contextlib.ExitStack() as closing:
            closing.callback(source.stream.abort)
            while True:
                changes = call.received(node, asked, (await source.receive()).get("result"))
                gone = listed.intersection(changes.gone)
                listed.update(view.uuid for view in changes.sessions)
                listed -= gone
                if len(listed) > LIVE_SESSIONS + ENDED_SESSIONS:
                    raise Unavailable("bad_reply", "it lists more than it can have; update it")
                part = FleetChanges(node_id=node_id, sessions=changes.sessions, gone=sorted(gone))
                call.channel.send_result(to_json(dataclasses.replace(part, whole=is_first)))
                is_first = False
                if self._errors.pop(node, None):
                    self._errors_changed.fire()
                await call.channel.stream.drain()
                await tasks.sleep(_PAUSE_SECONDS + len(changes.sessions) / _VIEWS_A_SECOND)
