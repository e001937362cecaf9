"""A socket's frames: however the bytes are split, the same frames or the same refusal."""

import contextlib

from strixcore.errors import StrixError
from strixcore.formats import frames

SEEDS = [
    b"\x03" + frames.pack_message({"v": 1, "op": "hub_status"}) + frames.pack(frames.DATA, b"ab"),
    b"\x00" + frames.pack_reply({"error": {"kind": "NotFound", "code": "x", "message": "y"}}),
]
WORDS = [b"\x01\0\0\0\x02{}", b"\x02\x01\0\0\0", b'"error":', b'"kind":', b"[[[[[[[[", b"\\ud800"]


def read(data, step):
    reader, found = frames.FrameReader(replies=True), []
    try:
        for at in range(0, len(data), step):
            reader.feed(data[at : at + step])
            while frame := reader.next_frame():
                found.append(frame)
    except frames.FrameError as error:
        return found, str(error)
    assert b"".join(frames.pack(*frame) for frame in found) + reader.take_rest() == data
    return found, None


def check(data):
    step, data = sum(data[:1]) + 1, data[1:]
    found, refusal = read(data, step)
    assert (found, refusal) == read(data, len(data) + 1)
    for payload in [data[5:], *(payload for _, payload in found)]:
        with contextlib.suppress(frames.FrameError, StrixError):
            frames.pack_message(frames.parse_message(payload))
