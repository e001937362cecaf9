"""Devices in this process meet through a real relay."""

import hashlib
import random

import pytest

from strix_frontends.daemon.relaying import peer_streams
from strix_frontends.daemon.relaying.presence import Presence
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.formats.relay_protocol import Ask, Done
from tests.support.relay import (
    Relay,
    answers,
    device,
    echo,
    on_loop,
    present,
    read_all,
    refused,
    until,
)


@pytest.mark.parametrize("for_tls", [False, True])
@on_loop
async def test_bulk_arrives_whole_under_end_to_end_tls_and_after_a_half_close(
    relay, tmp_path, for_tls
):
    hub, node = await relay.devices(tmp_path, 2)
    data = random.Random(1).randbytes(5_000_000)

    async def digest(stream):
        secured = await pinning.accept(stream, node.identity, hub.identity.id.__eq__)
        secured.stream.write(hashlib.sha256(await read_all(secured.stream)).digest())
        secured.stream.close()

    async with present(node, digest):
        raw = await peer_streams.dial(hub, node.identity.id, for_tls=for_tls)
        stream = (await pinning.connect(raw, hub.identity, node.identity.id)).stream
        stream.write(data)
        stream.write_eof()
        assert await read_all(stream) == hashlib.sha256(data).digest()


@on_loop
async def test_a_reader_that_stalls_holds_the_writer_back_and_nobody_else(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)

    async def stall_or_echo(stream):
        first = await stream.read()
        stream.write(first)
        await (echo(stream) if first == b"ping" else tasks.wait())

    async with present(node, stall_or_echo):
        stream = await peer_streams.dial(hub, node.identity.id)
        with pytest.raises(TimeoutError):  # noqa: PT012
            for _ in range(100):
                stream.write(bytes(1_000_000))
                with tasks.timeout(0.5):
                    await stream.drain()
        assert await answers(await peer_streams.dial(hub, node.identity.id))


@on_loop
async def test_a_reset_at_one_end_is_no_clean_end_at_the_other(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)

    async def reset(stream):
        await stream.read()
        stream.abort()

    async with present(node, reset):
        stream = await peer_streams.dial(hub, node.identity.id)
        stream.write(b"x")
        with pytest.raises(ConnectionError):
            await stream.read()


@on_loop
async def test_a_dial_says_why_the_peer_is_not_there(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    with refused("peer_offline"):
        await peer_streams.dial(hub, node.identity.id)
    await node.logout()
    with refused("peer_signed_out"):
        await peer_streams.dial(hub, node.identity.id)


@on_loop
async def test_a_held_dial_goes_through_when_the_peer_appears(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    held = tasks.Task(peer_streams.dial(hub, node.identity.id, wait=25))
    await hub.status()
    assert not held.done.fired
    async with present(node):
        assert await answers(await held)


@on_loop
async def test_only_the_device_that_was_rung_can_take_the_call(relay, tmp_path):
    hub, node, other = await relay.devices(tmp_path, 3)
    line = (await node.open("x", Ask(verb="listen"), Done)).socket
    dialling = tasks.Task(peer_streams.dial(hub, node.identity.id))
    ask = Ask(verb="accept", ticket=(await line.receive_message()).split(b'"')[3].decode())
    with refused("caller_left"):
        await other.open("x", ask, Done)
    (await node.open("x", ask, Done)).socket.write(b"mine")
    assert await (await dialling).read() == b"mine"


@on_loop
async def test_accounts_meet_only_while_one_is_on_team(relay, tmp_path):
    (hub,), (node,) = await relay.devices(tmp_path, 1), await relay.devices(tmp_path, 1)
    async with present(node):
        with refused("team_required"):
            await peer_streams.dial(hub, node.identity.id)
        relay.accounts("set-plan", hub.settings().email, "team")
        stream = await peer_streams.dial(hub, node.identity.id)
        assert await answers(stream)
        relay.accounts("set-plan", hub.settings().email, "free")
        with pytest.raises(ConnectionError):
            await stream.read()


@pytest.mark.parametrize("by", ["operator", "hub"])
@on_loop
async def test_revoking_a_device_closes_its_connections(relay, tmp_path, by):
    hub, node = await relay.devices(tmp_path, 2)
    async with present(node) as presence:
        stream = await peer_streams.dial(hub, node.identity.id)
        if by == "operator":
            relay.accounts("revoke", node.identity.id[:10])
        else:
            await hub.remove_device(node.identity.id[:10])
        with pytest.raises(ConnectionError):
            await stream.read()
        await until(lambda: "revoked; run `strixd login`" in (presence.last_error or ""))
        assert not presence.online
        assert not node.signed_in


@on_loop
async def test_a_node_comes_online_when_it_signs_in_and_after_the_relay_is_killed(tmp_path):
    with Relay(tmp_path / "relay") as relay:
        (hub,), node = await relay.devices(tmp_path, 1), device(tmp_path / "node")
        presence = Presence(node, echo)
        tasks.Task(presence.run())
        assert "--ssh" in await until(lambda: presence.last_error)
        await relay.sign_in(device(tmp_path / "node"), hub.settings().email)
        node.reload()
        await until(lambda: presence.online)
        relay.kill()
        await until(lambda: not presence.online)
        assert "cannot reach the relay" in presence.last_error
        relay.start()
        assert await answers(await peer_streams.dial(hub, node.identity.id, wait=25))
