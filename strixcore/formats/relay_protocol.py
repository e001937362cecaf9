"""What a device and a relay say to each other: one JSON message each way, then plain bytes.

Every exchange has a WebSocket of its own, at `/v1/KEY`. The routing key is the address that is
listened at or dialled, so a balancer that hashes the path brings both ends to one relay.

    relay  -> device   Hello
    device -> relay    Greeting, signed over the hello's challenge
    relay  -> device   the result, or {"error": ...}

After `listen` or `offer` the relay sends an `Incoming` for each dial, and echoes each `{}` that
the device sends to keep the connection alive. After `dial`, `redeem` or `accept` the result is
`Joined`, and then it passes bytes.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from . import jsontext
from .frames import FrameError, parse_message
from .shapes import ShapeError, from_json, to_json

T = TypeVar("T")

PATH = "/v1/"
PROOF = "relay greeting 1"
"""The purpose under which a greeting is signed."""
REQUEST_BYTES = 4096
REPLY_BYTES = 4 * 1024 * 1024
PING_SECONDS = 10
SILENT_SECONDS = 30
LONGEST_HOLD_SECONDS = 25

Verb = Literal[
    "request_code",
    "verify",
    "renew",
    "logout",
    "devices",
    "remove_device",
    "listen",
    "offer",
    "dial",
    "redeem",
    "accept",
]


@dataclass(frozen=True)
class Hello:
    relay_key: str
    challenge: str
    now: float | None = None
    """The relay's clock, for `strix doctor`. Nothing trusts it."""
    records_revocations: bool = False
    """Without it, `token_revoked` may only mean that the relay has lost its database."""

    def to_sign(self) -> bytes:
        """It names the relay, so that one relay cannot pass a device's proof on to another."""
        return jsontext.dump([self.relay_key, self.challenge])


@dataclass(frozen=True, kw_only=True)
class Ask:
    """A verb, and those of these fields that it takes."""

    verb: Verb
    email: str = ""
    code: str = field(default="", repr=False)
    name: str = ""
    """What the device is called in its account's list."""
    device: str = ""
    ticket: str = ""
    wait: float = 0
    """How long to hold a dial for a device that is not listening, or `devices` for a change."""
    known: str = ""
    """The `digest` of the list of devices that the asker has."""
    sheds: bool = False
    """The device's TLS ends at the relay itself, and it can drop that once it has TLS inside."""


@dataclass(frozen=True, kw_only=True)
class Greeting:
    key: str
    proof: str
    token: str = field(default="", repr=False)
    ask: Ask


@dataclass(frozen=True, repr=False)
class Credentials:
    token: str
    entitlement: str


@dataclass(frozen=True)
class Incoming:
    ticket: str = ""
    """What to `accept`. Without one, the message only keeps the connection alive."""


@dataclass(frozen=True)
class Done:
    pass


@dataclass(frozen=True)
class Joined:
    sheds: bool = False
    """Both devices asked for that, and the relay knows how."""


def pack(message: Any) -> str:
    """A dataclass, or a dict of plain values."""
    return jsontext.dump(to_json(message)).decode()


def digest(message: Any) -> str:
    return hashlib.sha256(pack(message).encode()).hexdigest()


def unpack(shape: type[T], message: bytes | None) -> T:
    """An error that the peer sent is raised. None is the end of the connection."""
    if message is None:
        raise ConnectionResetError("it closed the connection")
    try:
        return from_json(shape, parse_message(message))
    except ShapeError as error:
        raise FrameError(f"a message is malformed: {error}") from None
