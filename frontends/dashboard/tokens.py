"""Who may use the page: one-time tickets, and the tokens of the browsers that have spent one.

Both are `ID-KEY`. The id may be shown to anyone. The key is stored nowhere on the hub, which
derives it from the id, its full token and its port. So a new full token shuts every browser out,
and whoever takes a port that the hub has left cannot pass a tab's proof on to the new one.

Each is good for one `front`: an HTTPS origin, or None for the hub's own port. A token for a front
is lasting: its days count from its last use.
"""

from __future__ import annotations

import contextlib
import hashlib
import hmac
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.tasks.scheduler import Timer
from strixcore.errors import Forbidden, NotFound, StrixError
from strixcore.formats import clock, stored
from strixcore.limits import PAGE_TICKET_SECONDS, PAGE_TOKEN_DAYS, PAGE_TOKENS
from strixcore.results.access import BrowserView

FullToken = Callable[[], tuple[str, tasks.Latch]]
"""Gives the hub's full token, and what fires when it is replaced."""

SHOWN_ID_CHARS = 8
_TOKEN_SECONDS = PAGE_TOKEN_DAYS * 86_400
# A phone connects each time that it wakes, and that need not reach the disk each time.
_USE_SECONDS = 60
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Record:
    id: str
    key_sha256: str
    """Tells whether the key that the id gives now is the one that was handed out."""
    expires_at: float
    front: str | None = None
    name: str | None = None
    signed_in_at: float | None = None
    used_at: float | None = None

    def view(self) -> BrowserView:
        return BrowserView(
            id=self.id[:SHOWN_ID_CHARS],
            name=self.name,
            origin=self.front,
            signed_in_at=clock.iso(self.signed_in_at) if self.signed_in_at else None,
            last_used_at=clock.iso(self.used_at) if self.used_at else None,
            expires_at=clock.iso(self.expires_at),
        )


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

    def new_ticket(self, now: float, front: str | None = None) -> str:
        return self._issue(self._tickets, secrets.token_hex(16), now + PAGE_TICKET_SECONDS, front)

    def ticket_key(self, ticket_id: str, now: float, front: str | None = None) -> str:
        record = self._tickets.get(ticket_id)
        if not (record and record.front == front and self._is_good(record, now)):
            raise Forbidden("bad_ticket", "this link has been used, or has expired")
        return self._key(ticket_id)

    def token_key(self, token_id: str, now: float, front: str | None = None) -> str:
        record = self._browsers.get(token_id)
        if not (record and record.front == front and self._is_good(record, now)):
            raise Forbidden("bad_page_token", "this tab's access has ended")
        return self._key(token_id)

    def redeem(
        self, ticket_id: str, now: float, front: str | None = None, name: str | None = None
    ) -> str:
        """Spend a ticket, whose key has been proved, on a token."""
        self.ticket_key(ticket_id, now, front)
        del self._tickets[ticket_id]
        return self._sign_in(secrets.token_hex(16), now + _TOKEN_SECONDS, now, front, name)

    def convert(self, old_token: str, now: float) -> str:
        """The token that stands for one of Strix 0.1, of which the hub knows only a hash.

        Duplicated tabs each ask, and get the same one.
        """
        token_id = _sha256(old_token)[:32]
        if expires_at := self._old_tokens.pop(self._keyed(old_token).hex(), None):
            self._sign_in(token_id, expires_at, now)
        return f"{token_id}-{self.token_key(token_id, now)}"

    def revocation(self, token_id: str, now: float, front: str | None = None) -> tasks.Latch:
        """What fires when this token is revoked or expires. One that has already is refused."""
        self.token_key(token_id, now, front)
        if token_id not in self._watched:
            self._watch(token_id, tasks.Latch(), now)
            self._full_token()[1].listen(self._drop_all)
        return self._watched[token_id][0]

    def note_use(self, token_id: str, now: float) -> None:
        record = self._browsers.get(token_id)
        if not record or abs(now - (record.used_at or 0)) < _USE_SECONDS:
            return
        expires_at = now + _TOKEN_SECONDS if record.front else record.expires_at
        self._browsers[token_id] = replace(record, used_at=now, expires_at=expires_at)
        if watched := self._watched.get(token_id):
            watched[1].cancel()
            self._watch(token_id, watched[0], now)
        with contextlib.suppress(StrixError):
            self._save()

    def views(self, now: float) -> list[BrowserView]:
        good = [record for record in self._browsers.values() if self._is_good(record, now)]
        return [record.view() for record in sorted(good, key=lambda r: -(r.used_at or 0))]

    def full_id(self, shown_id: str) -> str:
        for token_id in self._browsers:
            if token_id[:SHOWN_ID_CHARS] == shown_id.lower():
                return token_id
        raise NotFound(
            "browser_not_found",
            f"no browser has the id {shown_id[:40]!r}; `strix browsers list` shows them",
        )

    def revoke(self, token_id: str) -> bool:
        """Whether there was such a token. It is off even if storing that fails."""
        if token_id not in self._browsers:
            return False
        self._drop(token_id)
        self._save()
        return True

    def revoke_lasting(self) -> None:
        if lasting := [record.id for record in self._browsers.values() if record.front]:
            for token_id in lasting:
                self._drop(token_id)
            self._save()

    def _watch(self, token_id: str, revoked: tasks.Latch, now: float) -> None:
        left = self._browsers[token_id].expires_at - now
        self._watched[token_id] = revoked, tasks.call_later(left, lambda: self._drop(token_id))

    def _sign_in(
        self,
        token_id: str,
        expires_at: float,
        now: float,
        front: str | None = None,
        name: str | None = None,
    ) -> str:
        for record in list(self._browsers.values()):
            if not self._is_good(record, now):
                self._drop(record.id)
        self._old_tokens = {key: end for key, end in self._old_tokens.items() if end > now}
        token = self._issue(self._browsers, token_id, expires_at, front)
        issued = self._browsers[token_id]
        self._browsers[token_id] = replace(issued, name=name, signed_in_at=now, used_at=now)
        # On a full disk the page is the more welcome, and works until the hub stops.
        with contextlib.suppress(StrixError):
            self._save()
        return token

    def _issue(
        self, records: dict[str, _Record], new_id: str, expires_at: float, front: str | None
    ) -> str:
        # Every `strix open` makes a token, and those must not push a phone's out.
        while len(records) >= PAGE_TOKENS:
            self._drop(min(records.values(), key=lambda r: (bool(r.front), r.expires_at)).id)
        key = self._key(new_id)
        records[new_id] = _Record(new_id, _sha256(key), expires_at, front)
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

    def _is_good(self, record: _Record, now: float) -> bool:
        return record.expires_at > now and record.key_sha256 == _sha256(self._key(record.id))

    def _key(self, some_id: str) -> str:
        return codec.encode(self._keyed(f"page key {self._port} {some_id}"))

    def _keyed(self, text: str) -> bytes:
        return hmac.digest(self._full_token()[0].encode(), text.encode(errors="replace"), "sha256")

    def _save(self) -> None:
        if self._path:
            stored.save(self._path, _File(list(self._browsers.values()), self._old_tokens))


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
