"""Edits one table of a TOML file. Every other line stays, and removing undoes adding exactly."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

EMPTY = ""

# Just enough to tell where a statement ends. tomllib has already accepted the text.
# Before Python 3.11.5, `*+` after a group can stop in the wrong place, and `(?>...)` cannot.
_TOKEN = re.compile(
    r'"""(?>(?:[^"\\]++|\\[\s\S]|"(?!""))*)"{3,5}'
    r"|'''[\s\S]*?'{3,5}"
    r'|"(?>(?:[^"\\]++|\\.)*)"'
    r"|'[^']*'"
    r"|#[^\n]*"
    r"|[\[\]{}=\n]"
)


@dataclass(frozen=True)
class _Statement:
    text: str
    path: tuple[str, ...]
    """The whole key of a header or an assignment. Comments and blank lines have none."""
    is_header: bool = False


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], value: Mapping[str, object]) -> str:
    """Write the table at `path`: where it stood, or else at the end."""
    newline = "\r\n" if "\r\n" in text else "\n"
    table = newline.join(_spell_table(path, value))
    statements = list(_statements(text))
    ours = _within(statements, path)
    for statement in statements:
        above = statement.path == tuple(path[: len(statement.path)])
        if above and 0 < len(statement.path) < len(path) and not statement.is_header:
            key = ".".join(statement.path)
            raise ValueError(f"{key} is an inline table; write it as [{key}.NAME] sections")
    if ours and statements[ours[0]].is_header:
        before = "".join(statement.text for statement in statements[: ours[0]])
        after = _without(statements, ours, start=ours[0])
        return before + table + newline * bool(after or text.endswith("\n")) + after
    text = _without(statements, ours)
    if not text:
        return table + newline
    return text + newline + table + newline if text.endswith("\n") else text + newline * 2 + table


def remove(text: str, path: Sequence[str]) -> str:
    """Take out the table at `path`, with the blank line above it."""
    statements = list(_statements(text))
    ours = _within(statements, path)
    if ours and ours[0] and statements[ours[0]].is_header:
        ours += [ours[0] - 1] * (not statements[ours[0] - 1].text.strip())
    kept = _without(statements, ours)
    return kept if text.endswith("\n") else kept.removesuffix("\n").removesuffix("\r")


def _within(statements: list[_Statement], path: Sequence[str]) -> list[int]:
    return [at for at, found in enumerate(statements) if found.path[: len(path)] == tuple(path)]


def _without(statements: list[_Statement], dropped: list[int], start: int = 0) -> str:
    gone = set(dropped)
    return "".join(found.text for at, found in enumerate(statements) if start <= at not in gone)


def _statements(text: str) -> Iterator[_Statement]:
    table: tuple[str, ...] = ()
    for line, key in _logical_lines(text):
        if key is not None:
            yield _Statement(line, table + _only_path(f"{key}=0"))
        elif line.lstrip().startswith("["):
            table = _only_path(line)
            yield _Statement(line, table, is_header=True)
        else:
            yield _Statement(line, ())


def _logical_lines(text: str) -> Iterator[tuple[str, str | None]]:
    """Each line, joined with those that its value runs over, and its key if it assigns one."""
    start, depth, key = 0, 0, None
    for token in _TOKEN.finditer(text + "\n"):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if token[0] == "=" and key is None:
            key = text[start : token.start()]
        elif token[0] == "\n" and not depth and start < len(text):
            yield text[start : token.end()], key
            start, key = token.end(), None


def _only_path(statement: str) -> tuple[str, ...]:
    path, value = [], tomllib.loads(statement)
    while value and isinstance(value, dict):
        [(key, value)] = value.items()
        path.append(key)
    return tuple(path)


def _spell_table(path: Sequence[str], table: Mapping[str, object]) -> list[str]:
    lines, below = [f"[{'.'.join(map(_spell_key, path))}]"], []
    for key, value in table.items():
        if isinstance(value, dict):
            below += _spell_table([*path, key], value)
        else:
            lines.append(f"{_spell_key(key)} = {_spell(value)}")
    return lines + below


def _spell_key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _spell(key)


def _spell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_spell_key(k)} = {_spell(v)}' for k, v in value.items())}}}"
    if isinstance(value, (str, bool)):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)
