"""`/mcp` on the hub's site: a bearer token, then one JSON-RPC message."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.errors import BadRequest, Forbidden

from ..runtime.http import Refused, Request, Response
from ..runtime.site import Admit, no_such_path
from . import rpc

_TOKEN = re.compile(r"mcp-stx-[A-Za-z0-9_-]{43}")
_CHALLENGE = (("WWW-Authenticate", "Bearer"),)


def new_token() -> str:
    return f"mcp-stx-{codec.encode(os.urandom(32))}"


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


class _Revoked(Exception):
    pass


class McpRoute:
    def __init__(self, dispatcher: Dispatcher, identify: Callable[[str], Caller | None]) -> None:
        self._dispatcher = dispatcher
        self._identify = identify

    async def serve(self, request: Request, admit: Admit) -> Response:
        if request.path not in ("/mcp", "/mcp/"):
            raise no_such_path()
        token = _bearer_token(request)
        caller = self._identify(token)
        if caller is None:
            raise _unauthorized("the token is wrong or out of date" if token else "no token")
        admit()
        if request.method != "POST":
            error = BadRequest("post_only", "send JSON-RPC by POST; there is no event stream")
            raise Refused(405, error, (("Allow", "POST"),))
        body = await request.body()
        try:
            if caller.revoked.fired:
                raise _Revoked
            with tasks.unless(caller.revoked, _Revoked), tasks.unless(request.stream.hung_up):
                reply = await rpc.respond(self._dispatcher, body, caller, request.header)
        except _Revoked:
            raise _unauthorized("the token has just been revoked") from None
        return Response(reply.status, reply.body)


def _bearer_token(request: Request) -> str:
    """The token that the request carries, or an empty string."""
    scheme, _, token = (request.header("authorization") or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _unauthorized(fault: str) -> Refused:
    remedy = (
        "send `Authorization: Bearer TOKEN` with the token in mcp.token in Strix's home "
        "(~/.strix), or run `strix register` again"
    )
    return Refused(401, Forbidden("bad_token", f"{fault}; {remedy}"), _CHALLENGE)
