"""A link's streams: whatever a peer sends, memory stays in the windows and our reply is valid."""

from strixcore.engine.link.multiplexer import HEADER, Kind, Multiplexer
from strixcore.formats.frames import FrameError

WORDS = [HEADER.pack(kind, number, value) for kind in Kind for number in (1, 2) for value in (0, 3)]
SEEDS = [
    bytes([mode]) + HEADER.pack(Kind.OPEN, 3, 0) * (1 - mode % 2) + b"abc".join(WORDS[5:8:2]) + b"x"
    for mode in (14, 15)
]


def check(data):
    mode, data = sum(data[:1]), data[1:]
    opens, step = bool(mode % 2), mode // 2 + 1
    ours, witness = Multiplexer(opens=opens), Multiplexer(opens=not opens)
    for _ in range(3 * opens):
        ours.open()
    moves = [lambda state: ours.write(state, b"reply"), ours.end, ours.close, ours.reset]
    for at in range(0, len(data), step):
        try:
            ours.receive_data(data[at : at + step], now=at)
        except FrameError:
            break
        for state in ours.take_changed():
            assert sum(map(len, state.inbox)) <= state.window
            ours.read(state, now=at)
            moves[data[at] % len(moves)](state)
        while ours.has_data_to_send():
            sent = ours.data_to_send()
            if opens:
                witness.receive_data(sent, now=at)
    ours.cut()
    assert not ours.states
