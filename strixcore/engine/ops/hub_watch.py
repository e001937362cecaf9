"""The hub's tunnels, nodes and account as live streams, which send each new state whole."""

from __future__ import annotations

import contextlib
from typing import Any, NoReturn

from strixcore.errors import StrixError
from strixcore.formats.shapes import to_json
from strixcore.results.account import AccountView
from strixcore.results.nodes import NodeList
from strixcore.results.tunnels import TunnelList

from .. import tasks
from ..dispatch import Access, Call, OnHub, operation
from .account import Account, AccountSource, named_devices
from .nodes import Membership
from .tunnels import Tunnels

# A busy tunnel's counts change all the time.
_REST_SECONDS = 0.25
# For a relay that is away, or too old to hold a question until the answer changes.
_RELAY_RETRY_SECONDS = 3


@operation("tunnels_watch", access=Access.ADMIN, streams=True, changes=False, hub_only=True)
class WatchTunnels(OnHub[TunnelList]):
    """What tunnels_list gives, now and at each change."""

    async def run(self, call: Call) -> NoReturn:
        tunnels, viewer = call.service(Tunnels), _Viewer(call)
        views = tunnels.views()
        with tasks.unless(call.channel.stream.hung_up):
            while True:
                viewer.show(TunnelList(tunnels=views))
                await viewer.wait(*tunnels.changes(), *_node_changes(call))
                views = tunnels.views(retry=False)


@operation("nodes_watch", access=Access.ADMIN, streams=True, changes=False, hub_only=True)
class WatchNodes(OnHub[NodeList]):
    """What nodes_list gives, now and whenever a node or a pair code comes or goes."""

    async def run(self, call: Call) -> NoReturn:
        membership, viewer = call.service(Membership), _Viewer(call)
        with tasks.unless(call.channel.stream.hung_up):
            while True:
                viewer.show(membership.listing())
                await viewer.wait(membership.codes_changed, *_node_changes(call))


@operation("account_watch", access=Access.ADMIN, streams=True, changes=False, hub_only=True)
class WatchAccount(OnHub[AccountView]):
    """The account and its devices, now and at each change."""

    async def run(self, call: Call) -> NoReturn:
        account, viewer = call.service(AccountSource)(), _Viewer(call)
        fleet = call.dispatcher.fleet
        assert fleet
        with tasks.unless(call.channel.stream.hung_up):
            while True:
                # Asking the relay takes time, and a change meanwhile must not be missed.
                changed = tasks.Latch()
                with contextlib.ExitStack() as listening:
                    for signal in (account.changed, fleet.changed):
                        signal.listen(changed.fire)
                        listening.callback(signal.ignore, changed.fire)
                    await self._show_once(call, account, viewer, changed)
                await call.channel.stream.drain()

    async def _show_once(
        self, call: Call, account: Account, viewer: _Viewer, changed: tasks.Latch
    ) -> None:
        """It returns when what it has shown may be out of date."""
        status, listed = await account.status(), None
        if status.devices is not None:
            with contextlib.suppress(StrixError):
                listed = await account.devices()
        devices = named_devices(call, listed).devices if listed else []
        viewer.show(AccountView(status=status, devices=devices))
        retry = tasks.now() + _RELAY_RETRY_SECONDS
        with contextlib.suppress(StrixError, _Changed), tasks.unless(changed, _Changed):
            if listed and await account.devices(other_than=listed) != listed:
                retry = tasks.now() + _REST_SECONDS
        await tasks.wait(changed, deadline=retry if status.signed_in else None)


class _Changed(Exception):
    pass


class _Viewer:
    def __init__(self, call: Call) -> None:
        self._channel = call.channel
        self._shown: object = None

    def show(self, state: Any) -> None:
        if state != self._shown:
            self._channel.send_result(to_json(state))
            self._shown = state

    async def wait(self, *signals: tasks.Signal) -> None:
        await tasks.wait(*signals)
        await tasks.sleep(_REST_SECONDS)
        await self._channel.stream.drain()


def _node_changes(call: Call) -> list[tasks.Signal]:
    fleet = call.dispatcher.fleet
    own = [signal for node in call.nodes() for signal in (node.changed, node.failed)]
    return [*own, fleet.changed] if fleet else own
