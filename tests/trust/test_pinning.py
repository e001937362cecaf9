import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore import codec
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.stream import MemoryStream
from strixcore.engine.link.tls import TlsError
from strixcore.errors import StrixError
from tests.support.relay import refused
from tests.support.virtual import Wire, run_virtually


async def greet(hub, node, *, expected=None, admitted=None, wire=None):
    """What the node hears, if the hub gets through."""
    wire = wire or Wire()

    async def as_hub():
        secured = await pinning.connect(wire, hub, expected or node.id)
        secured.stream.write(b"top secret")

    async def as_node():
        secured = await pinning.accept(wire.peer, node, (admitted or hub.id).__eq__)
        return secured.peer_id, await secured.stream.read()

    return (await tasks.gather([as_hub(), as_node()]))[1]


def with_certificate_of(victim, impostor):
    disguised = copy.copy(impostor)
    disguised.certificate = victim.certificate
    return disguised


def test_paired_devices_talk_in_private_however_the_bytes_are_split(keys):
    hub, node, _ = keys
    wire = Wire(split=lambda data: [data[at : at + 7] for at in range(0, len(data), 7)])
    assert run_virtually(greet(hub, node, wire=wire)) == (hub.id, b"top secret")
    assert b"secret" not in wire.written


def test_a_hub_that_is_not_paired_is_told_so(keys):
    hub, node, other = keys

    async def attempt():
        stream = MemoryStream()
        tasks.Task(pinning.accept(stream.peer, node, other.id.__eq__), watched=True)
        await pinning.connect(stream, hub, node.id)

    with refused("not_paired"):
        run_virtually(attempt())


def test_another_node_cannot_answer_in_its_place(keys):
    hub, node, other = keys
    with refused("wrong_identity"):
        run_virtually(greet(hub, other, expected=node.id))


def test_a_certificate_without_its_key_gets_nowhere_on_either_side(keys):
    hub, node, other = keys
    with pytest.raises(TlsError):
        run_virtually(greet(with_certificate_of(hub, other), node, admitted=hub.id))
    with pytest.raises(TlsError):
        run_virtually(greet(hub, with_certificate_of(node, other), expected=node.id))


@given(at=st.integers(0, 250), flip=st.integers(1, 255))
def test_an_altered_certificate_is_a_plain_refusal(keys, at, flip):
    hub, node, _ = keys
    altered = copy.copy(hub)
    certificate = bytearray(hub.certificate)
    certificate[at] ^= flip
    altered.certificate = bytes(certificate)
    with pytest.raises((StrixError, ConnectionError)):
        run_virtually(greet(altered, node))


def test_a_newer_protocol_is_named(keys):
    async def attempt():
        stream = MemoryStream()
        Channel(stream.peer).send({"v": 2, "certificate": codec.encode(keys[1].certificate)})
        await pinning.connect(stream, keys[0], keys[1].id)

    with refused("wrong_version"):
        run_virtually(attempt())
