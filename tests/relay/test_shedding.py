"""Joined devices that drop the relay's TLS, as the network and each other see them."""

import contextlib
import random

import pytest

from strix_frontends.daemon.relaying import peer_streams
from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from tests.support.proxy import Proxy
from tests.support.relay import answers, device, echo, on_loop, present, read_all

DATA = random.Random(2).randbytes(200_000)


@contextlib.asynccontextmanager
async def secured(hub, node, serve, *, for_tls=True):
    async def accept(stream):
        await serve((await pinning.accept(stream, node.identity, hub.identity.id.__eq__)).stream)

    async with present(node, accept):
        raw = await peer_streams.dial(hub, node.identity.id, for_tls=for_tls)
        yield (await pinning.connect(raw, hub.identity, node.identity.id)).stream


async def watched_device(relay, folder, email, proxy):
    """A device behind the proxy, and what passes there each way from now on."""
    account, seen = device(folder), {True: bytearray(), False: bytearray()}
    await relay.sign_in(account, email, proxy.in_place_of(relay))
    proxy.alter = lambda data, upstream: seen[upstream].extend(data) or data
    return account, seen


def record_kinds(wire):
    kinds, at = set(), 0
    while at < len(wire):
        kinds.add(wire[at])
        at += 5 + int.from_bytes(wire[at + 3 : at + 5])
    return kinds


@pytest.mark.parametrize(("for_tls", "node_can"), [(True, True), (False, True), (True, False)])
@on_loop
async def test_records_pass_untouched_only_if_both_ends_can_shed(
    relay, tmp_path, monkeypatch, for_tls, node_can
):
    email = relay.new_email()
    with Proxy(relay.port) as near, Proxy(relay.port) as far:
        hub, at_hub = await watched_device(relay, tmp_path / "hub", email, near)
        node, at_node = await watched_device(relay, tmp_path / "node", email, far)
        if not node_can:
            monkeypatch.setattr(
                peer_streams, "_reaches_relay_itself", lambda account: account is hub
            )
        async with secured(hub, node, echo, for_tls=for_tls) as stream:
            stream.write(DATA)
            received = b""
            while len(received) < len(DATA):
                received += await stream.read()
    assert received == DATA
    shed = for_tls and node_can
    assert (at_hub[True][-1000:] in at_node[False]) == shed
    assert (at_hub[False][-1000:] in at_node[True]) == shed
    for wire in at_hub.values():
        assert record_kinds(wire) == {0x14, 0x16, 0x17}
    everything = b"".join([*at_hub.values(), *at_node.values()])
    certificates = [hub.identity.certificate, node.identity.certificate]
    for secret in (DATA[:32], *certificates, *(codec.encode(c).encode() for c in certificates)):
        assert secret not in everything


@on_loop
async def test_last_words_arrive_and_a_cut_is_no_clean_end(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)

    async def speak_and_leave(stream):
        await stream.read()
        stream.write(DATA * 20)
        stream.close()

    async def vanish(stream):
        await stream.read()
        stream.inner.close()

    async with secured(hub, node, speak_and_leave) as stream:
        stream.write(b"go")
        assert await read_all(stream) == DATA * 20
    async with secured(hub, node, vanish) as stream:
        stream.write(b"go")
        with pytest.raises(ConnectionError):
            await stream.read()


@on_loop
async def test_a_stalled_reader_holds_the_writer_back(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    async with secured(hub, node, lambda stream: tasks.wait()) as stream:
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(100):
                stream.write(bytes(1_000_000))
                with tasks.timeout(0.5):
                    await stream.drain()


@on_loop
async def test_revoking_a_device_cuts_a_bare_connection(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    async with secured(hub, node, echo) as stream:
        assert await answers(stream)
        await hub.remove_device(node.identity.id)
        with pytest.raises(ConnectionError):
            await stream.read()
