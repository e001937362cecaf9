"""Dialling out, through the user's HTTPS proxy if there is one."""

from __future__ import annotations

import base64
import ipaddress
import os
from urllib.parse import unquote, urlsplit

from strixcore.engine.link.stream import ByteStream
from strixcore.errors import Unavailable

from . import sockets
from .websocket import read_response_head


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def dial_out(host: str, port: int) -> ByteStream:
    """`HTTPS_PROXY` and `NO_PROXY` are honoured, but never for loopback. Callers set a timeout."""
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


def _proxy_for(host: str, port: int) -> str | None:
    proxy = os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY")
    if not proxy or is_loopback(host):
        return None
    from urllib.request import proxy_bypass

    return None if proxy_bypass(authority(host, port)) else proxy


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
