"""Operations on the hub itself."""

from __future__ import annotations

import os
from typing import Protocol

from strixcore import __version__
from strixcore.errors import BadRequest
from strixcore.results.hub import HubStatus, Rotated, Stopping

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation


class Endpoint(Protocol):
    @property
    def port(self) -> int: ...

    def rotate_token(self) -> None: ...


class HubProcess(Protocol):
    @property
    def started(self) -> float: ...

    def stop(self) -> None: ...


@operation("hub_status", access=Access.READ, hub_only=True)
class Status(OnHub[HubStatus]):
    """The hub's version, pid, port, uptime and number of live sessions."""

    async def run(self, call: Call) -> HubStatus:
        hub = call.service(HubProcess)
        return HubStatus(
            running=True,
            version=__version__,
            pid=os.getpid(),
            session_count=len(call.sessions.live) if call.caller.grant.reaches(None) else 0,
            port=call.service(Endpoint).port,
            uptime_s=round(tasks.now() - hub.started, 1),
        )


@operation("hub_stop", access=Access.ADMIN, hub_only=True)
class Stop(OnHub[Stopping]):
    """Stop the hub. Sessions live on, and the next hub has them."""

    confirm: bool = arg("Must be true.", default=False)

    async def run(self, call: Call) -> Stopping:
        if not self.confirm:
            raise BadRequest("confirm_required")
        call.service(HubProcess).stop()
        return Stopping()


@operation("hub_rotate_token", access=Access.OWNER, tool=False, hub_only=True)
class RotateToken(OnHub[Rotated]):
    """Replace the token in mcp.token. The old one stops working at once."""

    async def run(self, call: Call) -> Rotated:
        call.service(Endpoint).rotate_token()
        return Rotated()
