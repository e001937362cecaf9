"""While no daemon runs, the keeper notes where each shell is, so that it can be restored there."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path

from strixcore.engine import tasks
from strixcore.errors import StrixError
from strixcore.formats import stored
from strixcore.formats.keeper_protocol import LAST_PROBE_FILE, LastProbe

from .probe import probe
from .pty import Pty

# Long enough for a command to have started, and for a shutdown to have reached the keeper.
_DELAY_SECONDS = 0.5


class Unwatched:
    def __init__(self, sessions: Path, ptys: Mapping[str, Pty]) -> None:
        self._sessions, self._ptys = sessions, ptys
        self._due: set[str] = set()
        self._noted: dict[str, LastProbe] = {}

    def printed(self, pty: Pty) -> None:
        if pty.shell_argv is not None and pty.uuid not in self._due:
            self._due.add(uuid := pty.uuid)
            tasks.call_later(_DELAY_SECONDS, lambda: self._note(uuid))

    def forget(self) -> None:
        """A daemon has come, and keeps its own records."""
        for uuid in self._noted:
            with contextlib.suppress(OSError):
                (self._sessions / uuid / LAST_PROBE_FILE).unlink()
        self._noted.clear()
        self._due.clear()

    def _note(self, uuid: str) -> None:
        if uuid not in self._due or not (pty := self._ptys.get(uuid)):
            return
        self._due.remove(uuid)
        seen = probe(pty.master, pty.pid, pty.shell_argv)
        note = LastProbe(seen.cwd, seen.foreground, at_shell=seen.shell is not None)
        if note.cwd and note != self._noted.get(uuid):
            self._noted[uuid] = note
            with contextlib.suppress(StrixError):
                stored.save(self._sessions / uuid / LAST_PROBE_FILE, note, sync=False)
