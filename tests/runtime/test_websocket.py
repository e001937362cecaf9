"""Our WebSocket against plain wsproto, which frames as a browser does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from wsproto import events
from wsproto.connection import CLIENT, SERVER, Connection

from strix_frontends.runtime import websocket
from strix_frontends.runtime.http import Response, serve_http
from strix_frontends.runtime.websocket import WebSocket, WebSocketError
from strixcore.engine import tasks
from strixcore.engine.link.stream import MemoryStream
from tests.support.relay import read_all
from tests.support.virtual import Wire, run_virtually

payloads = st.sampled_from([1, 2, 125, 126, 127, 65_535, 65_536]).map(
    lambda size: (b"0123456789" * 6554)[:size]
)


def in_pieces(size):
    def split(data):
        step = max(size, len(data) // 50)
        return [data[at : at + step] for at in range(0, len(data), step)]

    return split


@given(st.lists(payloads, max_size=4), st.integers(1, 300), st.booleans())
def test_bytes_arrive_as_written_and_the_other_way_stays_open(sent, piece, client):
    async def scenario():
        wire = Wire(split=in_pieces(piece))
        one, other = (
            WebSocket(wire, b"", client=client),
            WebSocket(wire.peer, b"", client=not client),
        )
        for payload in sent:
            one.write(payload)
        one.write_eof()
        assert await read_all(other) == b"".join(sent)
        other.write(b"after")
        other.write_eof()
        assert await read_all(one) == b"after"
        plain = Connection(SERVER if client else CLIENT)
        plain.receive_data(bytes(wire.written))
        assert [event.data for event in plain.events()] == [*sent, b""]

    run_virtually(scenario())


@given(st.lists(st.lists(payloads, min_size=1, max_size=3), max_size=3), st.booleans(), st.data())
def test_masked_fragmented_and_text_messages_arrive_with_pings_between(messages, client, data):
    async def scenario():
        wire, plain = (
            Wire(split=in_pieces(data.draw(st.integers(1, 300)))),
            Connection(SERVER if client else CLIENT),
        )
        ours = WebSocket(wire.peer, b"", client=client)
        for fragments in messages:
            text = data.draw(st.booleans())
            for left, fragment in zip(reversed(range(len(fragments))), fragments, strict=True):
                kind = events.TextMessage if text else events.BytesMessage
                message = kind(fragment.decode() if text else fragment, message_finished=not left)
                wire.write(plain.send(message) + plain.send(events.Ping(b"?")))
        wire.write(plain.send(events.CloseConnection(1001)))
        for fragments in messages:
            assert await ours.receive_message() == b"".join(fragments)
        assert await ours.receive_message() is None
        plain.receive_data(bytes(wire.peer.written))
        kinds = [type(event) for event in plain.events()]
        assert kinds == [events.Pong] * sum(map(len, messages)) + [events.CloseConnection]

    run_virtually(scenario())


def test_a_client_masks_each_frame_with_a_key_of_its_own():
    async def scenario():
        ours = WebSocket(wire := Wire(), b"", client=True)
        for _ in range(8):
            ours.write(b"same")
        return {bytes(wire.written[at + 2 : at + 6]) for at in range(0, 80, 10)}

    assert len(run_virtually(scenario())) > 1


def test_the_zero_key_of_older_devices_is_still_taken():
    async def scenario():
        return await WebSocket(MemoryStream(), b"\x82\x83\0\0\0\0old", client=False).read()

    assert run_virtually(scenario()) == b"old"


async def receive_from(data, limit=1000):
    stream = MemoryStream()
    stream.write(data)
    stream.write_eof()
    ours = WebSocket(stream.peer, b"", client=False)
    while await ours.receive_message(limit) is not None:
        pass


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x82\x01x", "unmasked"),
        (b"\x81\x81\0\0\0\0\xff", "utf-8"),
        (b"\x02\x81\0\0\0\0x\x82\x81\0\0\0\0y", "CONTINUATION"),
        (b"\x82\xff" + (2**62).to_bytes(8, "big") + bytes(4 + 1001), "over 1000 bytes"),
        (b"\x82\x85\0\0\0\0abc", "cut"),
    ],
)
def test_a_broken_or_oversized_message_is_an_error(data, reason):
    with pytest.raises(WebSocketError, match=reason):
        run_virtually(receive_from(data))


@given(st.binary(max_size=60))
def test_random_bytes_end_in_an_error_or_a_close(data):
    try:
        run_virtually(receive_from(data))
    except WebSocketError:
        return
    assert b"\x88" in data


def test_an_upgrade_is_accepted_or_refused_with_its_status():
    async def handle(request):
        if request.path != "/live":
            return Response(403)
        websocket.accept(request).send_text("€")
        return None

    serving = []

    def server():
        stream = MemoryStream()
        serving.append(tasks.Task(serve_http(stream.peer, handle)))
        return stream

    async def scenario():
        assert (
            await (await websocket.connect(server(), "h", "/live")).receive_message()
            == "€".encode()
        )
        with pytest.raises(WebSocketError, match="403"):
            await websocket.connect(server(), "h", "/other")
        for headers in (b"", b"Upgrade: websocket\r\n", b"Upgrade: \xff\r\nConnection: \xff\r\n"):
            (plain := server()).write(b"GET /live HTTP/1.1\r\nHost: h\r\n" + headers + b"\r\n")
            assert (await plain.read()).startswith(b"HTTP/1.1 400")
        for task in serving:
            task.cancel()
            await tasks.wait(task.done)

    run_virtually(scenario())
