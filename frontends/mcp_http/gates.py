"""What a request must show before its body is read."""

from __future__ import annotations

import os
import re

from strixcore import codec
from strixcore.errors import Forbidden

from ..runtime.http import Refused, Request

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_TOKEN = re.compile(r"mcp-stx-[A-Za-z0-9_-]{43}")
_CHALLENGE = (("WWW-Authenticate", "Bearer"),)


def new_token() -> str:
    return f"mcp-stx-{codec.encode(os.urandom(32))}"


def is_token(text: str) -> bool:
    return bool(_TOKEN.fullmatch(text))


def check_source(request: Request) -> None:
    """Keep web pages out: one under a rebound name has a foreign Host, any other its Origin."""
    host, origin = request.header("host") or "", request.header("origin")
    if not _LOOPBACK.fullmatch(host):
        raise Refused(403, Forbidden("bad_host", "Host must be 127.0.0.1 or localhost"))
    if origin is not None and origin.lower() != f"http://{host.lower()}":
        raise Refused(403, Forbidden("bad_origin", "pages from elsewhere may not call the hub"))


def bearer_token(request: Request) -> str:
    """The token that the request carries, or an empty string."""
    scheme, _, token = (request.header("authorization") or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def unauthorized(fault: str) -> Refused:
    remedy = (
        "send `Authorization: Bearer TOKEN` with the token in mcp.token in Strix's home "
        "(~/.strix), or run `strix register` again"
    )
    return Refused(401, Forbidden("bad_token", f"{fault}; {remedy}"), _CHALLENGE)
