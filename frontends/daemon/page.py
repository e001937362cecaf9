"""The hub part that serves the page: on the hub's port, and on another for an HTTPS front.

None of the page loads until someone asks for it.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import time
from functools import cached_property
from typing import TYPE_CHECKING

from strixcore.engine.caller import FrontEnd
from strixcore.engine.ops.page import PageAccess
from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.formats.settings import https_origin, load_settings
from strixcore.results.access import BrowserList
from strixcore.results.watching import PageLink

from ..runtime import sockets
from ..runtime.http import Request, Response
from ..runtime.site import Admit, Site
from .access.auditor import Auditor
from .daemon import Daemon
from .endpoint import McpEndpoint

if TYPE_CHECKING:
    from ..dashboard.route import PageRoute
    from ..dashboard.tokens import PageTokens

_SEGMENTS = ("", "page")
_log = logging.getLogger(__name__)


class _Page:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._endpoint = daemon.dispatcher.service(McpEndpoint)
        self._auditor = daemon.dispatcher.service(Auditor)
        self._front: sockets.Listener | None = None
        self._port = 0
        self._origins: tuple[str, ...] = ()

    def link(self, origin: str | None) -> PageLink:
        if origin is None:
            return self._route.link(f"http://127.0.0.1:{self._endpoint.port}")
        self.follow_settings()
        wanted = https_origin(origin)
        if wanted is None:
            raise BadRequest("bad_origin", "an origin is https://HOST or https://HOST:PORT")
        if wanted not in self._origins:
            raise BadRequest(
                "unknown_origin",
                f'the page is not served to {wanted}; put it in page_origins = ["{wanted}"] in '
                f"{self._daemon.home / 'settings.toml'}",
            )
        return self._route.link(wanted)

    def browsers(self) -> BrowserList:
        fault = None
        try:
            self.follow_settings()
        except StrixError as error:
            fault = error.message
        return BrowserList(
            browsers=self._tokens.views(time.time()),
            origins=list(self._origins),
            port=self._port if self._front else None,
            error=fault,
        )

    def revoke(self, browser: str) -> None:
        self._tokens.revoke(self._tokens.full_id(browser))

    async def serve(self, request: Request, admit: Admit) -> Response | None:
        return await self._route.serve(request, admit)

    def follow_settings(self) -> None:
        """Open, move or close the front's listener, as `settings.toml` now says."""
        settings = load_settings(self._daemon.home)
        if (settings.page_port, settings.page_origins) == (self._port, self._origins):
            return
        self.close_front()
        if settings.page_origins:
            self._open_front(settings.page_port, settings.page_origins)

    def close_front(self) -> None:
        if self._front:
            self._front.close()
            for connection in list(self._front.serving):
                connection.cancel()
        self._front, self._port, self._origins = None, 0, ()

    def _open_front(self, port: int, origins: tuple[str, ...]) -> None:
        try:
            listening = sockets.bind_tcp("127.0.0.1", port)
        except OSError as error:
            fault = f"cannot be used ({error.strerror})"
            # The front now leads to another program, whose page can read what browsers keep.
            if error.errno == errno.EADDRINUSE:
                fault = "is taken, so the browsers that came through your front are signed out"
                with contextlib.suppress(StrixError):
                    self._tokens.revoke_lasting()
            raise Unavailable(
                "cannot_listen", f"page_port {port} {fault}; free it, or change settings.toml"
            ) from None
        site = Site(lambda error: self._auditor.record_refusal(FrontEnd("page"), error), origins)
        site.register(self.serve, *_SEGMENTS)
        self._front = sockets.Listener(listening, site.serve)
        self._port, self._origins = port, origins

    @cached_property
    def _tokens(self) -> PageTokens:
        from ..dashboard.tokens import PageTokens

        path = self._daemon.folder / "page-tokens.json"
        return PageTokens(path, self._endpoint.full_token, self._endpoint.port)

    @cached_property
    def _route(self) -> PageRoute:
        from ..dashboard.route import PageRoute

        return PageRoute(self._daemon.dispatcher, self._tokens, self._auditor)


async def start(daemon: Daemon) -> None:
    page = daemon.dispatcher.services[PageAccess] = _Page(daemon)
    daemon.dispatcher.service(Site).register(page.serve, *_SEGMENTS)
    daemon.process.stopping.listen(page.close_front)
    try:
        page.follow_settings()
    except StrixError as error:
        _log.warning("the page is served to no front: %s", error.message)
