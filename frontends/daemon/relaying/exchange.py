"""One exchange with a relay: connect, check who answered, prove our key, and ask."""

from __future__ import annotations

import contextlib
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar
from urllib.parse import quote

from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.link import timing
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.link.tls import TlsError, TlsStream
from strixcore.errors import Forbidden, Unavailable
from strixcore.formats import relay_protocol as relay
from strixcore.trust.identity import Identity, certificate_id, device_id

from ...runtime import websocket
from ...runtime.dialling import dial_out, secure
from ...runtime.websocket import WebSocket
from .address import RelayAddress

T = TypeVar("T")

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 15


class Revoked(Forbidden):
    """The relay has a record that this sign-in was ended, so its token will never work again."""


@dataclass(frozen=True)
class Answer(Generic[T]):
    result: T
    socket: WebSocket
    """Still open. Whoever asked closes it."""
    relay_key: str


async def exchange(
    address: RelayAddress,
    identity: Identity,
    route: str,
    token: str,
    ask: relay.Ask,
    shape: type[T],
) -> Answer[T]:
    """Every failure is a `StrixError`: the relay's own, or `relay_unreachable`."""
    with explaining(address):
        with tasks.timeout(_CONNECT_SECONDS):
            socket, hello = await _open(address, route)
        try:
            proof = codec.encode(identity.sign(relay.PROOF, hello.to_sign()))
            key = codec.encode(identity.public_key)
            socket.send_text(relay.pack(relay.Greeting(key=key, proof=proof, token=token, ask=ask)))
            with tasks.timeout(_ANSWER_SECONDS + ask.wait), _telling_revoked_from_lost(hello):
                result = relay.unpack(shape, await socket.receive_message(relay.REPLY_BYTES))
        except TimeoutError:
            socket.abort()
            raise Unavailable(
                "relay_unreachable",
                f"the relay at {address.authority} was reached, but gave no answer in time; "
                "try again, or see its log",
            ) from None
        except BaseException:
            socket.abort()
            raise
    return Answer(result, socket, hello.relay_key)


async def relay_time(address: RelayAddress) -> float | None:
    with explaining(address), tasks.timeout(_CONNECT_SECONDS):
        socket, hello = await _open(address, "time")
    socket.close()
    return hello.now


@contextlib.contextmanager
def explaining(address: RelayAddress) -> Iterator[None]:
    try:
        yield
    except websocket.UpgradeLost:
        raise Unavailable(
            "relay_unreachable",
            f"a proxy in front of the relay at {address.authority} drops WebSocket upgrades; in "
            "nginx, add `proxy_http_version 1.1`, `proxy_set_header Upgrade $http_upgrade` and "
            "`proxy_set_header Connection upgrade`",
        ) from None
    except OSError as error:
        cause, _, step = (error.strerror or str(error) or "no answer in time").partition("; ")
        step = step or "check its URL, and that `strix-relay serve` runs there"
        raise Unavailable(
            "relay_unreachable", f"cannot reach the relay at {address.authority} ({cause}); {step}"
        ) from None


@contextlib.contextmanager
def _telling_revoked_from_lost(hello: relay.Hello) -> Iterator[None]:
    try:
        yield
    except Forbidden as error:
        if error.code == "token_revoked" and hello.records_revocations:
            raise Revoked(error.code, error.message) from None
        if error.code in ("token_revoked", "unknown_sign_in"):
            raise Forbidden(
                "token_revoked",
                "the relay has no record of this machine's sign-in; if it was revoked, sign in "
                "again; if the relay lost its accounts.db, all works once that is put back",
            ) from None
        raise


async def _open(address: RelayAddress, route: str) -> tuple[WebSocket, relay.Hello]:
    stream = await _reach_soonest(address)
    try:
        target = address.path + relay.PATH + quote(route, safe="")
        socket = await websocket.connect(stream, address.authority, target)
        hello = relay.unpack(relay.Hello, await socket.receive_message(relay.REQUEST_BYTES))
        _check_pin(address, device_id(codec.decode(hello.relay_key)))
    except BaseException:
        stream.abort()
        raise
    return socket, hello


async def _reach_soonest(address: RelayAddress) -> ByteStream:
    """A try that hangs may be on a slow path or on a dead one, so fresh ones run beside it.

    They stop at the first answer, since more would only burden a relay that is already busy.
    """
    pace = max(timing.configured().retry, 0.5)
    reached: list[ByteStream] = []

    async def reach() -> ByteStream:
        connection = await dial_out(address.host, address.port)
        try:
            stream = await _secure(connection, address) if address.secure else connection
        except BaseException:
            connection.abort()
            raise
        reached.append(stream)
        return stream

    async def keep_trying() -> ByteStream:
        await tasks.sleep(pace)
        while True:
            with contextlib.suppress(TimeoutError), tasks.timeout(pace):
                return await reach()

    try:
        first = await tasks.race(reach(), keep_trying())
        reached.remove(first)
        return first
    finally:
        for spare in reached:
            spare.abort()


async def _secure(connection: ByteStream, address: RelayAddress) -> TlsStream:
    try:
        if not address.pin:
            return await secure(connection, address.host)
        stream = TlsStream(connection, _pinned_context(), server_hostname=address.host)
        await stream.handshake()
    except TlsError as error:
        if isinstance(error.__cause__, ssl.SSLCertVerificationError):
            raise Forbidden(
                "relay_not_trusted",
                f"the certificate of {address.authority} is not trusted "
                f"({error.__cause__.verify_message}); if the relay has its own, "
                "give the whole URL that it printed, with #RELAY-ID",
            ) from None
        raise
    _check_pin(address, certificate_id(stream.tls.getpeercert(binary_form=True) or b""))
    return stream


def _check_pin(address: RelayAddress, found: str | None) -> None:
    if address.pin and found != address.pin:
        raise Forbidden(
            "wrong_relay",
            f"{address.authority} does not have the key that the URL's #RELAY-ID names; ask its "
            "operator for the URL (behind a proxy that ends TLS, it has no # part)",
        )


@cache
def _pinned_context() -> ssl.SSLContext:
    # The handshake still proves that the relay holds its certificate's key, which the pin names.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context
