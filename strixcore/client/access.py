"""The library's methods for named tokens and the audit log."""

from __future__ import annotations

from collections.abc import Sequence

from ..results.access import AuditPage, NewToken, TokenList, TokenView
from ..results.nodes import Removed
from .calls import Calls, milliseconds


class AccessCalls(Calls):
    def tokens(self) -> list[TokenView]:
        """The named tokens, and what each may do."""
        return self.typed(TokenList, "tokens_list").tokens

    def add_token(
        self, name: str, *, read_only: bool = False, nodes: Sequence[str] | None = None
    ) -> NewToken:
        """Make a named MCP token, which is given this once. `local` is the hub's machine."""
        return self.typed(NewToken, "tokens_add", name=name, readOnly=read_only, nodes=nodes)

    def remove_token(self, name: str) -> Removed:
        """Revoke a named token. Calls that wait under it end at once."""
        return self.typed(Removed, "tokens_remove", name=name)

    def audit(
        self, *, after: int | None = None, limit: int | None = None, wait: float | None = 0
    ) -> AuditPage:
        """The newest entries, or those past `after`, waiting up to `wait` seconds for one."""
        asked = {"after": after, "limit": limit, "waitMs": milliseconds(wait)}
        return self.typed(AuditPage, "audit_read", **asked)
