"""Operations on the hub's account at a relay."""

from __future__ import annotations

import dataclasses
from typing import Literal, Protocol

from strixcore.errors import BadRequest
from strixcore.results.account import AccountStatus, CodeSent, DeviceList, DeviceRemoved, SignedOut

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation


class Account(Protocol):
    changed: tasks.Signal

    async def status(self) -> AccountStatus: ...

    async def request_code(self, email: str, relay: str | None) -> CodeSent: ...

    async def verify(self, email: str, code: str, relay: str | None) -> AccountStatus: ...

    async def logout(self) -> SignedOut: ...

    async def devices(self, other_than: DeviceList | None = None) -> DeviceList: ...

    async def remove_device(self, prefix: str) -> DeviceRemoved: ...


class AccountSource(Protocol):
    def __call__(self) -> Account: ...


def _account(call: Call) -> Account:
    return call.service(AccountSource)()


def named_devices(call: Call, listed: DeviceList) -> DeviceList:
    """The relay knows only host names, which machines made from one image share."""
    names = {node.node_id: node.name for node in call.nodes()}
    devices = [dataclasses.replace(each, node=names.get(each.device_id)) for each in listed.devices]
    return dataclasses.replace(listed, devices=devices)


@operation("account_status", access=Access.READ, hub_only=True)
class Status(OnHub[AccountStatus]):
    """Whether the hub is signed in to a relay, its plan and its devices."""

    async def run(self, call: Call) -> AccountStatus:
        return await _account(call).status()


@operation("account_login", access=Access.ADMIN, hub_only=True)
class Login(OnHub[CodeSent | AccountStatus]):
    """Sign in to a relay: `request` sends a code, then `verify` takes it."""

    step: Literal["request", "verify"] = arg("Which step.")
    email: str = arg("The account's address.")
    code: str | None = arg("The six digits.", default=None, private=True)
    relay: str | None = arg("The relay's URL, the first time.", default=None)

    async def run(self, call: Call) -> CodeSent | AccountStatus:
        if self.step == "request":
            return await _account(call).request_code(self.email, self.relay)
        if self.code is None:
            raise BadRequest("code_required", "pass the code that step `request` sent")
        # The code is spent by now, so the token must be stored even if the caller leaves.
        return await tasks.shield(_account(call).verify(self.email, self.code, self.relay))


@operation("account_logout", access=Access.ADMIN, hub_only=True)
class Logout(OnHub[SignedOut]):
    """Sign out and revoke the hub's token. Nodes behind the relay go offline."""

    async def run(self, call: Call) -> SignedOut:
        return await _account(call).logout()


@operation("account_devices", access=Access.ADMIN, tool=False, changes=False, hub_only=True)
class Devices(OnHub[DeviceList]):
    """The devices that are signed in to the account."""

    async def run(self, call: Call) -> DeviceList:
        return named_devices(call, await _account(call).devices())


@operation("account_remove_device", access=Access.ADMIN, tool=False, hub_only=True)
class RemoveDevice(OnHub[DeviceRemoved]):
    """Revoke a device's token, which frees its place."""

    device_id: str = arg("Its id, or a prefix of it.")

    async def run(self, call: Call) -> DeviceRemoved:
        return await _account(call).remove_device(self.device_id)
