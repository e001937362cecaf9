"""Results about the account at a relay."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AccountStatus:
    signed_in: bool
    email: str | None = None
    plan: str | None = None
    devices: int | None = None
    """How many devices are signed in to the account. Null while the relay cannot be reached."""
    device_limit: int | None = None
    """Null on a plan with no limit."""
    relay: str | None = None
    last_error: str | None = None
    """Why the relay could not be asked, or why it signed this device out."""


@dataclass(frozen=True, kw_only=True)
class CodeSent:
    sent: bool = True
    by_mail: bool = True
    """False if the relay prints codes for its operator instead."""


@dataclass(frozen=True)
class SignedOut:
    signed_in: bool = False
    revoked: bool = True
    """False if the relay could not be told, so that the device still holds its place."""


@dataclass(frozen=True, kw_only=True)
class DeviceView:
    device_id: str
    name: str
    signed_in_at: str
    renewed_at: str
    """When its token was last renewed, which a running device does twice a day."""
    this_device: bool = False
    node: str | None = None
    """The name under which this hub has paired it."""


@dataclass(frozen=True, kw_only=True)
class DeviceList:
    devices: list[DeviceView]
    plan: str
    device_limit: int | None


@dataclass(frozen=True, kw_only=True)
class AccountView:
    status: AccountStatus
    devices: list[DeviceView]
    """Empty while the relay cannot be asked."""


@dataclass(frozen=True, kw_only=True)
class DeviceRemoved:
    removed: bool = True
    device_id: str
