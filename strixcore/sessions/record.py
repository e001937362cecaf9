"""What is stored about a session, beside its ring."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path

from .. import jsontext, stored
from ..shapes import to_json

RECORD_FILE = "session.json"

_LONGEST_COMMAND = 2_000
# A new record has room for the pid, since ext4 writes a file out at once if it replaces another.
_OPENING = b'{"version":1,"shellPid":%-10b,'


@dataclasses.dataclass(slots=True, kw_only=True)
class Record:
    name: str | None = None
    cwd: str = ""
    exec_cmd: str | None = None
    shell: str = ""
    shell_pid: int | None = None
    cols: int = 80
    rows: int = 24
    created_at: float = 0.0
    lost_at: float | None = None
    nonce: str = ""
    """Tells this shell's marks from any that a program prints."""
    interactive: bool = False
    """Whether the shell will come to a prompt."""
    marked: bool = False
    has_scripts: bool = False
    """Whether `sessions_send_script` has left files under `cwd`."""
    damaged: bool = False
    """It stands in for a file that could not be read, and must not replace that file."""

    def create(self, folder: Path) -> None:
        """Store it in a new folder, before there is a shell."""
        fields = to_json(self)
        del fields["shellPid"]
        with open(f"{folder}/{RECORD_FILE}", "xb", opener=_private) as file:
            file.write(_OPENING % b"null" + jsontext.dump(fields)[1:] + b"\n")

    def fill_in_pid(self, folder: Path, pid: int) -> None:
        """Straight after `create`. If it fails, the keeper still knows."""
        self.shell_pid = pid
        with contextlib.suppress(OSError), open(f"{folder}/{RECORD_FILE}", "r+b", 0) as file:
            file.write(_OPENING % str(pid).encode())

    def save(self, folder: Path) -> None:
        # A power cut ends the session anyway, and a sync would cost more than the spawn.
        if not self.damaged:
            stored.save(folder / RECORD_FILE, self, sync=False)


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def abridged(command: str | None) -> str | None:
    """A command as listings show it."""
    if command and len(command) > _LONGEST_COMMAND:
        return command[:_LONGEST_COMMAND] + "…"
    return command
