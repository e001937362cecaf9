"""OSC 7501, by which a program tells its terminal what it is doing. Pure.

A program keeps one record for itself, the root, and may keep more under ids such as `job/step`.
This file has the syntax, the records, and the one status that they add up to.
"""

from __future__ import annotations

import base64
import re
from typing import Any, NamedTuple

from strixcore.results.sessions import ProgramState, ProgramStatus

PREFIX = b"7501;"
CLEAR = b"\x1b]7501;state=clear\x1b\\"
QUERY_REPLY = b"?:states=idle,working,done,blocked,error:kinds=permission,question,auth"

_REPORT_BYTES = 4096
_RECORDS = 256
_KEY_BYTES = 16
_TEXT_BYTES = {b"msg": 2048, b"title": 192}
_STATES: dict[bytes, ProgramState] = {
    b"idle": "idle",
    b"working": "working",
    b"blocked": "blocked",
    b"done": "done",
    b"error": "error",
}
_KINDS = (b"permission", b"question", b"auth")
_PAIR = re.compile(rb"\s*([a-z]+)=([\w.,+/=-]*)\s*")
_ID = re.compile(rb"[\w.+-]{1,32}(?:/[\w.+-]{1,32}){0,7}")
_ID_BYTES = 128
_APP = re.compile(rb"[\w.+-]+")
_APP_BYTES = 32
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Record(NamedTuple):
    state: ProgramState
    kind: str | None = None
    message: str | None = None
    title: str | None = None
    app: str | None = None
    progress: int | None = None


class Report(NamedTuple):
    """The status that the records add up to, after a report that ends at the offset `end`."""

    status: ProgramStatus | None
    end: int
    restated: bool = False
    """That report was for the record that decides the status."""


class Records:
    """By id, least recently reported first. The root's id is empty."""

    __slots__ = ("_blocked", "_records")

    def __init__(self, saved: list[Any] | None = None) -> None:
        self._records: dict[str, Record] = {name: Record(*fields) for name, *fields in saved or ()}
        self._blocked = {
            name: None for name, each in self._records.items() if each.state == "blocked"
        }

    def __bool__(self) -> bool:
        return bool(self._records)

    def saved(self) -> list[Any]:
        return [[name, *record] for name, record in self._records.items()]

    def take(self, body: bytes, end: int) -> Report | None:
        """Apply what follows `PREFIX`. None if it is no valid report."""
        if (parsed := parse(body)) is None:
            return None
        name, record = parsed
        if record is None:
            self.clear(name)
            return Report(self.status(), end)
        self._drop(name)
        if len(self._records) >= _RECORDS:
            self._drop(next(other for other in self._records if other))
        self._records[name] = record
        if record.state == "blocked":
            self._blocked[name] = None
        return Report(self.status(), end, restated=name == self._deciding())

    def clear(self, name: str = "") -> None:
        """Remove a record and its children."""
        below = f"{name}/" if name else ""
        for other in [each for each in self._records if each == name or each.startswith(below)]:
            self._drop(other)

    def status(self) -> ProgramStatus | None:
        if (name := self._deciding()) is None:
            return None
        record = self._records[name]
        return ProgramStatus(
            state=record.state,
            kind=record.kind,
            message=record.message or record.title,
            app=self._app(name),
            progress=record.progress,
        )

    def sequence(self) -> bytes:
        """What gives another terminal these records."""
        return b"".join(encode(name, record) for name, record in self._records.items())

    def _deciding(self) -> str | None:
        """Whatever is blocked holds up the whole. Else it is the root, or the busiest child."""
        if self._blocked:
            return "" if "" in self._blocked else next(iter(self._blocked))
        if "" in self._records or not self._records:
            return "" if self._records else None
        newest_first = list(reversed(self._records.items()))
        order = ("working", "error", "done", "idle")
        return min(newest_first, key=lambda item: order.index(item[1].state))[0]

    def _app(self, name: str) -> str | None:
        while True:
            if (record := self._records.get(name)) and record.app:
                return record.app
            if not name:
                return None
            name = name.rpartition("/")[0]

    def _drop(self, name: str) -> None:
        self._records.pop(name, None)
        self._blocked.pop(name, None)


def parse(body: bytes) -> tuple[str, Record | None] | None:
    """The id, and its record or None for `clear`. None if the report is to be dropped."""
    if len(body) + len(b"\x1b]7501;\x1b\\") > _REPORT_BYTES:
        return None
    pairs = {}
    for pair in body.split(b":"):
        key, equals, value = pair.partition(b"=")
        if equals and len(key.strip()) > _KEY_BYTES:
            return None
        if found := _PAIR.fullmatch(pair):
            pairs[found[1]] = found[2]
        elif key.strip() == b"id":
            # Skipped like any other broken pair, it would make a child's report the root's.
            pairs[b"id"] = value
    name, app = pairs.get(b"id"), pairs.get(b"app", b"")
    bad_id = name is not None and not (len(name) <= _ID_BYTES and _ID.fullmatch(name))
    try:
        message, title = (_text(pairs.get(key, b""), most) for key, most in _TEXT_BYTES.items())
    except ValueError:
        return None
    state = _STATES.get(pairs.get(b"state", b""))
    if bad_id or len(app) > _APP_BYTES or not (state or pairs.get(b"state") == b"clear"):
        return None
    kind, progress = pairs.get(b"kind", b""), pairs.get(b"progress", b"")
    has_progress = state in ("working", "blocked") and progress.isdigit() and len(progress) <= 3
    return (name or b"").decode(), state and Record(
        state,
        kind.decode() if state == "blocked" and kind in _KINDS else None,
        message,
        title,
        app.decode() if _APP.fullmatch(app) else None,
        int(progress) if has_progress and int(progress) <= 100 else None,
    )


def encode(name: str, record: Record) -> bytes:
    texts = {"msg": record.message, "title": record.title}
    pairs = {
        "state": record.state,
        "id": name or None,
        "kind": record.kind,
        "app": record.app,
        "progress": record.progress,
        **{key: text and base64.b64encode(text.encode()).decode() for key, text in texts.items()},
    }
    body = ":".join(f"{key}={value}" for key, value in pairs.items() if value is not None)
    return b"\x1b]%b%b\x1b\\" % (PREFIX, body.encode())


def _text(encoded: bytes, most: int) -> str | None:
    bare = encoded.rstrip(b"=")
    data = base64.b64decode(bare + b"=" * (-len(bare) % 4), validate=True)
    text = data.decode()
    if len(data) > most or _CONTROL.search(text):
        raise ValueError("not a report's text")
    return text or None
