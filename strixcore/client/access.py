"""The library's methods for named tokens, browsers, the audit log and the relay account."""

from __future__ import annotations

from collections.abc import Sequence

from ..results.access import AuditPage, BrowserList, BrowserView, NewToken, TokenList, TokenView
from ..results.account import AccountStatus, CodeSent, DeviceList, DeviceRemoved, SignedOut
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

    def browsers(self) -> list[BrowserView]:
        """The browsers that are signed in to the page, the last used first."""
        return self.typed(BrowserList, "browsers_list").browsers

    def remove_browser(self, browser: str) -> Removed:
        """Sign one browser out, by its `id`."""
        return self.typed(Removed, "browsers_remove", id=browser)

    def audit(
        self,
        *,
        after: int | None = None,
        limit: int | None = None,
        wait: float | None = 0,
        before: int | None = None,
        matching: str | None = None,
    ) -> AuditPage:
        """The newest entries, or those past `after`, waiting up to `wait` seconds for one.

        `matching` searches the whole log for entries that have all its words.
        """
        asked = {"after": after, "limit": limit, "waitMs": milliseconds(wait)}
        return self.typed(AuditPage, "audit_read", before=before, matching=matching, **asked)


class AccountCalls(Calls):
    def account(self) -> AccountStatus:
        """Whether the hub is signed in to a relay, and as whom."""
        return self.typed(AccountStatus, "account_status")

    def request_code(self, email: str, *, relay: str | None = None) -> CodeSent:
        """Have a sign-in code sent, for `login`. `relay` is its URL, needed the first time."""
        return self.typed(CodeSent, "account_login", step="request", email=email, relay=relay)

    def login(self, email: str, code: str) -> AccountStatus:
        """Sign in with the code from `request_code`."""
        return self.typed(AccountStatus, "account_login", step="verify", email=email, code=code)

    def logout(self) -> SignedOut:
        """Sign out and revoke the hub's token. Nodes behind the relay go offline."""
        return self.typed(SignedOut, "account_logout")

    def devices(self) -> DeviceList:
        """The hubs and nodes that are signed in to the account."""
        return self.typed(DeviceList, "account_devices")

    def remove_device(self, device: str) -> DeviceRemoved:
        """Revoke a device's token, by id or id prefix, which frees its place."""
        return self.typed(DeviceRemoved, "account_remove_device", deviceId=device)
