"""Everything on the hub's port: the gates, then `/mcp`, and other paths for whoever takes them."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from strixcore import tasks
from strixcore.dispatch.caller import Caller, Door
from strixcore.dispatch.dispatcher import Dispatcher
from strixcore.errors import BadRequest, Forbidden, NotFound
from strixcore.wire.stream import ByteStream

from ..runtime.http import Refused, Request, Response, serve_http
from ..runtime.lobby import Lobby
from . import gates, rpc

Admit = Callable[[], None]
Route = Callable[[Request, Admit], Awaitable[Response | None]]
"""Serves requests that have passed the Host and Origin gates, and checks their credentials itself.
It calls `admit` for a peer that has proved itself, which may then keep its connection."""

_STRANGER = Caller("unknown", Door.MCP)


@dataclass(frozen=True)
class Bearer:
    """Whoever holds one token."""

    caller: Caller
    revoked: tasks.Latch = field(default_factory=tasks.Latch)


class _Revoked(Exception):
    pass


class Site:
    def __init__(
        self,
        dispatcher: Dispatcher,
        identify: Callable[[str], Bearer | None],
        turned_away: Callable[[Caller, Forbidden], None],
    ) -> None:
        self.routes: dict[str, Route] = {"mcp": self._serve_mcp}
        """By the path's first segment, which is empty for `/`."""
        self._dispatcher = dispatcher
        self._identify = identify
        self._turned_away = turned_away
        self._lobby = Lobby()

    async def serve(self, stream: ByteStream) -> None:
        with self._lobby.holding(stream) as admit:
            await serve_http(stream, lambda request: self._route(request, admit))

    async def _route(self, request: Request, admit: Admit) -> Response | None:
        route = self.routes.get(request.path[1:].partition("/")[0])
        try:
            gates.check_source(request)
            if route is None:
                raise _not_found()
            return await route(request, admit)
        except Refused as refused:
            if isinstance(refused.error, Forbidden):
                self._turned_away(_STRANGER, refused.error)
            raise

    async def _serve_mcp(self, request: Request, admit: Admit) -> Response:
        if request.path not in ("/mcp", "/mcp/"):
            raise _not_found()
        token = gates.bearer_token(request)
        bearer = self._identify(token)
        if bearer is None:
            raise gates.unauthorized("the token is wrong or out of date" if token else "no token")
        admit()
        if request.method != "POST":
            error = BadRequest("post_only", "send JSON-RPC by POST; there is no event stream")
            raise Refused(405, error, (("Allow", "POST"),))
        body = await request.body()
        try:
            if bearer.revoked.fired:
                raise _Revoked
            with tasks.unless(bearer.revoked, _Revoked), tasks.unless(request.stream.hung_up):
                reply = await rpc.respond(self._dispatcher, body, bearer.caller, request.header)
        except _Revoked:
            raise gates.unauthorized("the token has just been revoked") from None
        return Response(reply.status, reply.body)


def _not_found() -> Refused:
    return Refused(404, NotFound("no_such_path", "MCP is served at /mcp"))
