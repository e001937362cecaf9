"""An agent's config file. An edit is kept only if it parses to exactly what was meant."""

from __future__ import annotations

import codecs
import contextlib
import copy
import json
import os
import stat
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from strixcore.errors import BadRequest
from strixcore.formats.stored import write_file

from . import jsonc, toml
from .agents import SERVER, Entry


class Config:
    """Edits stay in memory until `save`."""

    def __init__(self, path: Path, table: str) -> None:
        self.path = path
        self._table = table
        self._syntax = toml if path.suffix == ".toml" else jsonc
        self.existed = path.exists()
        if self.existed and not path.is_file():
            raise BadRequest("bad_config", f"{path} is not a regular file; move it away")
        data = path.read_bytes() if self.existed else self._syntax.EMPTY.encode()
        self._encoding = "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
        with self._refusing():
            self.text = data.decode(self._encoding)
            self._value = self._syntax.parse(self.text)
            if not isinstance(self._value, dict):
                raise ValueError("it is not an object")
            if not isinstance(self._value.get(table, {}), dict):
                raise ValueError(f'"{table}" is not an object')

    @property
    def servers(self) -> dict[str, Any] | None:
        servers: dict[str, Any] | None = self._value.get(self._table)
        return servers

    @property
    def entry(self) -> Any:
        return (self.servers or {}).get(SERVER)

    @property
    def is_blank(self) -> bool:
        return self.text == str(self._syntax.EMPTY)

    def put_entry(self, entry: Entry) -> None:
        meant = {**self._value, self._table: {**(self.servers or {}), SERVER: entry}}
        with self._refusing():
            self._accept(self._syntax.put(self.text, (self._table, SERVER), entry), meant)

    def remove_entry(self, *, and_empty_table: bool) -> None:
        meant = {**self._value, self._table: copy.copy(self.servers)}
        del meant[self._table][SERVER]
        with self._refusing():
            self._accept(self._syntax.remove(self.text, (self._table, SERVER)), meant)
            if and_empty_table and self.servers == {}:
                text = self._syntax.remove(self.text, (self._table,))
                # Whatever else is inside, such as a comment, is the user's.
                if _is_only(self.text, text, self._table):
                    self._accept(text, meant)

    def save(self, *, private: bool = False) -> None:
        with self._refusing():
            data = self.text.encode(self._encoding)
        replace_file(self.path, data, private=private)

    def _accept(self, text: str, meant: dict[str, Any]) -> None:
        value = self._syntax.parse(text)
        if self._canonical(value) != self._canonical(meant):
            raise ValueError("the edit would have changed other settings")
        self.text, self._value = text, value

    def _canonical(self, value: dict[str, Any]) -> str:
        """As text, since NaN equals nothing. An empty table is as good as none."""
        return json.dumps({self._table: {}, **value}, sort_keys=True, default=str)

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            cause = str(error)
            if isinstance(error, (json.JSONDecodeError, tomllib.TOMLDecodeError)):
                cause = f"it is not valid {'TOML' if self._syntax is toml else 'JSON'}: {error}"
            elif isinstance(error, UnicodeError):
                cause = "it is not UTF-8 text"
            elif isinstance(error, RecursionError):
                cause = "it is nested too deep"
            raise BadRequest(
                "bad_config", f"{self.path} was left as it is: {cause}; mend it and try again"
            ) from None


def _is_only(before: str, after: str, table: str) -> bool:
    """Whether all that went between the two texts was the empty table."""
    return len("".join(before.split())) - len("".join(after.split())) <= len(f'"{table}":{{}},')


def replace_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Replace the file behind any links, with its mode and owner. `private` closes it to others."""
    target = Path(os.path.realpath(path))
    if not target.exists():
        umask = os.umask(0o077)
        os.umask(umask)
        write_file(target, data, mode=0o600 if private else 0o666 & ~umask)
        return
    was = target.stat()
    if not was.st_mode & stat.S_IWUSR:
        raise BadRequest("read_only", f"{target} is read-only; make it writable and try again")
    write_file(target, data, mode=stat.S_IMODE(was.st_mode) & (0o700 if private else 0o7777))
    with contextlib.suppress(PermissionError):
        os.chown(target, was.st_uid, was.st_gid)


def others_can_read(path: Path) -> bool:
    """Whether the file's mode and every folder above it let another user in."""
    target = Path(os.path.realpath(path))
    return bool(target.stat().st_mode & 0o044) and all(
        folder.stat().st_mode & 0o011 for folder in target.parents
    )
