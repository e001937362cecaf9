"""Dialling out, through the user's proxy if there is one."""

from __future__ import annotations

import base64
import contextlib
import functools
import ipaddress
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote_to_bytes, urlsplit

from strixcore.engine import tasks
from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Unavailable
from strixcore.system import PORTABLE

from . import loop, sockets
from .websocket import read_response_head

if TYPE_CHECKING:
    import ssl

    from strixcore.engine.link.tls import TlsStream

T = TypeVar("T")

# GNOME sets `socks://`.
_PROXY_PORTS = {"http": 80, "socks": 1080, "socks5": 1080, "socks5h": 1080}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def dial_out(host: str, port: int) -> ByteStream:
    """The proxy variables are honoured, but never for loopback. Callers set a timeout."""
    if (found := proxy_for(host, port)) is None:
        return await sockets.connect_tcp(host, port)
    variable, proxy = found
    try:
        parts = urlsplit(proxy)
        if parts.scheme not in _PROXY_PORTS or not parts.hostname:
            raise ValueError
        address = parts.hostname, parts.port or _PROXY_PORTS[parts.scheme]
        login = [unquote_to_bytes(each or "") for each in (parts.username, parts.password)]
    except ValueError:
        raise Unavailable(
            "bad_proxy",
            f"set {variable} to http://[USER:PASSWORD@]HOST:PORT, or the same with socks5://, "
            "or unset it",
        ) from None
    try:
        with contextlib.ExitStack() as undo:
            stream = await sockets.connect_tcp(*address)
            undo.callback(stream.abort)
            await (_ask_http if parts.scheme == "http" else _ask_socks)(stream, host, port, *login)
            undo.pop_all()
    except OSError as error:
        raise Unavailable(
            "proxy_failed",
            f"the proxy {authority(*address)} did not connect to {authority(host, port)} "
            f"({error.strerror or error}); check {variable}, or list the host in NO_PROXY",
        ) from None
    return stream


async def secure(connection: ByteStream, host: str) -> TlsStream:
    """TLS by `trusting_context`, whose check may wait for the disk or, on a Mac, the network."""
    from strixcore.engine.link.tls import TlsStream

    stream = await _on_thread(lambda: TlsStream(connection, _shared_trust(), server_hostname=host))
    await stream.handshake(run=_on_thread)
    return stream


async def _on_thread(work: Callable[[], T]) -> T:
    """One at a time, so that checks which hang do not take ever more threads."""
    latest = _latest_on_thread(loop.current())
    while latest and not latest[0].fired:
        await tasks.wait(latest[0])
    task = tasks.Task(tasks.offload(work, may_hang=True), watched=True)
    latest[:] = [task.done]
    return await task


@functools.lru_cache(maxsize=1)
def _latest_on_thread(of_loop: object) -> list[tasks.Latch]:
    return []


def trusting_context() -> ssl.SSLContext:
    """Trusts the system's authorities, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names."""
    import ssl

    if not PORTABLE or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    # OpenSSL knows nothing of a Mac's Keychain.
    import truststore

    context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return context


_shared_trust = functools.cache(trusting_context)


def proxy_for(host: str, port: int) -> tuple[str, str] | None:
    """The variable that names it, and its URL."""
    variable = "HTTPS_PROXY" if _setting("https_proxy") else "ALL_PROXY"
    if not (proxy := _setting(variable.lower())) or is_loopback(host):
        return None
    exceptions = _setting("no_proxy").lower().replace(",", " ").split()
    if any(_covers(entry, host.lower().rstrip("."), port) for entry in exceptions):
        return None
    return variable, proxy if "://" in proxy else f"http://{proxy}"


def _setting(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.upper(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    """For one entry of `NO_PROXY`. urllib's own matching knows no ranges or wildcards."""
    if entry.count(":") == 1 or "]:" in entry:
        entry = entry.removesuffix(f":{port}")
    try:
        network = ipaddress.ip_network(entry.replace("[", "").replace("]", "", 1), strict=False)
        return "]:" not in entry and ipaddress.ip_address(host) in network
    except ValueError:
        domain = entry.lstrip("*").strip(".")
        return entry == "*" or host == domain or host.endswith(f".{domain}")


async def _ask_http(stream: ByteStream, host: str, port: int, user: bytes, password: bytes) -> None:
    target = authority(host, port)
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if user:
        login = base64.b64encode(b"%s:%s" % (user, password)).decode()
        request += f"Proxy-Authorization: Basic {login}\r\n"
    stream.write(f"{request}\r\n".encode())
    head, _ = await read_response_head(stream)
    status = head.partition(b" ")[2][:3]
    if not status.startswith(b"2"):
        raise ConnectionError(f"it answered HTTP {status.decode('ascii', 'replace')}")


async def _ask_socks(
    stream: ByteStream, host: str, port: int, user: bytes, password: bytes
) -> None:
    """The proxy looks the name up, as an HTTP one does."""
    from socksio import ProtocolError, socks5

    connection, methods = socks5.SOCKS5Connection(), socks5.SOCKS5AuthMethod

    async def ask(request: object) -> Any:
        connection.send(request)
        stream.write(connection.data_to_send())
        reply = b""
        while len(reply) < _socks_reply_bytes(
            reply, isinstance(request, socks5.SOCKS5CommandRequest)
        ):
            if not (more := await stream.read()):
                raise ConnectionError("it hung up")
            reply += more
        return connection.receive_data(reply)

    try:
        offered = [methods.NO_AUTH_REQUIRED, *[methods.USERNAME_PASSWORD] * bool(user)]
        method = (await ask(socks5.SOCKS5AuthMethodsRequest(offered))).method
        if method not in offered:
            raise ConnectionError("it wants a user and a password, or another way to sign in")
        login = socks5.SOCKS5UsernamePasswordRequest(user, password)
        if method == methods.USERNAME_PASSWORD and not (await ask(login)).success:
            raise ConnectionError("it refused the user or the password")
        connect = socks5.SOCKS5Command.CONNECT
        reply = await ask(socks5.SOCKS5CommandRequest.from_address(connect, (host, port)))
    except (ProtocolError, OverflowError):
        raise ConnectionError("it does not speak SOCKS 5, or a name is too long for that") from None
    if reply.reply_code != socks5.SOCKS5ReplyCode.SUCCEEDED:
        raise ConnectionError(reply.reply_code.name.lower().replace("_", " "))


def _socks_reply_bytes(start: bytes, has_address: bool) -> int:
    """socksio takes only whole replies (RFC 1928, section 6)."""
    if not has_address:
        return 2
    return 5 if len(start) < 5 else {1: 10, 4: 22}.get(start[3], 7 + start[4])
