"""Output as text: no control character gets through, and bounds and cursors hold."""

import re

from tests.support.tape import Tape

WORDS = [
    *(b"\x1b[" + end for end in b"A 2A B C 9D 3G H 2;2H J 2J 3J K 1K 2K L M P S T X @ 9b".split()),
    *(b"\x1b[" + end for end in b"31m ?1049h ?1049l ?7l 2;3r s u 6n 999999999C".split()),
    *(b"\x1b]0;", b"\x1b\\", b"\x1bP", b"\x1b(0", b"\x1b7", b"\x1b8", b"\x1bM", b"\x1bc"),
    *(b"\r\n", b"\r\n" * 4, b"\r", b"\b", b"\t", b"\x07", b"\xc2\x9b"),
    *(each.encode() for each in ("日", "é", "\u0301", "😀", "\u200d", "\ufe0f")),
]
SEEDS = [
    b"\x09\x20\x05plain\r\n\x1b[31mred\x1b[m 10%\r99%\r\n" + "日本語\b\bx".encode(),
    b"\x04\x08\x02a 0\r\nb 0\r\n\x1b[2Aa 1\r\nb 1\r\n\x1b[?1049h\x1b[H~\x1b[?1049l$ ",
]
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def check(data):
    (cols, limit, cut), output = data[:3].ljust(3, b"\0"), data[3:]
    with Tape(output, size=(cols % 40 + 1, cols // 40 + 1)) as tape:
        whole = tape.text()
        assert (whole.omitted, whole.next_cursor) == (None, tape.end)
        assert not _CONTROL.search(whole.text)
        whole.text.encode()

        text, omitted, *_ = tape.text(max_chars=limit + 1)
        assert len(text) <= limit + 1
        assert (text == whole.text) == (omitted is None)
        assert not omitted or 0 <= omitted.cursor <= omitted.cursor + omitted.bytes <= tape.end

        first = tape.text(0, cut := min(cut, tape.end), final=False)
        assert first.next_cursor <= cut
        assert not _CONTROL.search(first.text + tape.text(first.next_cursor).text)
