"""Two devices and a relay in virtual time, with the switch falling anywhere in a read."""

import contextlib
import random
import ssl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strix_frontends.runtime.shedding import DeviceEnd, relay_ends
from strix_frontends.runtime.websocket import WebSocket
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.engine.link.stream import MemoryStream, splice
from strixcore.engine.link.tls import TlsStream
from strixcore.trust.identity import Identity
from tests.support.relay import read_all
from tests.support.virtual import run_virtually


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return [Identity(folder / f"{name}.key") for name in ("hub", "node", "relay")]


class Lumpy:
    """A pipe whose reads are cut and joined without regard to its writes."""

    def __init__(self, pipe, chance):
        self._pipe, self._chance, self._held = pipe, chance, b""

    def __getattr__(self, name):
        return getattr(self._pipe, name)

    async def read(self):
        await tasks.sleep(self._chance.random())
        with contextlib.suppress(TimeoutError), tasks.timeout(0.01):
            while data := await self._pipe.read():
                self._held += data
        self._held = self._held or await self._pipe.read()
        size = self._chance.choice([1, 7, 300, 20_000, 10**6])
        data, self._held = self._held[:size], self._held[size:]
        return data


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([1, 20_000, 150_000]))
def test_both_directions_arrive_whole(identities, seed, size):
    hub, node, relay = identities
    chance = random.Random(seed)
    asked, answered = chance.randbytes(size), chance.randbytes(size)

    async def hop():
        trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
        wire = MemoryStream()
        near = TlsStream(Lumpy(wire, chance), trusting)
        far = TlsStream(Lumpy(wire.peer, chance), relay.tls_context(server=True))
        await tasks.gather([near.handshake(), far.handshake()])
        return DeviceEnd(WebSocket(near, b"", client=True)), WebSocket(far, b"", client=False)

    async def converse(opening, words):
        stream = (await opening).stream
        stream.write(words)
        stream.write_eof()
        return await read_all(stream)

    async def join(*sockets):
        with relay_ends(*sockets) as ends:
            await splice(*ends)

    async def scenario():
        (at_hub, from_hub), (at_node, from_node) = await hop(), await hop()
        joined = tasks.Task(join(from_hub, from_node))
        heard = await tasks.gather(
            [
                converse(pinning.connect(at_hub, hub, node.id), asked),
                converse(pinning.accept(at_node, node, hub.id.__eq__), answered),
            ]
        )
        assert heard == [answered, asked]
        at_hub.close()
        await joined
        assert await at_node.read() == b""

    run_virtually(scenario())
