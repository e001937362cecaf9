"""The library's methods for the hub's account at a relay."""

from __future__ import annotations

from ..results.account import AccountStatus, CodeSent, DeviceList, DeviceRemoved, SignedOut
from .calls import Calls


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
