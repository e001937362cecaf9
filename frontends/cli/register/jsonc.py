"""Edits one member of a JSON file that may have comments and trailing commas.

Every other character stays, and removing a member undoes adding it exactly.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

EMPTY = "{\n}\n"

# An unclosed string or comment runs to its end, so that no text is scanned twice.
_STRING = r'"(?>(?:[^"\\\n]++|\\.)*)"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\r\n]*+|/\*[\s\S]*?\*/)|/\*[\s\S]*+")
_TRAILING_COMMA = re.compile(rf"{_STRING}|[\[{{,]\s*+,|(,)(?=\s*+[\]}}])")
_SPACE = re.compile(r"[\s:]*")
_BLANKS = " \t\r\n"
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Member:
    key: str
    start: int
    value_start: int
    end: int
    comma: int | None


def parse(text: str) -> Any:
    """The file's value. A file with nothing but comments in it counts as an empty object."""
    strict = _blank(_TRAILING_COMMA, _blank(_COMMENT, text))
    return json.loads(strict) if strict.strip(_BLANKS) else {}


def put(text: str, path: Sequence[str], value: object) -> str:
    """Set the member at `path`, and make the objects above it where they are missing."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if not _blank(_COMMENT, text).strip(_BLANKS):
        text += (newline if text[-1:] not in "\n" else "") + EMPTY.replace("\n", newline)
    outline = _Outline(text)
    members, close, rest = outline.descend(path)
    step = outline.indent_step()
    if found := _named(members, rest[0]):
        spelt = _spell(value, step, newline + _indent_at(text, found.start))
        return text[: found.value_start] + spelt + text[found.end :]

    for key in reversed(rest[1:]):
        value = {key: value}
    at = len(text[:close].rstrip(_BLANKS))
    if line_end := re.search(r"[\r\n]", text[at:close]):
        at += line_end.start()
        indent = _indent_at(text, members[-1].start) if members else _indent_at(text, close) + step
        added = f"{newline}{indent}{json.dumps(rest[0])}: {_spell(value, step, newline + indent)}"
    else:
        added = f"{' ' * bool(members)}{json.dumps(rest[0])}: {_spell(value, None, '')}"
    if not members:
        return text[:at] + added + text[at:]
    last = members[-1]
    if last.comma is not None:
        return f"{text[:at]}{added},{text[at:]}"
    return f"{text[: last.end]},{text[last.end : at]}{added}{text[at:]}"


def remove(text: str, path: Sequence[str]) -> str:
    """Take out the member at `path`, which must be there."""
    members, _, rest = _Outline(text).descend(path)
    found = _named(members, rest[0])
    assert found is not None
    before, after = text[: found.start], text[found.end :]
    if found.comma is not None:
        after = text[found.end : found.comma] + text[found.comma + 1 :]
    elif len(members) > 1 and (comma := members[-2].comma) is not None:
        before = before[:comma] + before[comma + 1 :]
    trimmed = before.rstrip(" \t")
    if not trimmed.endswith("\n"):
        return before.removesuffix(" ") + after
    if after.lstrip(" \t").startswith(("\r", "\n")):
        return trimmed.removesuffix("\n").removesuffix("\r") + after
    return before + after


class _Outline:
    """Where members stand. Blanking keeps every offset, so `json` itself can walk the text."""

    def __init__(self, text: str) -> None:
        self._bare = _blank(_COMMENT, text)
        self._strict = _blank(_TRAILING_COMMA, self._bare)

    def descend(self, path: Sequence[str]) -> tuple[list[_Member], int, Sequence[str]]:
        """The deepest object along `path`: its members, its `}`, and the rest of the path."""
        members, close = self._members(self._skip(0))
        while len(path) > 1 and (found := _named(members, path[0])):
            members, close = self._members(found.value_start)
            path = path[1:]
        return members, close, path

    def indent_step(self) -> str:
        first = re.search(r'^([ \t]+)"', self._bare, re.MULTILINE)
        return first[1] if first else "  "

    def _members(self, opening: int) -> tuple[list[_Member], int]:
        members = []
        at = self._skip(opening + 1)
        while self._bare[at] != "}":
            key, key_end = _decode(self._strict, at)
            value_start = self._skip(key_end)
            end = _decode(self._strict, value_start)[1]
            after = self._skip(end)
            comma = after if self._bare[after] == "," else None
            members.append(_Member(key, at, value_start, end, comma))
            at = after if comma is None else self._skip(comma + 1)
        return members, at

    def _skip(self, at: int) -> int:
        space = _SPACE.match(self._bare, at)
        return space.end() if space else at


def _named(members: list[_Member], key: str) -> _Member | None:
    found = [member for member in members if member.key == key]
    if len(found) > 1:
        raise ValueError(f'it has "{key}" twice in one object')
    return found[0] if found else None


def _blank(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(
        lambda found: re.sub(r"[^\n]", " ", found[0]) if found[1] else found[0], text
    )


def _indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _spell(value: object, step: str | None, line_start: str) -> str:
    return json.dumps(value, indent=step, ensure_ascii=False).replace("\n", line_start)
