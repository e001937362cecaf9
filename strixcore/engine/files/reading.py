"""Some lines of a text file, exactly as they are, in memory that does not depend on its size."""

from __future__ import annotations

import bisect
import codecs
import dataclasses
import functools
import hashlib
import itertools
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass

from strixcore.errors import BadRequest, spell_out_controls
from strixcore.formats import jsontext
from strixcore.limits import FILE_COUNTED_BYTES, FOLDER_ENTRIES, KIB, MIB
from strixcore.results.files import FileText

from .disk import Steps

_CHUNK_BYTES = 256 * KIB
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NOT_COUNTED = f"totalLines and sha256 are given only up to {FILE_COUNTED_BYTES // MIB} MiB"


@dataclass(frozen=True)
class Span:
    """What to read. Lines and a line's bytes count from 1."""

    line: int
    column: int
    most_lines: int | None
    most_chars: int
    most_json_chars: int | None = None
    """Escapes can make text six times as long."""


def read(path: str, span: Span) -> Steps[FileText]:
    if stat.S_ISDIR(os.stat(path).st_mode):
        entries = yield from _entries(path)
        return dataclasses.replace((yield from _read(path, [entries], span, True)), sha256=None)
    fd = open_regular(path)
    try:
        chunks = iter(functools.partial(os.read, fd, _CHUNK_BYTES), b"")
        return (yield from _read(path, chunks, span, os.fstat(fd).st_size <= FILE_COUNTED_BYTES))
    finally:
        os.close(fd)


def open_regular(path: str) -> int:
    """Merely opening a device can start something, so look first."""
    check_regular(path, os.stat(path))
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        check_regular(path, os.fstat(fd))
    except BaseException:
        os.close(fd)
        raise
    return fd


def check_regular(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise BadRequest("is_a_folder", f"{path} is a folder; name a file in it")
    if not stat.S_ISREG(status.st_mode):
        raise BadRequest("not_a_file", f"{path} is a device, pipe or socket; use a command for it")


def check_text(path: str, start: bytes, part: bytes) -> None:
    """`start` is how the file begins, and `part` what the caller wants of it."""
    if start.startswith(_WIDE_MARKS):
        raise BadRequest(
            "not_utf8", f"{path} is UTF-16 or UTF-32, not UTF-8; convert it with iconv"
        )
    if b"\0" in part:
        raise BadRequest(
            "binary_file", f"{path} is binary (or UTF-16), not UTF-8 text; copy it or use a command"
        )


def _entries(path: str) -> Steps[bytes]:
    names: list[str] = []
    with os.scandir(os.fsencode(path)) as entries:
        for entry in entries:
            if len(names) == FOLDER_ENTRIES:
                raise BadRequest(
                    "too_large", f"{path} has over {FOLDER_ENTRIES:,} entries; search it with find"
                )
            name = spell_out_controls(entry.name.decode(errors="backslashreplace"))
            names.append(name.replace("\n", "\\n") + "/" * entry.is_dir(follow_symlinks=False))
            yield
    return "".join(f"{name}\n" for name in sorted(names)).encode()


def _read(path: str, chunks: Iterable[bytes], span: Span, counted: bool) -> Steps[FileText]:
    digest, size, newlines, start, last = hashlib.sha256(), 0, 0, b"", b"\n"
    window, to_skip = bytearray(), span.column - 1
    # A character has up to 4 bytes, and one more shows whether the file goes on.
    enough = 4 * (span.most_chars + 1)
    for chunk in chunks:
        before, start, last = newlines, start or chunk[:4], chunk[-1:]
        size, newlines = size + len(chunk), newlines + chunk.count(b"\n")
        # A file may grow, and those in /proc claim to be empty.
        if counted := counted and size <= FILE_COUNTED_BYTES:
            digest.update(chunk)
        if newlines >= span.line - 1 and len(window) < enough:
            rest = chunk.split(b"\n", max(span.line - 1 - before, 0))[-1]
            if (line_end := rest.find(b"\n", 0, to_skip)) >= 0:
                to_skip = line_end
            window += rest[to_skip:]
            to_skip = max(to_skip - len(rest), 0)
        if len(window) >= enough and not counted:
            break
        yield
    total = newlines + (last != b"\n")
    # What follows the lines that were asked for need not be text.
    text = window.decode(errors="surrogateescape")
    kept = _cut(text, span)
    _check(path, start, kept, span.line)
    result = FileText(
        text=kept,
        first_line=span.line,
        next_line=span.line + kept.count("\n") if len(kept) < len(text) else None,
        total_lines=total if counted else None,
        sha256=digest.hexdigest() if counted else None,
        hint=None if counted else _NOT_COUNTED,
    )
    if not text and span.line > max(total, 1):
        return dataclasses.replace(result, hint=f"it ends at line {total}")
    if result.next_line and kept and not kept.endswith("\n"):
        column = span.column + len(kept.encode())
        more = f"line {span.line} is cut; offset {span.line} with column {column} gives the rest"
        return dataclasses.replace(result, next_line=span.line + 1, next_column=column, hint=more)
    return result


def _cut(text: str, span: Span) -> str:
    """Whole lines, unless the first alone is too long."""
    most = min(span.most_chars, len(text))
    if room := span.most_json_chars:
        lengths = range(1, most + 1)
        most = bisect.bisect(lengths, room, key=lambda n: len(jsontext.dump(text[:n]).decode()))
    if most < len(text):
        text = text[: text.rfind("\n", 0, most) + 1 or most]
    if span.most_lines is None or text.count("\n") < span.most_lines:
        return text
    return "".join(f"{line}\n" for line in itertools.islice(text.split("\n"), span.most_lines))


def _check(path: str, start: bytes, text: str, first_line: int) -> None:
    check_text(path, start, text.encode(errors="surrogateescape"))
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = first_line + text.count("\n", 0, error.start)
        raise BadRequest(
            "not_utf8",
            f"line {line} of {path} is not UTF-8, so it is binary or in another encoding; "
            "read around that line with offset and limit, or through iconv",
        ) from None
