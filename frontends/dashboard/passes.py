"""Who may use the page: one-time tickets, and the tokens that they buy.

Only a token's hash is stored, keyed with the hub's full token. So whatever replaces that one, be
it `strix hub rotate-token` or the loss of the port, shuts every page out as well.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from strixcore import stored, tasks
from strixcore.errors import Forbidden, StrixError
from strixcore.limits import PAGE_TICKET_SECONDS, PAGE_TOKEN_DAYS, PAGE_TOKENS

FullToken = Callable[[], tuple[str, tasks.Latch]]
"""Gives the hub's full token, and what fires when it is replaced."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _File:
    expiries: dict[str, float]
    """By hash, oldest first."""


class Passes:
    def __init__(self, path: Path, full_token: FullToken) -> None:
        self._path: Path | None = path
        self._full_token = full_token
        self._tickets: dict[str, float] = {}
        self._tokens: dict[str, float] = {}
        try:
            self._tokens = (stored.load(path, _File) or _File({})).expiries
        except StrixError as error:
            _log.warning("pages will not outlast a restart of the hub: %s", error.message)
            self._path = None

    def new_ticket(self, now: float) -> str:
        return self._issue(self._tickets, now + PAGE_TICKET_SECONDS)

    def redeem(self, ticket: str, now: float) -> str:
        """Spend a ticket on a token."""
        if self._tickets.pop(self._hash(ticket), 0) <= now:
            raise Forbidden("bad_ticket", "this link has been used, or has expired")
        token = self._issue(self._tokens, now + PAGE_TOKEN_DAYS * 86_400)
        # On a full disk the page is the more welcome, and works until the hub stops.
        with contextlib.suppress(StrixError):
            self._save()
        return token

    def check(self, token: str, now: float) -> tasks.Latch:
        """Refuse a token that is not good. Gives what fires when all tokens are revoked."""
        if self._tokens.get(self._hash(token), 0) <= now:
            raise Forbidden("bad_page_token", "this tab's access has ended")
        return self._full_token()[1]

    def revoke(self, token: str) -> None:
        self._tokens.pop(self._hash(token), None)
        self._save()

    def _issue(self, expiries: dict[str, float], until: float) -> str:
        secret = secrets.token_urlsafe(32)
        expiries[self._hash(secret)] = until
        while len(expiries) > PAGE_TOKENS:
            del expiries[next(iter(expiries))]
        return secret

    def _hash(self, secret: str) -> str:
        key = self._full_token()[0].encode()
        return hmac.new(key, secret.encode(errors="replace"), hashlib.sha256).hexdigest()

    def _save(self) -> None:
        if self._path:
            stored.save(self._path, _File(self._tokens))
