"""This device's account at its relay: signing in and out, and keeping the token fresh."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import logging
import socket
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from strixcore import codec
from strixcore.engine import tasks
from strixcore.errors import BadRequest, Forbidden, StrixError, Unavailable
from strixcore.formats import stored as stored_files
from strixcore.formats.relay_protocol import LONGEST_HOLD_SECONDS, Ask, Credentials, digest
from strixcore.formats.shapes import to_json
from strixcore.results.account import AccountStatus, CodeSent, DeviceList, DeviceRemoved, SignedOut
from strixcore.trust import codes
from strixcore.trust.identity import Identity, device_id
from strixcore.trust.tokens import Entitlement, Token

from .address import RelayAddress
from .exchange import Answer, Revoked, exchange

T = TypeVar("T")

_STATUS_SECONDS = 3
# Also what keeps a device with a wrong clock from renewing without pause.
_RENEWAL_RETRY_SECONDS = 900
_log = logging.getLogger(__name__)


@dataclass(kw_only=True, repr=False)
class Settings:
    """What a device stores about its relay. Other settings and processes may share the file."""

    relay: str | None = None
    relay_key: str | None = None
    email: str | None = None
    token: str | None = None
    entitlement: str | None = None
    revoked: bool = False
    """Whether it was the relay that ended the last sign-in."""
    next_relay: str | None = None
    """Where a code was last requested. The old sign-in stands until that code is verified."""

    def sign_out(self, *, revoked: bool = False) -> None:
        self.email = self.token = self.entitlement = None
        self.revoked = revoked


def _read_settings(path: Path) -> Settings:
    return stored_files.load(path, Settings) or Settings()


@contextlib.contextmanager
def editing_settings(path: Path) -> Iterator[Settings]:
    """Change the settings as they are now on disk. The file's other keys stay."""
    with stored_files.locked(path):
        settings = _read_settings(path)
        yield settings
        everything: dict[str, Any] = stored_files.load(path, dict[str, Any]) or {}
        stored_files.save(path, {**everything, **to_json(settings)})


class Account:
    """The file is read at each use, since `strixd login` changes it under a running strixd."""

    def __init__(self, identity: Identity, path: Path) -> None:
        self.identity = identity
        self.changed = tasks.Signal()
        """Fires on signing in or out, on renewal, and on `reload`."""
        self._path = path
        self._program = "strixd" if path.stem == "strixd" else "strix account"

    @property
    def signed_in(self) -> bool:
        return self.settings().token is not None

    @property
    def relay(self) -> str | None:
        stored = self.settings()
        return stored.relay or stored.next_relay

    def settings(self) -> Settings:
        return _read_settings(self._path)

    def reload(self) -> None:
        """Wake whoever waits for a sign-in, after another process has changed the file."""
        self.changed.fire()

    def require(self) -> RelayAddress:
        """The relay that this device is signed in to."""
        return self._signed_in_at(self.settings())

    def set_relay(self, url: str) -> None:
        """The sign-in stays only if this is the same relay, perhaps at a new address."""
        address = RelayAddress.parse(url)
        with self._editing() as stored:
            known_id = device_id(_relay_key(stored))
            if str(address) != stored.relay and address.pin != known_id:
                stored.sign_out()
            stored.relay, stored.next_relay = str(address), None

    async def request_code(self, email: str, relay: str | None = None) -> CodeSent:
        address = self._sign_in_address(relay or self.relay)
        ask = Ask(verb="request_code", email=codes.parse_email(email))
        answer = await exchange(address, self.identity, _route(ask.email), "", ask, CodeSent)
        answer.socket.close()
        with editing_settings(self._path) as stored:
            stored.next_relay = str(address)
        return answer.result

    async def verify(self, email: str, code: str, relay: str | None = None) -> AccountStatus:
        address = self._sign_in_address(relay or self.settings().next_relay or self.relay)
        email, code = codes.parse_email(email), codes.parse_sign_in_code(code)
        name = f"{socket.gethostname()} ({'node' if self._program == 'strixd' else 'hub'})"
        ask = Ask(verb="verify", email=email, code=code, name=name)
        answer = await exchange(address, self.identity, _route(email), "", ask, Credentials)
        answer.socket.close()
        with self._editing() as stored:
            stored.relay, stored.next_relay = str(address), None
            stored.relay_key = answer.relay_key
            self._keep(answer.result, stored)
        return await self.status()

    async def logout(self) -> SignedOut:
        """The token is forgotten even if the relay cannot be told."""
        revoked = True
        if self.signed_in:
            try:
                await self._call(Ask(verb="logout"), DeviceRemoved)
            except StrixError as error:
                revoked = error.code == "token_revoked"
        if self._path.exists():
            with self._editing() as stored:
                stored.sign_out()
        return SignedOut(revoked=revoked)

    async def status(self) -> AccountStatus:
        """What the relay says or, while it cannot be asked, what the entitlement does."""
        if not self.signed_in:
            return self.offline_status()
        try:
            with tasks.timeout(_STATUS_SECONDS):
                listed = await self.devices()
                known = self.offline_status()
                if known.plan != listed.plan:
                    await self.renew()
        except (StrixError, TimeoutError) as error:
            why = error.message if isinstance(error, StrixError) else "the relay does not answer"
            return dataclasses.replace(self.offline_status(), last_error=why)
        return dataclasses.replace(self.offline_status(), devices=len(listed.devices))

    def offline_status(self) -> AccountStatus:
        stored = self.settings()
        if stored.token is None:
            why = self._signed_out(stored).message if stored.revoked else None
            return AccountStatus(signed_in=False, relay=self.relay, last_error=why)
        status = AccountStatus(signed_in=True, email=stored.email, relay=stored.relay)
        try:
            granted = Entitlement.check(
                stored.entitlement or "", _relay_key(stored), self.identity.id, time.time()
            )
        except StrixError as error:
            return dataclasses.replace(status, last_error=error.message)
        return dataclasses.replace(status, plan=granted.plan, device_limit=granted.device_limit)

    async def devices(self, other_than: DeviceList | None = None) -> DeviceList:
        """The relay holds its answer for a while, if that would be `other_than`."""
        ask = Ask(verb="devices")
        if other_than:
            ask = Ask(verb="devices", known=digest(other_than), wait=LONGEST_HOLD_SECONDS)
        return await self._call(ask, DeviceList)

    async def remove_device(self, prefix: str) -> DeviceRemoved:
        removed = await self._call(Ask(verb="remove_device", device=prefix), DeviceRemoved)
        if removed.device_id == self.identity.id:
            with self._editing() as stored:
                stored.sign_out()
        return removed

    async def renew(self) -> None:
        before = self.settings().token
        credentials = await self._call(Ask(verb="renew"), Credentials)
        with self._editing() as stored:
            if stored.token == before:
                self._keep(credentials, stored)

    async def keep_renewed(self) -> None:
        """Renew each token half-way through its life. It never returns."""
        while True:
            due = None
            try:
                stored = self.settings()
                if stored.token is not None:
                    token = Token.read(stored.token, _relay_key(stored), self.identity.id)
                    due = token.renew_at - time.time()
                    if due <= 0:
                        due = _RENEWAL_RETRY_SECONDS
                        await self.renew()
            except StrixError as error:
                _log.warning("cannot renew the relay's token: %s", error.message)
            await tasks.wait(self.changed, deadline=due and tasks.now() + due)

    async def open(self, route: str, ask: Ask, shape: type[T]) -> Answer[T]:
        """Ask as a signed-in device. A token that has expired meanwhile is renewed first."""
        try:
            return await self._open(route, ask, shape)
        except Forbidden as error:
            if error.code != "token_expired" or ask.verb == "renew":
                raise
        await self.renew()
        return await self._open(route, ask, shape)

    async def _open(self, route: str, ask: Ask, shape: type[T]) -> Answer[T]:
        used = self.settings()
        address = self._signed_in_at(used)
        try:
            return await exchange(address, self.identity, route, used.token or "", ask, shape)
        except Revoked:
            with self._editing() as stored:
                if stored.token == used.token:
                    stored.sign_out(revoked=True)
            raise

    async def _call(self, ask: Ask, shape: type[T]) -> T:
        answer = await self.open(self.identity.id, ask, shape)
        answer.socket.close()
        return answer.result

    def _keep(self, credentials: Credentials, stored: Settings) -> None:
        token = Token.read(credentials.token, _relay_key(stored), self.identity.id)
        stored.token, stored.entitlement = credentials.token, credentials.entitlement
        stored.email, stored.revoked = token.email, False

    @contextlib.contextmanager
    def _editing(self) -> Iterator[Settings]:
        with editing_settings(self._path) as stored:
            yield stored
        self.changed.fire()

    def _signed_in_at(self, stored: Settings) -> RelayAddress:
        address = self._sign_in_address(stored.relay or stored.next_relay)
        if stored.token is None:
            raise self._signed_out(stored)
        return address

    def _sign_in_address(self, url: str | None) -> RelayAddress:
        if url:
            return RelayAddress.parse(url)
        raise BadRequest(
            "no_relay",
            "no relay is set. Reach a machine over ssh, with no relay or account:\n"
            "  strix nodes add NAME --ssh me@server\n"
            "or run a relay, and give the URL that it prints to each machine:\n"
            "  strix-relay serve --listen 0.0.0.0:7844\n"
            "  strix account login --relay URL\n"
            "  strixd --init --relay URL",
        )

    def _signed_out(self, stored: Settings) -> StrixError:
        why = "had its token revoked" if stored.revoked else "is not signed in"
        return Unavailable("not_signed_in", f"this machine {why}; run `{self._program} login`")


def _relay_key(stored: Settings) -> bytes:
    try:
        return codec.decode(stored.relay_key or "")
    except BadRequest:
        return b""


def _route(email: str) -> str:
    """Paths end up in proxies' logs, so this is not the address itself."""
    return hashlib.sha256(email.encode()).hexdigest()[:8]
