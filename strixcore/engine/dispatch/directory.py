"""Which node each remote session is on. The first sighting decides, and no reply changes it."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from strixcore.errors import StrixError, Unavailable
from strixcore.formats import jsontext, stored
from strixcore.formats.shapes import from_json, to_json
from strixcore.limits import ENDED_SESSIONS, LIVE_SESSIONS
from strixcore.results.events import Event
from strixcore.results.sessions import SessionView

T = TypeVar("T")

EVENTS_SINCE = "0.2.0"
"""Nodes from before this version have no events, and judge no attention."""

_VERSION = 1
_MOST_PER_NODE = 2 * (LIVE_SESSIONS + ENDED_SESSIONS)
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIME_CHARS, _NAME_CHARS = 40, 100
_TIMES = ("time", "created_at", "last_output_at", "ended_at")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, slots=True)
class Binding:
    uuid: str
    node_id: str
    name: str | None = None
    """Set only for a session that this hub named, so that a node cannot claim a name."""
    end_number: int | None = None
    """The number of its end among the hub's events, or 0 while it is known to be live."""
    nodes_name: str | None = None
    """What its node calls it, if that has ever differed. `SessionFinder` ranks it last."""

    @property
    def is_named_by_hub(self) -> bool:
        """A rename on the node takes the hub's name away, though it cannot give one."""
        return bool(self.name) and self.nodes_name in (None, self.name)


class Directory:
    """Bindings, oldest first, kept as JSON lines."""

    def __init__(self, path: Path, is_local: Callable[[str], bool]) -> None:
        self.bindings: dict[str, Binding] = {}
        self._path = path
        self._is_local = is_local
        self._counts: Counter[str] = Counter()
        self._load()

    def claim(self, uuid: str, node_id: str, name: str | None = None) -> bool:
        """Whether the session is that node's. An unknown one becomes so."""
        known = self.bindings.get(uuid)
        if known and (known.node_id != node_id or not name or known.name):
            return known.node_id == node_id
        if self._is_local(uuid) or not UUID.fullmatch(uuid):
            return False
        self._store(Binding(uuid, node_id, name, known.end_number if known else None))
        return True

    def rename(self, uuid: str, name: str) -> None:
        self._store(dataclasses.replace(self.bindings[uuid], name=name, nodes_name=None))

    def note_nodes_name(self, uuid: str, name: str) -> None:
        known, name = self.bindings[uuid], name[:_NAME_CHARS]
        if (known.nodes_name or known.name) != name:
            # A node that renames without end must not fill the disk.
            keep = self._add if known.nodes_name else self._store
            keep(dataclasses.replace(known, nodes_name=name))

    def note_end(self, uuid: str, end_number: int) -> None:
        if known := self.bindings.get(uuid):
            binding = dataclasses.replace(known, end_number=end_number)
            # It matters only among namesakes, and a name that comes later is stored with it.
            (self._store if binding.name else self._add)(binding)

    def _store(self, binding: Binding) -> None:
        self._add(binding)
        try:
            if self._counts[binding.node_id] > _MOST_PER_NODE:
                self._forget_older_half(binding.node_id)
            else:
                with open(os.open(self._path, _APPEND, 0o600), "ab") as file:
                    file.write(_line(binding))
        except (OSError, StrixError) as error:
            _log.warning("cannot store where a session is: %s", error)

    def _add(self, binding: Binding) -> None:
        self._counts[binding.node_id] += binding.uuid not in self.bindings
        if (known := self.bindings.get(binding.uuid)) and known.name != binding.name:
            # Of a node's namesakes, the last to get the name is the one that it means.
            del self.bindings[binding.uuid]
        self.bindings[binding.uuid] = binding

    def _forget_older_half(self, node_id: str) -> None:
        its = [uuid for uuid, binding in self.bindings.items() if binding.node_id == node_id]
        for uuid in its[: len(its) // 2]:
            del self.bindings[uuid]
            self._counts[node_id] -= 1
        stored.write_file(self._path, b"".join(map(_line, self.bindings.values())), sync=False)

    def _load(self) -> None:
        if not self._path.exists():
            return
        for line in filter(None, self._path.read_bytes().splitlines()):
            try:
                self._add(from_json(Binding, jsontext.parse(line)))
            except ValueError as error:
                _log.warning("skipping a damaged line of %s: %s", self._path, error)


@dataclasses.dataclass(frozen=True)
class Origin:
    """The node that a reply came from."""

    node_id: str
    directory: Directory
    lacks_events: bool = False

    def owns(self, uuid: str, name: str | None = None) -> bool:
        return self.directory.claim(uuid, self.node_id, name)

    def vouch(self, result: T) -> T:
        """Stamp a result with its node, and refuse one about another machine's session."""
        fields: Any = result
        uuid = getattr(fields, "uuid", None)
        if uuid is not None and not self.owns(uuid):
            raise Unavailable(
                "bad_reply", f"node {self.node_id} answered for a session that is not its own"
            )
        if not all(_is_time(getattr(fields, name, None)) for name in _TIMES):
            raise Unavailable("bad_reply", f"node {self.node_id} gave a broken time; update it")
        if isinstance(fields, SessionView | Event) and fields.uuid and fields.name:
            known = self.directory.bindings[fields.uuid]
            # An event has the name of its own time, which may be before a rename.
            if isinstance(fields, SessionView) or not known.name:
                self.directory.note_nodes_name(fields.uuid, fields.name)
        if self.lacks_events and isinstance(fields, SessionView) and not fields.exited:
            if fields.state == "needs_input":
                fields = dataclasses.replace(fields, attention="question")
            elif fields.notice:
                fields = dataclasses.replace(fields, attention="notice")
        if hasattr(fields, "node_id"):
            result = dataclasses.replace(fields, node_id=self.node_id)
        return result


def _is_time(text: str | None) -> bool:
    try:
        if text is None:
            return True
        time = datetime.fromisoformat(text)
        return time.tzinfo is not None and len(text) <= _TIME_CHARS and 1900 < time.year < 9000
    except ValueError:
        return False


_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


def _line(binding: Binding) -> bytes:
    # The newline comes first, so that a line cut by a full disk spoils only itself.
    return b"\n" + jsontext.dump({"version": _VERSION, **to_json(binding)})
