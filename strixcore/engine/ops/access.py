"""Operations on named tokens and the audit log."""

from __future__ import annotations

import re
from typing import Protocol

from strixcore.errors import BadRequest
from strixcore.results.access import AuditPage, NewToken, TokenList, TokenView
from strixcore.results.nodes import Removed

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation
from ..dispatch.nodes import LOCAL

_TOKEN_NAME = re.compile(r"\w[\w.@-]{0,63}")


class NamedTokens(Protocol):
    def views(self) -> list[TokenView]: ...

    def add(self, name: str, read_only: bool, nodes: list[str] | None) -> NewToken: ...

    def remove(self, name: str) -> None: ...


class AuditTrail(Protocol):
    @property
    def grown(self) -> tasks.Signal: ...

    @property
    def last(self) -> int: ...

    async def read(
        self, after: int | None, limit: int, *, before: int | None = None, matching: str = ""
    ) -> AuditPage: ...


@operation("tokens_list", access=Access.OWNER, tool=False, changes=False, hub_only=True)
class ListTokens(OnHub[TokenList]):
    """The named tokens and what each may do."""

    async def run(self, call: Call) -> TokenList:
        return TokenList(call.service(NamedTokens).views())


@operation("tokens_add", access=Access.OWNER, tool=False, hub_only=True)
class AddToken(OnHub[NewToken]):
    """Make a named MCP token. It is shown this once."""

    name: str = arg("What the audit log calls its holder.")
    read_only: bool = arg("It may look, and change nothing.", default=False)
    nodes: list[str] | None = arg("The only machines that it reaches.", default=None)

    async def run(self, call: Call) -> NewToken:
        if not _TOKEN_NAME.fullmatch(self.name):
            raise BadRequest("bad_name", "a token's name is 1 to 64 letters, digits and . _ @ -")
        return call.service(NamedTokens).add(self.name, self.read_only, self._node_ids(call))

    def _node_ids(self, call: Call) -> list[str] | None:
        if self.nodes is None:
            return None
        # An unset variable in a script must not grant the hub's own machine.
        if not self.nodes or not all(self.nodes):
            raise BadRequest("bad_argument", f"name each node; the hub's machine is {LOCAL!r}")
        return sorted({node.node_id if node else LOCAL for node in map(call.machine, self.nodes)})


@operation("tokens_remove", access=Access.OWNER, tool=False, hub_only=True)
class RemoveToken(OnHub[Removed]):
    """Revoke a named token. Calls that wait under it end at once."""

    name: str = arg("The token's name.")

    async def run(self, call: Call) -> Removed:
        call.service(NamedTokens).remove(self.name)
        return Removed()


@operation("audit_read", access=Access.ADMIN, tool=False, changes=False, hub_only=True)
class ReadAudit(OnHub[AuditPage]):
    """Who changed what, and who was refused."""

    after: int | None = arg("Go on from this entry's number. Default: the newest.", default=None)
    limit: int = arg("The most entries.", default=50, low=1, high=1_000)
    before: int | None = arg("Only entries older than this number.", default=None)
    matching: str = arg("Only entries that have all these words, in any case.", default="")
    wait_ms: int = arg("How long to wait for an entry past `after`.", default=0, low=0)

    async def run(self, call: Call) -> AuditPage:
        trail = call.service(AuditTrail)
        if self.after == trail.last:
            await tasks.wait(trail.grown, deadline=call.deadline(self.wait_ms))
        return await trail.read(self.after, self.limit, before=self.before, matching=self.matching)
