"""Replacing text in a file's bytes, so that all but that text stays as it was.

Matching sees every line end as `\\n`. The new text gets the ends of the lines that it replaces.
"""

from __future__ import annotations

import bisect
import codecs
import itertools
import re
from collections.abc import Iterator

from strixcore.errors import BadRequest
from strixcore.limits import FILE_EDIT_BYTES, MIB

from .disk import Steps
from .reading import check_text

_NAMED_MATCHES = 10
_SHORTEST_NEAR_MATCH = 4
_LINE_END = re.compile(rb"\r?\n")


def check_size(path: str, size: int) -> None:
    if size > FILE_EDIT_BYTES:
        raise BadRequest(
            "too_large",
            f"{path} is or would be over {FILE_EDIT_BYTES // MIB} MiB; edit it with a command",
        )


def replace(
    path: str, data: bytes, old: bytes, new: bytes, every: bool
) -> Steps[tuple[bytes, int]]:
    """The new content, and how many places were changed."""
    check_text(path, data, data)
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    if mark and old.startswith(mark) and old != mark:
        old, new = old.removeprefix(mark), new.removeprefix(mark)
    data = data.removeprefix(mark)
    if not new.isascii() and data.decode(errors="replace").encode() != data:
        raise BadRequest(
            "not_utf8", f"{path} is not UTF-8, so new can only be ASCII; convert it with iconv"
        )
    end = b"\r\n" if b"\r\n" in data else b"\n" if b"\n" in data or b"\r" not in data else b"\r"
    if _plain(old, end) == _plain(new, end) and old != new:
        # The line ends are what this edit is about.
        end = b"\n"
    plain, old, new = _plain(data, end), _plain(old, end), _plain(new, end)
    count = _count(path, plain, old, every)
    check_size(path, len(plain) + count * (len(new) - len(old)))
    if plain.replace(b"\n", end) == data:
        edited = plain.replace(old, new).replace(b"\n", end)
    else:
        edited = yield from _among_mixed_ends(data, plain, old, new)
    check_size(path, len(edited))
    return mark + edited, count


def _plain(text: bytes, end: bytes) -> bytes:
    return text.replace(end, b"\n")


def _count(path: str, plain: bytes, old: bytes, every: bool) -> int:
    first = plain.find(old)
    if first < 0:
        raise BadRequest("no_match", f"old is not in {path}; {_nearest(plain, old)}")
    # Two matches that overlap are as ambiguous as any.
    if not every and plain.find(old, first + 1) >= 0:
        places = itertools.islice(_places(plain, old, 1), _NAMED_MATCHES + 1)
        lines = [str(_line_at(plain, place)) for place in places]
        where = ", ".join(lines[:_NAMED_MATCHES]) + " and more" * (len(lines) > _NAMED_MATCHES)
        raise BadRequest(
            "several_matches",
            f"old is in {path} {max(plain.count(old), len(lines))} times, at lines {where}; "
            "add the text around the one that you mean, or pass all",
        )
    return plain.count(old)


def _places(plain: bytes, old: bytes, step: int) -> Iterator[int]:
    place = -step
    while (place := plain.find(old, place + step)) >= 0:
        yield place


def _line_at(plain: bytes, place: int) -> int:
    return plain.count(b"\n", 0, place) + 1


def _nearest(plain: bytes, old: bytes) -> str:
    """Where the caller should look. It quotes nothing, since the text may be a secret."""
    bare, wanted = (text.translate(None, b" \t\r") for text in (plain, old.strip()))
    if wanted and (place := bare.find(wanted)) >= 0:
        return f"it differs only in white space from the text at line {_line_at(bare, place)}"
    sizes = range(1, len(wanted) + 1)
    start = bisect.bisect(sizes, False, key=lambda size: wanted[:size] not in bare)
    end = bisect.bisect(sizes, False, key=lambda size: wanted[-size:] not in bare)
    if max(start, end) < _SHORTEST_NEAR_MATCH:
        return "no line is like it, so read the file again"
    place = bare.find(wanted[:start]) + start if start >= end else bare.find(wanted[-end:])
    return f"the nearest text differs at line {_line_at(bare, place)}, so read that again"


def _among_mixed_ends(data: bytes, plain: bytes, old: bytes, new: bytes) -> Steps[bytes]:
    edited, (first, *lines) = bytearray(), new.split(b"\n")
    done = plain_done = 0
    newline = -1
    for place in _places(plain, old, len(old)):
        start = _skip(data, done, place - plain_done)
        stop = _skip(data, start, len(old))
        if newline < start:
            newline = found if (found := data.find(b"\n", start)) >= 0 else len(data)
            nearest = newline if found >= 0 else data.rfind(b"\n")
            own_end = b"\r\n" if data.endswith(b"\r", 0, nearest) else b"\n"
        ends = _LINE_END.findall(data, start, stop) or [own_end]
        edited += data[done:start] + first
        for end, line in zip(
            itertools.chain(ends, itertools.repeat(ends[-1])), lines, strict=False
        ):
            edited += end + line
        done, plain_done = stop, place + len(old)
        yield
    return bytes(edited + data[done:])


def _skip(data: bytes, at: int, count: int) -> int:
    """The offset `count` bytes further on, where a CRLF counts as one."""
    while count:
        at, count = at + count, data.count(b"\r\n", at, at + count + 1)
    return at
