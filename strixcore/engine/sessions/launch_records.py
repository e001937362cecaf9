"""The copy of each session's record that outlasts a power cut, and so lets it be restored.

`session.json` is written at once and never synced, since that would cost more than a spawn.
`launch.json` follows a moment later, on a thread. Of the two, the higher `revision` counts.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
from pathlib import Path

from strixcore.errors import StrixError
from strixcore.formats import stored
from strixcore.formats.keeper_protocol import LAST_PROBE_FILE, LastProbe

from .. import tasks
from .record import RECORD_FILE, Record

LAUNCH_FILE = "launch.json"

# Most commands have ended by then, and cost no sync.
_DELAY_SECONDS = 0.2
_log = logging.getLogger(__name__)


class LaunchRecords:
    def __init__(self) -> None:
        self._due: dict[Path, Record] = {}
        self._is_scheduled = False
        self._writing = tasks.Lock()

    def keep(self, folder: Path, record: Record) -> None:
        """Sync it soon, as it is by then."""
        if not record.shell:
            return
        self._due[folder] = record
        if not self._is_scheduled:
            self._is_scheduled = True
            tasks.call_later(_DELAY_SECONDS, self._when_due)

    def drop(self, folder: Path) -> None:
        """Its session has ended, so no power cut can lose it any more."""
        self._due.pop(folder, None)

    async def sync(self) -> None:
        """Return once all that was kept is on the disk."""
        async with self._writing:
            self._is_scheduled = False
            due = [(folder, dataclasses.replace(record)) for folder, record in self._due.items()]
            self._due.clear()
            if due:
                await tasks.offload(lambda: _write_all(due))

    def _when_due(self) -> None:
        if self._due:
            tasks.Task(self.sync())
        else:
            self._is_scheduled = False


def load_record(folder: Path) -> Record:
    """The newer of the two. If neither can be read, a stand-in."""
    record, launch = _load(folder / RECORD_FILE), _load(folder / LAUNCH_FILE)
    if launch and (record is None or record.revision < launch.revision):
        launch.damaged = record is None and (folder / RECORD_FILE).exists()
        return launch
    return record or Record(created_at=os.stat(folder).st_mtime, damaged=True)


def last_probe(folder: Path, record: Record) -> LastProbe | None:
    """What became of an ended shell after the last daemon saw it."""
    try:
        return stored.load(folder / LAST_PROBE_FILE, LastProbe) if record.interactive else None
    except StrixError as error:
        _log.warning("a session may have lost its folder: %s", error.message)
        return None


def _load(path: Path) -> Record | None:
    try:
        return stored.load(path, Record)
    except StrixError as error:
        _log.warning("a session may have lost its name and folder: %s", error.message)
        return None


def _write_all(due: list[tuple[Path, Record]]) -> None:
    for folder, record in due:
        # The disk may be full, or the session pruned.
        with contextlib.suppress(StrixError, OSError):
            known = stored.load(folder / LAUNCH_FILE, Record)
            if known != record:
                stored.save(folder / LAUNCH_FILE, record)
                _sync_names(folder)
            if known is None:
                _sync_names(folder.parent)


def _sync_names(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
