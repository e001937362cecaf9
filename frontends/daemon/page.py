"""The hub part that serves the page. None of the page loads until someone asks for it."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from strixcore.engine.ops.watch import PageLinks
from strixcore.results.watching import PageLink

from ..runtime.http import Request, Response
from ..runtime.site import Admit, Site
from .access.auditor import Auditor
from .daemon import Daemon
from .endpoint import McpEndpoint

if TYPE_CHECKING:
    from ..dashboard.route import PageRoute


class _Page:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._endpoint = daemon.dispatcher.service(McpEndpoint)

    def link(self) -> PageLink:
        return self._route.link(f"http://127.0.0.1:{self._endpoint.port}")

    async def serve(self, request: Request, admit: Admit) -> Response | None:
        return await self._route.serve(request, admit)

    @cached_property
    def _route(self) -> PageRoute:
        from ..dashboard.route import PageRoute
        from ..dashboard.tokens import PageTokens

        dispatcher, endpoint = self._daemon.dispatcher, self._endpoint
        path = self._daemon.folder / "page-tokens.json"
        tokens = PageTokens(path, endpoint.full_token, endpoint.port)
        return PageRoute(dispatcher, tokens, dispatcher.service(Auditor))


async def start(daemon: Daemon) -> None:
    page = daemon.dispatcher.services[PageLinks] = _Page(daemon)
    daemon.dispatcher.service(Site).register(page.serve, "", "page")
