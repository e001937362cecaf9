"""The link's frames, given split, shuffled and random input."""

import contextlib
import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine.link.multiplexer import (
    FIRST_WINDOW,
    HEADER,
    LARGEST_BODY,
    NARROW_WINDOW,
    Kind,
    Multiplexer,
)
from strixcore.formats.frames import FrameError


def frame(kind, number, value=0):
    return HEADER.pack(kind, number, value) + (bytes(value) if kind == Kind.DATA else b"")


@given(
    writes=st.lists(st.tuples(st.integers(0, 2), st.binary(max_size=40), st.integers(1, 3000))),
    sizes=st.lists(st.integers(1, 30), min_size=1, max_size=5),
)
def test_each_stream_gets_its_own_bytes_however_the_pipe_is_split(writes, sizes):
    hub, node = Multiplexer(opens=True), Multiplexer(opens=False)
    states = [hub.open() for _ in range(3)]
    sent, received = ({state.number: b"" for state in states} for _ in range(2))
    for index, data, times in writes:
        hub.write(states[index], data * times)
        sent[states[index].number] += data * times
    for state in states:
        hub.end(state)
    steps = itertools.cycle([*sizes, 9_000])
    while data := hub.data_to_send():
        while data:
            node.receive_data(data[: (size := next(steps))], 0)
            data = data[size:]
        for state in node.take_changed():
            received[state.number] += node.read(state, 0)
        hub.receive_data(node.data_to_send(), 0)
    assert received == sent
    assert all(state.ended for state in node.states.values())


plausible = st.builds(
    frame, st.integers(0, 9), st.integers(0, 3), st.sampled_from([0, 1, 500, LARGEST_BODY])
)


@given(st.lists(plausible | st.binary(max_size=30), max_size=40), st.booleans())
def test_frames_in_any_order_and_noise_are_refused_or_held_within_the_window(pieces, opens):
    end = Multiplexer(opens=opens)
    if opens:
        end.open()
    else:
        end.receive_data(frame(Kind.OPEN, 1), 0)
    with contextlib.suppress(FrameError):
        for piece in pieces:
            end.receive_data(piece, 0)
            end.data_to_send()
    assert all(sum(map(len, state.inbox)) <= FIRST_WINDOW for state in end.states.values())


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (frame(Kind.DATA, 1, LARGEST_BODY) * 5, "past a stream's window"),
        (frame(Kind.END, 1) + frame(Kind.DATA, 1, 1), "or its end"),
        (HEADER.pack(Kind.DATA, 1, 2**32 - 1), "too long"),
        (frame(Kind.DATA, 2, 1), "never opened"),
        (frame(Kind.OPEN, 2), "only a hub may"),
        (frame(99, 1), "unknown link frame"),
    ],
    ids=["window", "end", "length", "unopened", "open", "kind"],
)
def test_a_node_that_breaks_a_rule_is_refused(data, complaint):
    hub = Multiplexer(opens=True)
    hub.open()
    with pytest.raises(FrameError, match=complaint):
        hub.receive_data(data, 0)


def test_a_peer_that_pings_and_never_reads_queues_one_answer():
    end = Multiplexer(opens=True)
    end.receive_data(b"".join(frame(Kind.PING, n) for n in range(1000)), 0)
    assert end.data_to_send() == frame(Kind.PONG, 999)


def test_many_narrow_streams_hold_little_and_give_it_back():
    hub, node = Multiplexer(opens=True), Multiplexer(opens=False)
    states = []
    for _ in range(200):
        states.append(hub.open())
        hub.narrow(states[-1])
    assert (states[0].window, states[-1].window) == (FIRST_WINDOW, NARROW_WINDOW)
    node.receive_data(hub.data_to_send(), 0)
    sending, last = node.states[states[-1].number], states[-1]
    node.write(sending, bytes(FIRST_WINDOW))

    def taken():
        node.receive_data(hub.data_to_send(), 0)
        hub.receive_data(node.data_to_send(), 0)
        return len(hub.read(last, 0))

    assert [taken(), taken()] == [NARROW_WINDOW, 0]
    hub.make_room(last)
    assert taken() == NARROW_WINDOW
    hub.cut()
    assert hub._growth_left == node._growth_left


def test_tiny_frames_take_no_more_room_than_large_ones():
    hub = Multiplexer(opens=True)
    state = hub.open()
    hub.receive_data(frame(Kind.DATA, state.number, 2) * 2000, 0)
    assert len(state.inbox) < 10
    assert hub.read(state, 0) == bytes(4000)
