"""Who may use the page: one-time tickets, and the tokens of the browsers that have spent one.

Both are `ID-KEY`. The id may be shown to anyone. The key is stored nowhere on the hub, which
derives it from the id, its full token and its port. So a new full token shuts every browser out,
and whoever takes a port that the hub has left cannot pass a tab's proof on to the new one.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.tasks.scheduler import Timer
from strixcore.errors import Forbidden, StrixError
from strixcore.formats import stored
from strixcore.limits import PAGE_TICKET_SECONDS, PAGE_TOKEN_DAYS, PAGE_TOKENS

FullToken = Callable[[], tuple[str, tasks.Latch]]
"""Gives the hub's full token, and what fires when it is replaced."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Record:
    id: str
    key_sha256: str
    """Tells whether the key that the id gives now is the one that was handed out."""
    expires_at: float


@dataclass(frozen=True)
class _File:
    browsers: list[_Record] = field(default_factory=list)
    """Oldest first."""
    expiries: dict[str, float] = field(default_factory=dict)
    """Strix 0.1's tokens that have not been converted yet, by their keyed hash."""


class PageTokens:
    def __init__(self, path: Path, full_token: FullToken, port: int) -> None:
        self._path: Path | None = path
        self._full_token = full_token
        self._port = port
        self._tickets: dict[str, _Record] = {}
        self._watched: dict[str, tuple[tasks.Latch, Timer]] = {}
        try:
            file = stored.load(path, _File) or _File()
        except StrixError as error:
            _log.warning("pages will not outlast a restart of the hub: %s", error.message)
            file, self._path = _File(), None
        self._browsers = {record.id: record for record in file.browsers}
        self._old_tokens = file.expiries

    def new_ticket(self, now: float) -> str:
        return self._issue(self._tickets, secrets.token_hex(16), now + PAGE_TICKET_SECONDS)

    def ticket_key(self, ticket_id: str, now: float) -> str:
        if not self._is_good(self._tickets.get(ticket_id), now):
            raise Forbidden("bad_ticket", "this link has been used, or has expired")
        return self._key(ticket_id)

    def token_key(self, token_id: str, now: float) -> str:
        if not self._is_good(self._browsers.get(token_id), now):
            raise Forbidden("bad_page_token", "this tab's access has ended")
        return self._key(token_id)

    def redeem(self, ticket_id: str, now: float) -> str:
        """Spend a ticket, whose key has been proved, on a token."""
        self.ticket_key(ticket_id, now)
        del self._tickets[ticket_id]
        return self._sign_in(secrets.token_hex(16), now + PAGE_TOKEN_DAYS * 86_400, now)

    def convert(self, old_token: str, now: float) -> str:
        """The token that stands for one of Strix 0.1, of which the hub knows only a hash.

        Duplicated tabs each ask, and get the same one.
        """
        token_id = _sha256(old_token)[:32]
        if expires_at := self._old_tokens.pop(self._keyed(old_token).hex(), None):
            self._sign_in(token_id, expires_at, now)
        return f"{token_id}-{self.token_key(token_id, now)}"

    def revocation(self, token_id: str, now: float) -> tasks.Latch:
        """What fires when this token is revoked or expires. One that has already is refused."""
        self.token_key(token_id, now)
        if token_id not in self._watched:
            left = self._browsers[token_id].expires_at - now
            timer = tasks.call_later(left, lambda: self._drop(token_id))
            self._watched[token_id] = tasks.Latch(), timer
            self._full_token()[1].listen(self._drop_all)
        return self._watched[token_id][0]

    def revoke(self, token_id: str) -> bool:
        """Whether there was such a token. It is off even if storing that fails."""
        if token_id not in self._browsers:
            return False
        self._drop(token_id)
        self._save()
        return True

    def _sign_in(self, token_id: str, expires_at: float, now: float) -> str:
        for record in list(self._browsers.values()):
            if not self._is_good(record, now):
                self._drop(record.id)
        self._old_tokens = {key: end for key, end in self._old_tokens.items() if end > now}
        token = self._issue(self._browsers, token_id, expires_at)
        # On a full disk the page is the more welcome, and works until the hub stops.
        with contextlib.suppress(StrixError):
            self._save()
        return token

    def _issue(self, records: dict[str, _Record], new_id: str, expires_at: float) -> str:
        key = self._key(new_id)
        records[new_id] = _Record(new_id, _sha256(key), expires_at)
        while len(records) > PAGE_TOKENS:
            self._drop(next(iter(records)))
        return f"{new_id}-{key}"

    def _drop(self, some_id: str) -> None:
        self._tickets.pop(some_id, None)
        self._browsers.pop(some_id, None)
        if watched := self._watched.pop(some_id, None):
            revoked, expiry = watched
            expiry.cancel()
            revoked.fire()

    def _drop_all(self) -> None:
        for token_id in list(self._browsers):
            self._drop(token_id)

    def _is_good(self, record: _Record | None, now: float) -> bool:
        return (
            record is not None
            and record.expires_at > now
            and record.key_sha256 == _sha256(self._key(record.id))
        )

    def _key(self, some_id: str) -> str:
        return codec.encode(self._keyed(f"page key {self._port} {some_id}"))

    def _keyed(self, text: str) -> bytes:
        return hmac.digest(self._full_token()[0].encode(), text.encode(errors="replace"), "sha256")

    def _save(self) -> None:
        if self._path:
            stored.save(self._path, _File(list(self._browsers.values()), self._old_tokens))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
