"""The page's paths, and the first message on its WebSocket, which must hold a ticket or a token."""

from __future__ import annotations

import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from strixcore import __version__, clock, jsontext, tasks
from strixcore.dispatch.caller import Caller, Door
from strixcore.dispatch.dispatcher import Dispatcher
from strixcore.errors import BadRequest, Forbidden, StrixError
from strixcore.limits import KIB, PAGE_TICKET_SECONDS
from strixcore.results.watching import PageLink
from strixcore.shapes import from_json

from ..runtime import websocket
from ..runtime.http import Refused, Request, Response
from .conversation import Conversation, send
from .files import serve_file
from .passes import Passes

PROTOCOL = 1

_STRANGER = Caller("unknown", Door.PAGE)


@dataclass(frozen=True)
class _Hello:
    v: int
    ticket: str | None = None
    token: str = ""


class Entrance:
    def __init__(
        self,
        dispatcher: Dispatcher,
        passes: Passes,
        turned_away: Callable[[Caller, Forbidden], None],
    ) -> None:
        self._dispatcher = dispatcher
        self._passes = passes
        self._turned_away = turned_away

    def link(self, port: int) -> PageLink:
        now = time.time()
        return PageLink(
            url=f"http://127.0.0.1:{port}/#ticket={self._passes.new_ticket(now)}",
            expires_at=clock.iso(now + PAGE_TICKET_SECONDS),
        )

    async def serve(self, request: Request, admit: Callable[[], None]) -> Response | None:
        """The site has refused a foreign Host or Origin by now."""
        if request.path != "/page/socket":
            return serve_file(request)
        if request.header("origin") is None:
            raise Refused(403, Forbidden("bad_origin", "this socket is for the page alone"))
        socket = websocket.accept(request)
        with contextlib.closing(socket):
            try:
                await self._converse(socket, admit)
            except StrixError as error:
                if isinstance(error, Forbidden):
                    self._turned_away(_STRANGER, error)
                send(socket, {"error": error.to_json()})
        return None

    async def _converse(self, socket: websocket.WebSocket, admit: Callable[[], None]) -> None:
        hello, now = await _receive_hello(socket), time.time()
        token = self._passes.redeem(hello.ticket, now) if hello.ticket else hello.token
        revoked = self._passes.check(token, now)
        admit()
        # The tag tells one tab from another, as a session's writer and in the audit log.
        caller = Caller(f"page:{secrets.token_hex(2)}", Door.PAGE, client=secrets.token_hex(16))
        about = {"version": __version__, "caller": caller.name, "home": str(Path.home())}
        send(socket, {"token": token, **about})
        with tasks.unless(revoked):
            if await Conversation(self._dispatcher, socket, caller).run() == "lock":
                self._passes.revoke(token)


async def _receive_hello(socket: websocket.WebSocket) -> _Hello:
    try:
        hello = from_json(_Hello, jsontext.parse(await socket.receive_message(KIB) or b""))
    except ValueError:
        raise BadRequest("bad_hello", "start with {v, ticket} or {v, token}") from None
    if hello.v != PROTOCOL:
        raise BadRequest("unknown_protocol", "the hub is of another version; reload the page")
    return hello
