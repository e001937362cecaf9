"""Staying reachable: a node's open connection to its relay."""

from __future__ import annotations

import logging

from strixcore.engine import tasks
from strixcore.engine.link import timing
from strixcore.errors import StrixError
from strixcore.formats.relay_protocol import Ask, Done

from .account import Account
from .exchange import explaining
from .peer_streams import Acceptor, Serve

_log = logging.getLogger(__name__)


class Presence:
    def __init__(self, account: Account, serve: Serve) -> None:
        self.online = False
        self.last_error: str | None = None
        self._account = account
        self._acceptor = Acceptor(account, account.identity.id, serve)
        self._timing = timing.configured()
        self._down_since = tasks.now()

    async def run(self) -> None:
        """Listen whenever the device is signed in, and renew its token. It never returns."""
        try:
            await tasks.gather([self._stay(), self._account.keep_renewed()])
        finally:
            self._acceptor.close_streams()

    async def _stay(self) -> None:
        while True:
            changed = tasks.Latch()
            self._account.changed.listen(changed.fire)
            try:
                await tasks.race(self._keep_listening(), tasks.wait(changed))
            finally:
                self._account.changed.ignore(changed.fire)
            self._down_since = tasks.now()

    async def _keep_listening(self) -> bool:
        while True:
            try:
                await self._listen()
            except StrixError as error:
                if error.message != self.last_error:
                    _log.warning("not at the relay: %s", error.message.partition("\n")[0])
                self.last_error = error.message
                if error.code in ("no_relay", "not_signed_in"):
                    await tasks.wait()
            await tasks.sleep(self._timing.pause(tasks.now() - self._down_since))

    async def _listen(self) -> None:
        address = self._account.require()
        answer = await self._account.open(self._account.identity.id, Ask(verb="listen"), Done)
        _log.info("listening at the relay %s", address.authority)
        self.online, self.last_error = True, None
        since = tasks.now()
        try:
            with explaining(address):
                await self._acceptor.listen(answer.socket)
        except StrixError:
            # A drop at once, as when two machines share a key, counts as no recovery.
            if tasks.now() - since > self._timing.retry:
                self._down_since = tasks.now()
            raise
        finally:
            self.online = False
