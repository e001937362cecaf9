"""One port's HTTP: the gates that every request passes, and the routes that front ends register."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Collection

from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Forbidden, NotFound

from .http import Refused, Request, Response, serve_http
from .unauthenticated import Unauthenticated

Admit = Callable[[], None]
Route = Callable[[Request, Admit], Awaitable[Response | None]]
"""Serves requests that have passed the Host and Origin gates, and checks their credentials itself.
It calls `admit` for a peer that has proved itself, which may then keep its connection."""

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class Site:
    def __init__(
        self, on_forbidden: Callable[[Forbidden], None], origins: Collection[str] | None = None
    ) -> None:
        """With `origins` it stands behind an HTTPS front, and serves those in place of loopback."""
        self._origins = origins
        self._on_forbidden = on_forbidden
        self._routes: dict[str, Route] = {}
        self._unauthenticated = Unauthenticated()

    def register(self, route: Route, *segments: str) -> None:
        """Give a route the paths that start with these segments. That of `/` is empty."""
        self._routes.update(dict.fromkeys(segments, route))

    async def serve(self, stream: ByteStream) -> None:
        with self._unauthenticated.holding(stream) as admit:
            await serve_http(stream, lambda request: self._route(request, admit))

    async def _route(self, request: Request, admit: Admit) -> Response | None:
        route = self._routes.get(request.path[1:].partition("/")[0])
        try:
            self._check_source(request)
            if route is None and self._origins is not None:
                raise Refused(404, NotFound("no_such_path", "only the page is served here"))
            if route is None:
                raise no_such_path()
            return await route(request, admit)
        except Refused as refused:
            if isinstance(refused.error, Forbidden):
                self._on_forbidden(refused.error)
            raise

    def _check_source(self, request: Request) -> None:
        """Keep web pages out: one under a rebound name has a foreign Host, any other its Origin."""
        host, origin = (request.header("host") or "").lower(), request.header("origin")
        if self._origins is None:
            own = f"http://{host}"
            if not _LOOPBACK.fullmatch(host):
                raise Refused(403, Forbidden("bad_host", "Host must be 127.0.0.1 or localhost"))
        elif (own := f"https://{host.removesuffix(':443')}") not in self._origins:
            advice = "add it, or have your front pass the browser's Host on"
            raise Refused(403, Forbidden("bad_host", f"Host is not in page_origins; {advice}"))
        if origin is not None and origin.lower() != own:
            raise Refused(403, Forbidden("bad_origin", "pages from elsewhere may not call the hub"))


def no_such_path() -> Refused:
    return Refused(404, NotFound("no_such_path", "MCP is served at /mcp"))
