"""The hub part that opens the way to the page. None of the page loads until someone asks for it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from strixcore.ops.hub import Endpoint
from strixcore.ops.watch import PageDoor
from strixcore.results.watching import PageLink

from ..mcp_http.site import Admit, Site
from ..runtime.http import Request, Response
from .access.auditor import Auditor
from .daemon import Daemon
from .endpoint import McpEndpoint

if TYPE_CHECKING:
    from ..dashboard.entrance import Entrance


class _Door:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        endpoint = daemon.dispatcher.services[Endpoint]
        assert isinstance(endpoint, McpEndpoint)
        self._endpoint = endpoint

    def link(self) -> PageLink:
        return self._entrance.link(self._endpoint.port)

    async def serve(self, request: Request, admit: Admit) -> Response | None:
        return await self._entrance.serve(request, admit)

    @cached_property
    def _entrance(self) -> Entrance:
        from ..dashboard.entrance import Entrance
        from ..dashboard.passes import Passes

        dispatcher = self._daemon.dispatcher
        auditor = dispatcher.services[Auditor]
        assert isinstance(auditor, Auditor)
        passes = Passes(self._daemon.folder / "page-tokens.json", self._endpoint.full_token)
        return Entrance(dispatcher, passes, auditor.turned_away)


async def start(daemon: Daemon) -> None:
    services = daemon.dispatcher.services
    door = services[PageDoor] = _Door(daemon)
    site = services[Site]
    assert isinstance(site, Site)
    site.routes.update({"": door.serve, "page": door.serve})
