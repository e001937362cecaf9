"""The relay's door: crowds, dead paths, and input that makes no sense."""

import contextlib
import dataclasses
import signal
import socket

import pytest

from strix_frontends.daemon.relaying.address import RelayAddress
from strix_frontends.runtime import sockets, websocket
from strixcore.engine import tasks
from strixcore.formats import relay_protocol as protocol
from strixcore.limits import STRANGERS
from tests.support.proxy import Proxy
from tests.support.relay import device, on_loop, refused


async def greeted(relay):
    stream = await sockets.connect_tcp("127.0.0.1", relay.port)
    peer = await websocket.connect(stream, "relay", f"{protocol.PATH}x")
    protocol.unpack(protocol.Hello, await peer.receive_message())
    return peer


@on_loop
async def test_a_crowd_waits_its_turn_and_nobody_is_pushed_out(relay):
    async def visit():
        peer = await greeted(relay)
        peer.send_text('{"key": "", "proof": "", "ask": {"verb": "listen"}}')
        with refused("bad_proof"):
            protocol.unpack(protocol.Done, await peer.receive_message())
        peer.close()

    # Those that are slow to speak would be taken for idle, so all speak before the relay looks.
    relay.process.send_signal(signal.SIGSTOP)
    try:
        crowd = tasks.Task(tasks.gather(visit() for _ in range(STRANGERS + 100)))
        for _ in range(50):
            await tasks.sleep(0.01)
    finally:
        relay.process.send_signal(signal.SIGCONT)
    await tasks.wait(crowd.done)
    crowd.result()


@on_loop
async def test_idle_strangers_lose_their_places_and_keep_no_device_out(relay, tmp_path):
    with contextlib.ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(("127.0.0.1", relay.port)))
            for _ in range(3 * STRANGERS)
        ]
        assert (await device(tmp_path).request_code(relay.new_email(), relay.url)).sent
        for pushed_out in idle[: 2 * STRANGERS]:
            with pytest.raises(ConnectionResetError):
                pushed_out.recv(1, socket.MSG_DONTWAIT)


@pytest.mark.parametrize(
    "greeting",
    ["", "[]", "{", "[" * 999, '{"key": 1}', '{"key": "", "proof": "", "ask": {"verb": "new"}}'],
    ids=lambda text: text[:12],
)
@on_loop
async def test_a_malformed_greeting_is_told_so(relay, greeting):
    peer = await greeted(relay)
    peer.send_text(greeting)
    with refused("bad_greeting"):
        protocol.unpack(protocol.Done, await peer.receive_message())
    assert await peer.receive_message() is None


@on_loop
async def test_a_try_on_a_dead_path_does_not_hold_up_the_next(relay, tmp_path, monkeypatch):
    monkeypatch.setenv("STRIX_LINK_TIME_SCALE", "0.25")
    with Proxy(relay.port) as proxy:
        url = str(dataclasses.replace(RelayAddress.parse(relay.url), port=proxy.port))
        with proxy.asleep():
            asking = tasks.Task(device(tmp_path).request_code(relay.new_email(), url))
            assert not await tasks.wait(asking.done, deadline=tasks.now() + 0.2)
        assert (await asking).sent


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--listen", "nowhere"], "HOST:PORT"),
        (["--listen", "127.0.0.1:{port}"], "choose another address"),
        (["--url", "ftp://example.com"], "wss://HOST:PORT"),
        (["--smtp", "smtp://127.0.0.1"], "go together"),
    ],
)
def test_a_bad_flag_gets_advice(relay, sandbox, flags, advice):
    flags = [flag.format(port=relay.port) for flag in flags]
    done = sandbox.run("strix-relay", "serve", *flags, status=None)
    assert done.returncode
    assert advice in done.stderr
    assert "Traceback" not in done.stderr
