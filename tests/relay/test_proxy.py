"""`HTTPS_PROXY`, against a proxy of the test's own that leads only to the test's relay."""

import base64
import contextlib

import pytest

from strix_frontends.cli.setup import sources
from strix_frontends.daemon.relaying import peer_streams
from strix_frontends.runtime import dialling, sockets
from strix_frontends.runtime.websocket import read_response_head
from strixcore.engine import tasks
from strixcore.engine.link.stream import splice
from tests.support.relay import answers, device, on_loop, present, refused

NAME = "relay.invalid"
LOGIN = b"Proxy-Authorization: Basic " + base64.b64encode(b"me:p@ss word")


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """A dial that goes round the proxy fails here, before any name is looked up."""
    connect = sockets.connect_tcp

    async def guarded(host, port):
        if host != "127.0.0.1":
            raise ConnectionRefusedError(0, f"dialled {host} directly")
        return await connect(host, port)

    monkeypatch.setattr(sockets, "connect_tcp", guarded)
    for name in ("https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)


@contextlib.contextmanager
def proxy_to(relay):
    """Gives its address, and the request lines that it has seen."""
    seen = []

    async def serve_socks(client):
        await client.read()
        client.write(b"\5\2")
        if await client.read() != b"\1\2me\x09p@ss word":
            client.write(b"\1\1")
            return
        client.write(b"\1\0")
        asked = await client.read()
        assert asked[:4] == b"\5\1\0\3"
        seen.append(f"CONNECT {asked[5:-2].decode()}:{int.from_bytes(asked[-2:])} HTTP/1.1")
        for piece in (b"\5\0", b"\0\1\0\0\0\0", b"\0\0"):
            await tasks.sleep(0.002)
            client.write(piece)
        await splice(client, await sockets.connect_tcp("127.0.0.1", relay.port))

    async def serve(client):
        if await client.peek() == b"\5":
            await serve_socks(client)
            return
        head, _ = await read_response_head(client)
        seen.append(head.partition(b"\r\n")[0].decode())
        if LOGIN in head.split(b"\r\n"):
            client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await splice(client, await sockets.connect_tcp("127.0.0.1", relay.port))
        else:
            client.write(b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n")

    with contextlib.closing(sockets.Listener(sockets.bind_tcp("127.0.0.1", 0), serve)) as listener:
        yield dialling.authority(*listener.socket.getsockname()), seen


def by_name(relay):
    return relay.url.replace("127.0.0.1", NAME)


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("HTTPS_PROXY", "http://"), ("all_proxy", ""), ("ALL_PROXY", "socks5h://")],
)
@on_loop
async def test_devices_sign_in_and_meet_through_it(relay, tmp_path, monkeypatch, variable, scheme):
    email, hub, node = relay.new_email(), device(tmp_path / "hub"), device(tmp_path / "node")
    with proxy_to(relay) as (address, seen):
        monkeypatch.setenv(variable, f"{scheme}me:p%40ss%20word@{address}")
        for account in (hub, node):
            await relay.sign_in(account, email, by_name(relay))
        async with present(node):
            assert await answers(await peer_streams.dial(hub, node.identity.id))
    assert set(seen) == {f"CONNECT {NAME}:{relay.port} HTTP/1.1"}


@on_loop
async def test_loopback_and_no_proxy_go_round_it(relay, tmp_path, monkeypatch):
    with proxy_to(relay) as (address, seen):
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        (hub,) = await relay.devices(tmp_path, 1)
        monkeypatch.setenv("NO_PROXY", "example.com, .invalid")
        with refused("relay_unreachable") as caught:
            await hub.request_code("me@example.com", by_name(relay))
    assert f"dialled {NAME} directly" in caught.value.message
    assert not seen


@pytest.mark.parametrize(
    ("value", "code", "cause"),
    [
        ("http://me:secret@{}", "proxy_failed", "HTTP 407"),
        ("socks5://me:secret@{}", "proxy_failed", "refused the user or the password"),
        ("socks5://{}", "proxy_failed", "it wants a user"),
        ("socks4://me:secret@{}", "bad_proxy", "set HTTPS_PROXY to http://"),
        ("http://me:secret@{}x", "bad_proxy", "set HTTPS_PROXY to http://"),
    ],
)
@on_loop
async def test_a_fault_names_the_proxy_and_not_its_password(
    relay, tmp_path, monkeypatch, value, code, cause
):
    with proxy_to(relay) as (address, _):
        monkeypatch.setenv("HTTPS_PROXY", value.format(address))
        with refused(code) as caught:
            await device(tmp_path).request_code("me@example.com", by_name(relay))
    assert cause in caught.value.message
    assert "secret" not in caught.value.message


@pytest.mark.parametrize(
    ("entry", "covered", "other"),
    [
        ("10.0.0.0/8", "10.1.2.3", "11.1.2.3"),
        ("*.corp.invalid", "Relay.Corp.invalid", "relaycorp.invalid"),
        ("corp.invalid:443", "corp.invalid.", "invalid"),
        ("fd00::1", "fd00:0::1", "fd00::2"),
        ("[fd00::1]:443", "fd00::1", "fd00::1:443"),
        ("[fd00::1]:80, fd01::/16", "fd01::5", "fd00::1"),
        ("corp.invalid:80 10.0.0.1", "10.0.0.1", "corp.invalid"),
    ],
)
def test_no_proxy_as_people_write_it(monkeypatch, entry, covered, other):
    monkeypatch.setenv("https_proxy", "proxy.invalid")
    monkeypatch.setenv("NO_PROXY", f"localhost,, {entry}")
    assert dialling.proxy_for(covered, 443) is None
    assert dialling.proxy_for(other, 443) == ("HTTPS_PROXY", "http://proxy.invalid")


def test_a_download_does_not_go_round_a_socks_proxy(monkeypatch, tmp_path):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:secret@proxy.invalid")
    monkeypatch.setattr("socket.getaddrinfo", lambda *given: pytest.fail("it dialled"))
    with refused("download_failed") as caught:
        sources._downloaded(f"https://{NAME}/strix.whl", tmp_path)
    assert "ALL_PROXY is a SOCKS proxy" in caught.value.message
    assert "secret" not in caught.value.message


@on_loop
async def test_a_proxy_in_front_that_drops_upgrades_is_named(relay, tmp_path):
    """As nginx does, unless it is told to pass those headers on."""

    async def serve(client):
        head, _ = await read_response_head(client)
        lines = head.split(b"\r\n")
        kept = [line for line in lines if not line.lower().startswith((b"upgrade", b"connection"))]
        behind = await sockets.connect_tcp("127.0.0.1", relay.port)
        behind.write(b"\r\n".join(kept))
        await splice(client, behind)

    with contextlib.closing(sockets.Listener(sockets.bind_tcp("127.0.0.1", 0), serve)) as listener:
        url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        with refused("relay_unreachable") as caught:
            await device(tmp_path).request_code("me@example.com", url)
    assert "proxy_set_header Upgrade" in caught.value.message
