"""The frames of messages and data, given split and random input."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.errors import StrixError
from strixcore.formats import frames
from strixcore.limits import MESSAGE_BYTES

kinds = st.sampled_from([frames.MESSAGE, frames.DATA, frames.ERROR_DATA])


@given(st.lists(st.tuples(kinds, st.binary())), st.integers(1, 20))
def test_frames_come_out_as_they_went_in_however_they_are_split(sent, size):
    data = b"".join(frames.pack(*frame) for frame in sent)
    reader, received = frames.FrameReader(), []
    for at in range(0, len(data), size):
        reader.feed(data[at : at + size])
        received += iter(reader.next_frame, None)
    assert received == sent


@given(st.lists(st.binary(max_size=12) | st.builds(frames.pack, kinds, st.binary())))
def test_noise_gives_messages_or_an_error_of_ours(pieces):
    reader = frames.FrameReader()
    with contextlib.suppress(frames.FrameError, StrixError):
        for piece in pieces:
            reader.feed(piece)
            for _, payload in iter(reader.next_frame, None):
                assert isinstance(frames.parse_message(payload), dict)


def test_an_oversized_message_is_refused_at_its_header():
    reader = frames.FrameReader()
    reader.feed(bytes([frames.MESSAGE]) + (MESSAGE_BYTES + 1).to_bytes(4, "big"))
    with pytest.raises(frames.FrameError, match="16 MiB"):
        reader.next_frame()


def test_only_a_reply_may_span_several_frames():
    reply = {"result": {"text": "x" * MESSAGE_BYTES}}
    asker, server = frames.FrameReader(replies=True), frames.FrameReader()
    for reader in (asker, server):
        reader.feed(frames.pack_reply(reply))
    assert frames.parse_message(asker.next_frame()[1]) == reply
    with pytest.raises(frames.FrameError):
        server.next_frame()
