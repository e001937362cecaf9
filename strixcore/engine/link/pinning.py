"""Mutual TLS 1.3 between two devices, each of which trusts one certificate: the other's.

`ssl` has no verify callback, so the certificates are swapped in the clear first. Showing one
proves nothing; the handshake that follows proves that each side holds its key.
"""

from __future__ import annotations

import ssl
from collections.abc import Callable
from dataclasses import dataclass

from strixcore import codec
from strixcore.errors import BadRequest, Forbidden, StrixError, Unavailable
from strixcore.formats.shapes import JsonObject
from strixcore.trust.identity import Identity, certificate_id

from .channel import Channel
from .stream import ByteStream
from .tls import TlsError, TlsStream

VERSION = 1


@dataclass(frozen=True)
class Secured:
    stream: ByteStream
    peer_id: str


async def connect(stream: ByteStream, identity: Identity, peer_id: str | None) -> Secured:
    """Reach `peer_id`, or with None whoever answers. Callers set a timeout and close on failure.

    In TLS 1.3 this side finishes first: only the peer's first bytes show that it let us in.
    """
    channel = Channel(stream)
    channel.send(_greeting(identity))
    certificate, found = _read_greeting(await channel.receive())
    if peer_id not in (None, found):
        raise Forbidden(
            "wrong_identity",
            f"device {found} answered in place of {peer_id}; if its key was replaced, pair again",
        )
    return Secured(await _handshake(channel, identity, certificate, server=False), found)


async def accept(stream: ByteStream, identity: Identity, admits: Callable[[str], bool]) -> Secured:
    """Answer a device whose id `admits` allows. Any other is told why not, and it is raised."""
    channel = Channel(stream)
    try:
        certificate, found = _read_greeting(await channel.receive())
        if not admits(found):
            raise Forbidden(
                "not_paired", "the node is not paired with this hub; remove it and add it again"
            )
    except StrixError as error:
        channel.send_error(error)
        raise
    channel.send(_greeting(identity))
    return Secured(await _handshake(channel, identity, certificate, server=True), found)


def _greeting(identity: Identity) -> JsonObject:
    return {"v": VERSION, "certificate": codec.encode(identity.certificate)}


def _read_greeting(greeting: JsonObject) -> tuple[bytes, str]:
    if greeting.get("v") != VERSION:
        raise Unavailable("wrong_version", "the two machines share no protocol; upgrade the older")
    try:
        certificate = codec.decode(str(greeting.get("certificate")))
    except BadRequest:
        certificate = b""
    if not (found := certificate_id(certificate)):
        raise TlsError("the peer sent no device certificate")
    return certificate, found


async def _handshake(
    channel: Channel, identity: Identity, certificate: bytes, *, server: bool
) -> TlsStream:
    context = identity.tls_context(server=server)
    context.verify_mode = ssl.CERT_REQUIRED
    try:
        context.load_verify_locations(cadata=certificate)
    except ssl.SSLError:
        raise TlsError("the peer's certificate is malformed") from None
    secured = TlsStream(channel.stream, context)
    await secured.handshake(channel.take_rest())
    if secured.tls.getpeercert(binary_form=True) != certificate:
        raise TlsError("the peer changed its certificate")
    return secured
