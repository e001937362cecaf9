"""Dialling out, through the user's HTTPS proxy if there is one."""

from __future__ import annotations

import base64
import ipaddress
import os
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Unavailable
from strixcore.system import PORTABLE

from . import sockets
from .websocket import read_response_head

if TYPE_CHECKING:
    import ssl


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def dial_out(host: str, port: int) -> ByteStream:
    """The proxy variables are honoured, but never for loopback. Callers set a timeout."""
    proxy = _proxy_for(host, port)
    if proxy is None:
        return await sockets.connect_tcp(host, port)
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme != "http" or not parts.hostname:
            raise ValueError
        proxy_address = parts.hostname, parts.port or 80
    except ValueError:
        raise Unavailable(
            "bad_proxy", "set HTTPS_PROXY to http://[USER:PASSWORD@]HOST:PORT, or unset it"
        ) from None
    target = authority(host, port)
    request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        request += f"Proxy-Authorization: Basic {base64.b64encode(os.fsencode(login)).decode()}\r\n"
    try:
        return await _tunnel(proxy_address, f"{request}\r\n".encode())
    except OSError as error:
        raise Unavailable(
            "proxy_failed",
            f"the proxy {authority(*proxy_address)} did not connect to {target} "
            f"({error.strerror or error}); check HTTPS_PROXY, or list the host in NO_PROXY",
        ) from None


def trusting_context() -> ssl.SSLContext:
    """Trusts the system's authorities, or those that `SSL_CERT_FILE` or `SSL_CERT_DIR` names."""
    import ssl

    if not PORTABLE or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context()
    # OpenSSL knows nothing of a Mac's Keychain.
    import truststore

    context: ssl.SSLContext = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return context


def _proxy_for(host: str, port: int) -> str | None:
    proxy, general = _setting("https_proxy"), _setting("all_proxy")
    # ALL_PROXY is often a SOCKS one, set for the programs that speak that.
    if not proxy and not general.lower().startswith("socks"):
        proxy = general
    if not proxy or is_loopback(host):
        return None
    exceptions = _setting("no_proxy").lower().replace(",", " ").split()
    name = host.lower().rstrip(".")
    return None if any(_covers(entry, name, port) for entry in exceptions) else proxy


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


async def _tunnel(proxy: tuple[str, int], request: bytes) -> ByteStream:
    stream = await sockets.connect_tcp(*proxy)
    try:
        stream.write(request)
        head, _ = await read_response_head(stream)
        status = head.partition(b" ")[2][:3]
        if not status.startswith(b"2"):
            raise ConnectionError(f"it answered HTTP {status.decode('ascii', 'replace')}")
    except BaseException:
        stream.abort()
        raise
    return stream
