"""The account service: who may sign in, and whose token is good."""

from __future__ import annotations

import hmac
import logging
import time
from collections.abc import Callable

from strixcore.engine import tasks
from strixcore.errors import Forbidden
from strixcore.formats.clock import iso
from strixcore.formats.relay_protocol import Credentials
from strixcore.results.account import CodeSent, DeviceList, DeviceView
from strixcore.trust import codes
from strixcore.trust.identity import Identity
from strixcore.trust.tokens import DEVICE_LIMITS, Entitlement, Plan, Token

from .database import Attempt, Database, Device
from .mail import CodeSender

_NAME_CHARS = 64
_log = logging.getLogger(__name__)


class Accounts:
    def __init__(
        self,
        identity: Identity,
        database: Database,
        code_sender: CodeSender,
        default_plan: Plan,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.database = database
        self._identity = identity
        self._code_sender = code_sender
        self._default_plan = default_plan
        self._clock = clock
        # Only the relay's key gives this, so the database alone cannot be searched for a code.
        self._code_key = identity.sign("sign-in code key", b"")

    async def request_code(self, email: str, device_id: str, source: str | None) -> CodeSent:
        """The reply is the same whether or not the address has an account."""
        code = codes.generate_sign_in_code()
        attempt = self._attempt(email, device_id, code)
        await tasks.offload(lambda: self.database.store_code(attempt, source, self._clock()))
        await self._code_sender.deliver(attempt.email, code)
        return CodeSent(by_mail=self._code_sender.by_mail)

    async def verify(self, email: str, device_id: str, code: str, name: str) -> Credentials:
        attempt = self._attempt(email, device_id, codes.parse_sign_in_code(code))
        name = "".join(filter(str.isprintable, name))[:_NAME_CHARS]
        device = await tasks.offload(
            lambda: self.database.sign_in(attempt, name, self._default_plan, self._clock())
        )
        _log.info("device %s signed in as %s", device.id, device.email)
        return self.issue(device)

    def authenticate(self, token: str, device_id: str, *, any_age: bool = False) -> Device:
        """The device that a token stands for. The caller has seen it prove its key."""
        key = self._identity.public_key
        if any_age:
            claims = Token.read(token, key, device_id)
        else:
            claims = Token.check(token, key, device_id, self._clock())
        device = self.database.device(device_id)
        if device and device.sign_in == claims.sign_in:
            return device
        if self.database.is_revoked(claims.sign_in):
            raise Forbidden("token_revoked", "this device's token was revoked; sign in again")
        # The database may be empty or old only for now, so the device must keep its token.
        raise Forbidden(
            "unknown_sign_in",
            "the relay has no record of this device's sign-in; its operator can put back the "
            "newest accounts.db, or you can sign in again",
        )

    async def renew(self, device: Device) -> Credentials:
        await tasks.offload(lambda: self.database.note_renewal(device.id, self._clock()))
        return self.issue(device)

    async def revoke(self, prefix: str, email: str) -> str:
        device_id = await tasks.offload(lambda: self.database.revoke(prefix, email))
        _log.info("device %s of %s was signed out", device_id, email)
        return device_id

    def list_devices(self, asker: Device) -> DeviceList:
        views = [view(device, asker.id) for device in self.database.devices(asker.email)]
        return DeviceList(devices=views, plan=asker.plan, device_limit=DEVICE_LIMITS[asker.plan])

    def issue(self, device: Device) -> Credentials:
        now = self._clock()
        token = Token(
            device_id=device.id, email=device.email, issued_at=now, sign_in=device.sign_in
        )
        entitlement = Entitlement(
            device_id=device.id,
            email=device.email,
            issued_at=now,
            plan=device.plan,
            device_limit=DEVICE_LIMITS[device.plan],
        )
        return Credentials(token.sign(self._identity), entitlement.sign(self._identity))

    def _attempt(self, email: str, device_id: str, code: str) -> Attempt:
        email = codes.parse_email(email)
        if not self._code_sender.allows(email):
            raise Forbidden(
                "address_not_allowed",
                f"this relay does not serve {email}; its operator can add it with --allow",
            )
        digest = hmac.digest(self._code_key, f"{email} {device_id} {code}".encode(), "sha256")
        return Attempt(email, device_id, digest)


def view(device: Device, asker_id: str | None = None) -> DeviceView:
    return DeviceView(
        device_id=device.id,
        name=device.name,
        signed_in_at=iso(device.signed_in_at),
        renewed_at=iso(device.renewed_at),
        this_device=device.id == asker_id,
    )
