"""The page's paths, and the handshake on its WebSocket. The hub proves itself first.

    tab  {v, nonce, ticket: ID} or {v, nonce, token: ID}
    hub  {nonce, proof}
    tab  {proof}
    hub  {version, caller, home}, and the `token` that a ticket has bought

A proof is an HMAC, under the ticket's or token's key, of the side, the origin and both nonces.
Any hello may list the ids of tokens that were `locked` while the hub was away. One with no
`ticket` or `token` gets a single answer: `{}`, or for an `oldToken` of Strix 0.1 a `{token}`.

A tab must not reload at the word of a listener that has proved nothing, so later versions keep
this handshake. The tab compares `version` afterwards.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn, Protocol, TypeVar

from strixcore import __version__
from strixcore.engine import tasks
from strixcore.engine.caller import Caller, FrontEnd
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.errors import BadRequest, Forbidden, StrixError
from strixcore.formats import clock, jsontext
from strixcore.formats.shapes import JsonObject, from_json
from strixcore.limits import KIB, PAGE_TICKET_SECONDS
from strixcore.results.watching import PageLink

from ..runtime import websocket
from ..runtime.http import Refused, Request, Response
from ..runtime.site import Admit
from ..runtime.websocket import WebSocket
from .calls import TabCalls, send
from .files import serve_file
from .tokens import SHOWN_ID_CHARS, PageTokens

T = TypeVar("T")

PROTOCOL = 2
PAGE = FrontEnd("page", live_view=True)

_RENEWAL_SECONDS = 3600
# Words of a User-Agent. Browsers name those that they descend from too, so the order matters.
_BROWSERS = {
    "Edg": "Edge",
    "Firefox": "Firefox",
    "FxiOS": "Firefox",
    "Chrom": "Chrome",
    "CriOS": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = ("iPhone", "iPad", "Android", "Mac", "Windows", "Linux")


class Audit(Protocol):
    def record_refusal(self, front_end: FrontEnd, error: Forbidden) -> None: ...

    def record_change(
        self, caller: Caller, name: str, arguments: JsonObject, *, error: StrixError | None = None
    ) -> None: ...


@dataclass(frozen=True)
class _Hello:
    v: int
    nonce: str = ""
    ticket: str | None = None
    token: str | None = None
    old_token: str | None = None
    locked: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Proof:
    proof: str


class PageRoute:
    def __init__(self, dispatcher: Dispatcher, tokens: PageTokens, audit: Audit) -> None:
        self._dispatcher = dispatcher
        self._tokens = tokens
        self._audit = audit

    def link(self, origin: str) -> PageLink:
        now = time.time()
        return PageLink(
            url=f"{origin}/#ticket={self._tokens.new_ticket(now, _front(origin))}",
            expires_at=clock.iso(now + PAGE_TICKET_SECONDS),
        )

    async def serve(self, request: Request, admit: Admit) -> Response | None:
        """The site has refused a foreign Host or Origin by now."""
        if request.path != "/page/socket":
            return serve_file(request)
        if (origin := request.header("origin")) is None:
            raise Refused(403, Forbidden("bad_origin", "this socket is for the page alone"))
        socket = websocket.accept(request)
        with contextlib.closing(socket):
            try:
                await self._serve_tab(socket, origin, _browser_name(request), admit)
            except StrixError as error:
                if isinstance(error, Forbidden):
                    self._audit.record_refusal(PAGE, error)
                send(socket, {"error": error.to_json()})
        return None

    async def _serve_tab(
        self, socket: WebSocket, origin: str, browser: str | None, admit: Admit
    ) -> None:
        tokens, hello = self._tokens, await _receive(socket, _Hello)
        if hello.v != PROTOCOL:
            raise BadRequest("unknown_protocol", "the hub is of another version; reload the page")
        name = f"page:{secrets.token_hex(2)}"
        for token_id in hello.locked:
            self._lock(name, token_id)
        front = _front(origin)
        welcome = {"version": __version__, "home": str(Path.home())}
        if hello.ticket is not None:
            await _exchange_proofs(
                socket, tokens.ticket_key(hello.ticket, time.time(), front), origin, hello
            )
            welcome["token"] = tokens.redeem(hello.ticket, time.time(), front, browser)
            token_id = welcome["token"].partition("-")[0]
            name = _tab_name(token_id)
            if front:
                about = {"id": token_id[:SHOWN_ID_CHARS], "origin": front, "name": browser}
                self._audit.record_change(Caller(name, PAGE), "page_sign_in", about)
        elif hello.token is not None:
            await _exchange_proofs(
                socket, tokens.token_key(hello.token, time.time(), front), origin, hello
            )
            token_id = hello.token
            name = _tab_name(token_id)
        else:
            old = hello.old_token
            return send(socket, {"token": tokens.convert(old, time.time())} if old else {})
        revoked = tokens.revocation(token_id, time.time(), front)
        admit()
        send(socket, {**welcome, "caller": name})
        # It is the same client after a reload or a restart, and so keeps what it has adopted.
        client = hashlib.sha256(token_id.encode()).hexdigest()
        caller = Caller(name, PAGE, client=client, revoked=revoked)
        tokens.note_use(token_id, time.time())
        renewing = tasks.Task(self._renew(token_id)) if front else None
        try:
            with tasks.unless(revoked):
                ending = await TabCalls(self._dispatcher, socket, caller).run()
        finally:
            if renewing:
                renewing.cancel()
        if ending == "lock":
            self._lock(name, token_id)
        return None

    async def _renew(self, token_id: str) -> NoReturn:
        while True:
            await tasks.sleep(_RENEWAL_SECONDS)
            self._tokens.note_use(token_id, time.time())

    def _lock(self, name: str, token_id: str) -> None:
        """It takes no proof, since a tab that locks forgets its key at once."""
        caller = Caller(name, PAGE)
        try:
            if self._tokens.revoke(token_id):
                self._audit.record_change(caller, "page_lock", {})
        except StrixError as error:
            self._audit.record_change(caller, "page_lock", {}, error=error)


def _tab_name(token_id: str) -> str:
    """It tells one tab from another, as a session's writer and in the audit log."""
    return f"page:{token_id[:4]}"


def _front(origin: str) -> str | None:
    """The hub's own port has no TLS, so an HTTPS origin is one of `page_origins`."""
    return origin if origin.startswith("https://") else None


def _browser_name(request: Request) -> str | None:
    agent = request.header("user-agent") or ""
    browser = next((name for word, name in _BROWSERS.items() if word in agent), None)
    system = next((name for name in _SYSTEMS if name in agent), None)
    return " on ".join(filter(None, [browser, system])) or None


async def _exchange_proofs(socket: WebSocket, key: str, origin: str, hello: _Hello) -> None:
    nonce = secrets.token_hex(16)

    def proof(side: str) -> str:
        said = "\n".join([side, origin, hello.nonce, nonce])
        return hmac.digest(key.encode(), said.encode(errors="replace"), "sha256").hex()

    send(socket, {"nonce": nonce, "proof": proof("hub")})
    given = (await _receive(socket, _Proof)).proof
    if not hmac.compare_digest(given.encode(errors="replace"), proof("tab").encode()):
        raise Forbidden("bad_proof", "this tab does not hold the key that it named")


async def _receive(socket: WebSocket, shape: type[T]) -> T:
    try:
        return from_json(shape, jsontext.parse(await socket.receive_message(4 * KIB) or b""))
    except ValueError:
        raise BadRequest("bad_hello", "this socket is for the page; reload it") from None
