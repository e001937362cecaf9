"""Streams and calls on a link, in virtual time."""

import contextlib
import functools

import pytest

from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import PROTOCOL, receive_hello
from strixcore.engine.link.ledger import Ledger
from strixcore.engine.link.link import Link
from strixcore.engine.link.multiplexer import FIRST_WINDOW
from strixcore.engine.link.requests import Requests
from strixcore.engine.link.timing import Timing
from strixcore.errors import Unavailable
from strixcore.formats import frames
from strixcore.limits import LINK_STREAMS, MIB
from tests.support.virtual import Wire, run_virtually


def virtual(test):
    @functools.wraps(test)
    def run(**arguments):
        run_virtually(test(**arguments))

    return run


class Pair:
    """A hub's link and a node's, which runs `serve` for each stream."""

    def __init__(self, serve, delay=0.04, **options):
        async def quietly(stream):
            with contextlib.suppress(ConnectionError), contextlib.closing(stream):
                await serve(stream)

        self.wire = Wire(delay, **options)
        self.hub = Link(self.wire, Timing())
        self.node = Link(self.wire.peer, Timing(), lambda stream: tasks.Task(quietly(stream)))
        tasks.Task(self.hub.run())
        tasks.Task(self.node.run())

    async def reach(self):
        return self.hub, "boot"


async def read_all(stream):
    pieces = []
    while data := await stream.read():
        pieces.append(data)
    return b"".join(pieces)


async def flood_or_echo(stream):
    word = await stream.read()
    while word == b"flood":
        stream.write(bytes(100_000))
        await stream.drain()
    stream.write(word)


def answering(answer):
    """A pair whose node answers requests through a ledger, and the hub's requests to it."""
    ledger = Ledger()

    async def serve(stream):
        channel = Channel(stream)
        request = await channel.receive()

        async def reply():
            return frames.pack_reply({"result": await answer(request)})

        try:
            stream.write(await ledger.reply(request, reply, pair.node, stream))
        except Unavailable as error:
            channel.send_error(error)

    pair = Pair(serve)
    return Requests(pair.reach)


@virtual
async def test_an_answer_that_follows_a_half_close_arrives():
    async def count(stream):
        stream.write(b"%d" % len(await read_all(stream)))

    stream = Pair(count).hub.open()
    stream.write(bytes(3 * MIB))
    stream.write_eof()
    assert await read_all(stream) == b"%d" % (3 * MIB)


@virtual
async def test_a_reset_is_not_mistaken_for_an_end():
    async def give_up(stream):
        stream.abort()

    with pytest.raises(ConnectionResetError):
        await Pair(give_up).hub.open().read()


@virtual
async def test_writing_to_a_stream_that_the_peer_closed_fails():
    async def leave(stream):
        stream.write(b"bye")

    stream = Pair(leave).hub.open()
    stream.write(bytes(MIB))
    with pytest.raises(BrokenPipeError):
        await stream.drain()
    assert await read_all(stream) == b"bye"


@virtual
async def test_a_closed_stream_still_sends_what_was_queued():
    received = []

    async def talk_then_listen(stream):
        stream.write(bytes(MIB))
        await stream.drain()
        received.append(len(await read_all(stream)))

    stream = Pair(talk_then_listen).hub.open()
    stream.write(bytes(MIB))
    stream.close()
    await tasks.sleep(5)
    assert received == [MIB]


@virtual
async def test_a_stalled_stream_takes_one_window_and_holds_up_no_other():
    pair = Pair(flood_or_echo)
    pair.hub.open().write(b"flood")
    await tasks.sleep(5)
    assert FIRST_WINDOW <= len(pair.wire.peer.written) < FIRST_WINDOW + 1000
    started, typing = tasks.now(), pair.hub.open()
    typing.write(b"x")
    assert await typing.read() == b"x"
    assert tasks.now() - started < 0.081


@virtual
async def test_a_keystroke_overtakes_bulk_that_waits_for_a_slow_pipe():
    pair = Pair(flood_or_echo, delay=0, rate=1e6)
    for _ in range(40):
        pair.hub.open().write(b"flood")
    await tasks.sleep(1)
    started, typing = tasks.now(), pair.hub.open()
    typing.write(b"x")
    await typing.read()
    assert tasks.now() - started < 0.7, "10 MB were queued, which take 10 s"


@virtual
async def test_a_window_grows_to_fill_a_long_fast_path():
    pair = Pair(flood_or_echo, delay=0.04, rate=50e6)
    stream = pair.hub.open()
    stream.write(b"flood")
    late = 0
    while tasks.now() < 1.5:
        size = len(await stream.read())
        late += size * (tasks.now() > 1)
    assert late > 0.9 * 25e6


@virtual
async def test_a_slow_reader_does_not_get_a_larger_window():
    stream = Pair(flood_or_echo).hub.open()
    stream.write(b"flood")
    for _ in range(20):
        await tasks.sleep(0.5)
        assert len(await stream.read()) <= FIRST_WINDOW


@virtual
async def test_pings_keep_an_idle_link_and_silence_ends_it_within_30_seconds():
    pair = Pair(flood_or_echo)
    await tasks.sleep(305)
    assert not pair.hub.closed.fired
    assert pair.hub.multiplexer.round_trip == pytest.approx(0.08, abs=0.001)
    pair.wire.stalled_until = pair.wire.peer.stalled_until = 1e9
    assert await tasks.wait(pair.hub.closed, deadline=tasks.now() + 30)
    assert pair.hub.cause == "nothing was heard for 30 s"


@virtual
async def test_past_the_limit_a_stream_is_refused_until_one_ends():
    hub = Pair(flood_or_echo).hub
    streams = [hub.open() for _ in range(LINK_STREAMS)]
    with pytest.raises(Unavailable, match="too_many_streams"):
        hub.open()
    streams[0].abort()
    (last := hub.open()).write(b"x")
    assert await last.read() == b"x"


@pytest.mark.parametrize("kind", ["read", "change"])
@virtual
async def test_a_call_is_one_round_trip(kind):
    async def answer(request):
        return {"n": request["n"]}

    call = getattr(answering(answer), kind)
    for n in range(10):
        assert await call({"n": n}) == {"n": n}
    assert tasks.now() == pytest.approx(10 * 0.08, abs=0.001)


@pytest.mark.parametrize("kind", ["read", "change"])
@virtual
async def test_a_caller_that_leaves_cancels_the_work_on_the_node(kind):
    events = []

    async def answer(request):
        try:
            await tasks.sleep(1000)
        finally:
            events.append("stopped")

    with pytest.raises(TimeoutError), tasks.timeout(1):
        await getattr(answering(answer), kind)({})
    await tasks.sleep(1)
    assert events == ["stopped"]


@virtual
async def test_a_retry_whose_reply_was_evicted_is_not_run_again():
    runs = []

    async def answer(request):
        runs.append(request["id"])
        return {}

    requests = answering(answer)
    for number in range(1, LINK_STREAMS + 2):
        await requests.read({"id": number})
    await requests.read({"id": 2})
    with pytest.raises(Unavailable, match="outcome_unknown"):
        await requests.read({"id": 1})
    assert runs == list(range(1, LINK_STREAMS + 2))


@virtual
async def test_a_newer_peer_is_accepted_while_it_still_speaks_our_protocol():
    wire = Wire()
    newer = {"boot": "b", "version": "9.0", "protocol": PROTOCOL + 1, "novelty": True}
    Channel(wire.peer).send({**newer, "oldestProtocol": PROTOCOL})
    Channel(wire.peer).send({**newer, "oldestProtocol": PROTOCOL + 1})
    channel = Channel(wire)
    assert (await receive_hello(channel)).version == "9.0"
    with pytest.raises(Unavailable, match=r"cannot talk to 9\.0 .* update the older"):
        await receive_hello(channel)


def test_retries_come_every_two_seconds_for_two_minutes_and_then_back_off():
    timing = Timing()
    assert all(0 < timing.pause(second) <= 2 for second in range(120))
    assert 2 < timing.pause(121) < 10
    assert 30 <= timing.pause(86_400) <= 60
