"""What a relay signs for a device: a token that lets it in, and an entitlement that names its plan.

Both are `LABEL.CLAIMS.SIGNATURE`, are bound to the device's key, and are checked offline.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal, Self

from .. import codec
from ..errors import BadRequest, Forbidden
from ..formats import jsontext
from ..formats.shapes import from_json, to_json
from ..limits import FREE_DEVICES, TOKEN_GRACE_SECONDS, TOKEN_SECONDS
from .identity import Identity, is_signed

Plan = Literal["free", "team"]
DEVICE_LIMITS: dict[Plan, int | None] = {"free": FREE_DEVICES, "team": None}


@dataclass(frozen=True, kw_only=True)
class _Signed:
    label: ClassVar[str]
    """The kind and the format's version."""

    device_id: str
    email: str
    issued_at: float

    @property
    def expires_at(self) -> float:
        return self.issued_at + TOKEN_SECONDS

    @property
    def renew_at(self) -> float:
        return self.issued_at + TOKEN_SECONDS / 2

    def sign(self, relay: Identity) -> str:
        claims = jsontext.dump(to_json(self))
        return f"{self.label}.{codec.encode(claims)}.{codec.encode(relay.sign(self.label, claims))}"

    @classmethod
    def read(cls, text: str, relay_key: bytes, device_id: str) -> Self:
        """The claims, however old, if that relay signed them for that device."""
        try:
            label, encoded, signature = text.split(".")
            claims = codec.decode(encoded)
            if label != cls.label or not is_signed(
                relay_key, label, claims, codec.decode(signature)
            ):
                raise ValueError
            signed = from_json(cls, jsontext.parse(claims))
        except (ValueError, BadRequest):
            raise Forbidden(
                "bad_token", "the relay did not sign this device's token; sign in again"
            ) from None
        if signed.device_id != device_id:
            raise Forbidden("wrong_device", "the token is another device's; sign in on this one")
        return signed

    @classmethod
    def check(cls, text: str, relay_key: bytes, device_id: str, now: float) -> Self:
        """As `read`, and it must not be past its grace."""
        signed = cls.read(text, relay_key, device_id)
        if now >= signed.expires_at + TOKEN_GRACE_SECONDS:
            raise Forbidden("token_expired", "the token has expired, and has to be renewed")
        return signed


@dataclass(frozen=True, kw_only=True)
class Token(_Signed):
    label = "stx-token-1"

    sign_in: str
    """Names the sign-in that it stems from, which is what gets revoked."""


@dataclass(frozen=True, kw_only=True)
class Entitlement(_Signed):
    label = "stx-plan-1"

    plan: Plan
    device_limit: int | None


def may_pair(email: str, plan: Plan, other_email: str, other_plan: Plan) -> bool:
    """Devices of two accounts may connect only if one of the accounts is on Team."""
    return email == other_email or "team" in (plan, other_plan)
