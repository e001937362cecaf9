"""The relay's server: TLS, HTTP, a device's proof of its key, then the verb that it asked for."""

from __future__ import annotations

import ipaddress
import logging
import os
import socket
import time

from strixcore import __version__, codec
from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.engine.link.tls import TlsStream
from strixcore.errors import BadRequest, Forbidden, NotFound, StrixError
from strixcore.formats import jsontext
from strixcore.formats import relay_protocol as relay
from strixcore.formats.frames import FrameError
from strixcore.results.account import DeviceList, DeviceRemoved
from strixcore.trust.identity import Identity, device_id, is_signed

from ..runtime import sockets, websocket
from ..runtime.dialling import authority, is_loopback
from ..runtime.http import Request, Response, refusal, serve_http
from ..runtime.streams import SocketStream
from ..runtime.websocket import WebSocket
from .accounts import Accounts
from .admission import Admission, NewConnection
from .database import Device
from .router import Router

_TLS_HANDSHAKE = b"\x16"
_KEEPALIVE_SECONDS = 60
_log = logging.getLogger(__name__)


class Server:
    def __init__(self, listening: socket.socket, identity: Identity, accounts: Accounts) -> None:
        self.router = Router(accounts.database)
        self._accounts = accounts
        self._key = codec.encode(identity.public_key)
        self._tls = identity.tls_context(server=True)
        _notice_vanished_peers(listening)
        self._listener = sockets.Listener(listening, self._serve)
        self._admission = Admission(self._listener)
        _log.info("listening at %s", authority(*listening.getsockname()[:2]))

    def close(self) -> None:
        self._listener.close()

    async def _serve(self, connection: SocketStream) -> None:
        with self._admission.holding(connection) as new:
            await self._serve_http(connection, new)

    async def _serve_http(self, connection: SocketStream, new: NewConnection) -> None:
        try:
            address = connection.socket.getpeername()[0]
        except OSError:
            return
        stream: ByteStream = connection
        secure = await connection.peek() == _TLS_HANDSHAKE
        if secure:
            new.note_progress()
            stream = tls = TlsStream(connection, self._tls)
            await tls.handshake()

        async def handle(request: Request) -> Response | None:
            if not (secure or is_loopback(address)):
                return refusal(403, Forbidden("tls_required", "dial this relay with wss://"))
            if request.path.endswith("/health"):
                return Response(200, jsontext.dump({"ok": True, "version": __version__}))
            if relay.PATH not in request.path:
                return refusal(404, NotFound("no_such_path", "this is a Strix relay; see /health"))
            source = _source(address, request.header("x-forwarded-for"))
            await self._serve_device(websocket.accept(request), source, new)
            return None

        await serve_http(stream, handle)
        stream.close()

    async def _serve_device(self, peer: WebSocket, source: str | None, new: NewConnection) -> None:
        new.note_progress()
        hello = relay.Hello(self._key, os.urandom(16).hex(), time.time(), records_revocations=True)
        peer.send_text(relay.pack(hello))
        try:
            greeting = _read_greeting(await peer.receive_message(relay.REQUEST_BYTES))
            key, ask = codec.decode(greeting.key), greeting.ask
            if not is_signed(key, relay.PROOF, hello.to_sign(), codec.decode(greeting.proof)):
                raise Forbidden("bad_proof", "the greeting is not signed by the key that it names")
            if ask.verb in ("request_code", "verify"):
                result = await self._sign_in(ask, device_id(key), source)
            else:
                # A machine that was off for a month may still renew, or give up its place.
                any_age = ask.verb in ("renew", "logout")
                device = self._accounts.authenticate(
                    greeting.token, device_id(key), any_age=any_age
                )
                new.admit()
                result = await self._carry_out(ask, device, peer)
            if result is not None:
                peer.send_text(relay.pack(result))
        except StrixError as error:
            if error.code == "database_failed":
                _log.error("%s", error.message)
            peer.send_text(relay.pack({"error": error.to_json()}))
        peer.close()

    async def _sign_in(self, ask: relay.Ask, its_id: str, source: str | None) -> object:
        if ask.verb == "request_code":
            return await self._accounts.request_code(ask.email, its_id, source)
        credentials = await self._accounts.verify(ask.email, its_id, ask.code, ask.name)
        self.router.recheck(its_id)
        return credentials

    async def _carry_out(self, ask: relay.Ask, device: Device, peer: WebSocket) -> object:
        """The result of a verb that has one."""
        if ask.verb == "renew":
            return await self._accounts.renew(device)
        if ask.verb == "devices" and not ask.known:
            return self._accounts.list_devices(device)
        if ask.verb in ("logout", "remove_device"):
            target = device.id if ask.verb == "logout" else ask.device
            removed = await self._accounts.revoke(target, device.email)
            self.router.recheck(removed)
            return DeviceRemoved(device_id=removed)
        with self.router.connected(device, peer) as connection:
            connection.sheds = ask.sheds
            if ask.verb == "devices":
                return await self._await_other_devices(ask, device, peer)
            if ask.verb == "listen":
                await self.router.listen(connection)
            elif ask.verb == "offer":
                await self.router.offer(connection, ask.code)
            elif ask.verb == "dial":
                await self.router.dial(connection, ask.device, ask.wait)
            elif ask.verb == "redeem":
                await self.router.redeem(connection, ask.code)
            else:
                await self.router.accept(connection, ask.ticket)
        return None

    async def _await_other_devices(
        self, ask: relay.Ask, asker: Device, peer: WebSocket
    ) -> DeviceList:
        deadline = tasks.now() + min(ask.wait, relay.LONGEST_HOLD_SECONDS)
        with tasks.unless(peer.hung_up):
            while True:
                listed = self._accounts.list_devices(
                    self._accounts.database.device(asker.id) or asker
                )
                if relay.digest(listed) != ask.known:
                    return listed
                if not await tasks.wait(self.router.rechecked, deadline=deadline):
                    return listed


def _read_greeting(message: bytes | None) -> relay.Greeting:
    try:
        return relay.unpack(relay.Greeting, message)
    except FrameError:
        raise BadRequest(
            "bad_greeting",
            f"the relay runs Strix {__version__}, and does not understand that; upgrade the older",
        ) from None


def _source(address: str, forwarded_for: str | None) -> str | None:
    """Whom a request counts against. Only a proxy on this machine may name someone else."""
    if is_loopback(address):
        address = (forwarded_for or "").rpartition(",")[2].strip()
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return None
    if ip.version == 6 and not ip.ipv4_mapped:
        # One IPv6 customer has a whole /64.
        return str(ipaddress.ip_network((int(ip) >> 64 << 64, 64)))
    return str(ip)


def _notice_vanished_peers(listening: socket.socket) -> None:
    """A joined pair may be silent, so the kernel probes it. Accepted sockets inherit this."""
    listening.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", 0)
    listening.setsockopt(socket.IPPROTO_TCP, idle, _KEEPALIVE_SECONDS)
