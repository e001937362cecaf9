"""The hub's account. Its key and TLS cost memory, so they are loaded at the first use."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, cast

from strixcore import tasks
from strixcore.ops.account import AccountSource

from ..daemon import Daemon

if TYPE_CHECKING:
    from .account import Account


async def start(daemon: Daemon) -> None:
    @cache
    def load() -> Account:
        from strixcore.trust.identity import Identity

        from .account import Account

        account = Account(Identity(daemon.home / "hub.key"), daemon.home / "account.json")
        tasks.Task(account.keep_renewed())
        return account

    daemon.dispatcher.services[AccountSource] = load


def account_of(daemon: Daemon) -> Account:
    """The hub's account, and with it the hub's identity."""
    return cast("Account", daemon.dispatcher.service(AccountSource)())
