"""Named MCP tokens. Only their hashes are kept, so the file gives nobody a shell."""

from __future__ import annotations

import hashlib
import logging
import time
from dataclasses import dataclass
from pathlib import Path

from strixcore.engine.caller import Caller, Grant
from strixcore.engine.dispatch.nodes import LOCAL
from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable, did_you_mean
from strixcore.formats import clock, stored
from strixcore.limits import NAMED_TOKENS
from strixcore.results.access import NewToken, TokenView

from ...mcp_http.route import new_token
from ...mcp_http.tools import MCP

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Record:
    # No defaults: a record that has lost a key must not gain rights.
    name: str
    sha256: str
    read_only: bool
    nodes: list[str] | None
    created_at: str

    def view(self) -> TokenView:
        return TokenView(
            name=self.name, read_only=self.read_only, nodes=self.nodes, created_at=self.created_at
        )

    def caller(self) -> Caller:
        machines = frozenset(None if node == LOCAL else node for node in self.nodes or ())
        grant = Grant(self.read_only, None if self.nodes is None else machines)
        return Caller(f"token:{self.name}", MCP, grant)


@dataclass(frozen=True)
class _File:
    tokens: list[_Record]


class Keyring:
    """While its file cannot be read, no named token works and the file is left as it is."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._loaded: list[_Record] | None = None
        self._callers: dict[str, Caller] = {}
        try:
            self._records()
        except StrixError as error:
            _log.warning("no named token works: %s", error.message)

    def identify(self, token: str) -> Caller | None:
        # How long the look-up of a hash takes says nothing about any token.
        return self._callers.get(_hash(token))

    def views(self) -> list[TokenView]:
        return [record.view() for record in self._records()]

    def add(self, name: str, read_only: bool, nodes: list[str] | None) -> NewToken:
        records = self._records()
        if any(record.name == name for record in records):
            raise BadRequest("name_taken", f"a token is called {name!r} already; remove it first")
        if len(records) >= NAMED_TOKENS:
            raise Unavailable("too_many_tokens", f"there are {NAMED_TOKENS}; remove some first")
        token = new_token()
        record = _Record(name, _hash(token), read_only, nodes, clock.iso(time.time()))
        stored.save(self._path, _File([*records, record]))
        records.append(record)
        self._callers[record.sha256] = record.caller()
        return NewToken(token=token, **vars(record.view()))

    def remove(self, name: str) -> None:
        records = self._records()
        record = next((each for each in records if each.name == name), None)
        if record is None:
            hint = did_you_mean(name, [each.name for each in records])
            raise NotFound(
                "token_not_found",
                f"no token is called {name[:80]!r}{hint}; `strix tokens list` shows them",
            )
        # A full disk must not keep a token alive.
        if caller := self._callers.pop(record.sha256, None):
            caller.revoked.fire()
        try:
            stored.save(self._path, _File([each for each in records if each is not record]))
        except Unavailable as error:
            raise Unavailable(
                error.code,
                f"{error.message}, then remove the token again: it is off only until a restart",
            ) from None
        records.remove(record)

    def _records(self) -> list[_Record]:
        if self._loaded is None:
            self._loaded = (stored.load(self._path, _File) or _File([])).tokens
            self._callers = {record.sha256: record.caller() for record in self._loaded}
        return self._loaded


def _hash(token: str) -> str:
    """A token has 256 random bits, so it needs no salt and no slow hash."""
    return hashlib.sha256(token.encode()).hexdigest()
