"""How agents' hooks reach the daemon.

A hook puts what it was told in a file, `new/SESSION.AGENT.NUMBER`, in one rename. Then it writes
a byte to the FIFO `bell`, which it opens for reading too, so that it never waits for a daemon.
The files stay until a daemon has taken them in. Each is JSON, which may follow the variables that
say where agents keep their files, each as `NAME=value` and a NUL.
"""

from __future__ import annotations

import contextlib
import logging
import os
from pathlib import Path
from typing import NamedTuple

from strixcore.errors import StrixError
from strixcore.formats import jsontext, stored
from strixcore.formats.shapes import JsonObject
from strixcore.limits import HOOK_BYTES

from .adapters import adapters

# It is sourced, with the agent's name in $1. Whatever happens, it prints nothing and succeeds.
_SCRIPT = """\
exec >/dev/null 2>&1
umask 077
number=$$
while [ -e "$STRIX_HOOKS/new/$STRIX_SESSION.$1.$number" ]; do number=$((number + 1)); done
name=$STRIX_SESSION.$1.$number
if { printf '%s\\0' @HOMES@ && command -p cat; } >"$STRIX_HOOKS/new/.$name"; then
  command -p mv "$STRIX_HOOKS/new/.$name" "$STRIX_HOOKS/new/$name"
  [ -p "$STRIX_HOOKS/bell" ] && printf . 1<>"$STRIX_HOOKS/bell"
fi
exit 0
"""

_log = logging.getLogger(__name__)


class Hook(NamedTuple):
    written_ns: int
    number: int
    uuid: str
    agent: str
    path: str

    @property
    def mark(self) -> str:
        """Tells it from every other."""
        return f"{self.written_ns}.{self.number}"

    def read(self) -> tuple[JsonObject, dict[str, str]]:
        """What it was told, and those of the variables that were set."""
        with open(self.path, "rb") as file:
            *variables, payload = file.read(HOOK_BYTES).split(b"\0")
        pairs = (os.fsdecode(each).partition("=") for each in variables)
        return dict(jsontext.parse(payload)), {name: value for name, _, value in pairs if value}

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self.path)


class Hooks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def open(self) -> int | None:
        """Write the script and the adapters' files. Gives a descriptor that hooks make readable."""
        homes = (name for adapter in adapters().values() for name in adapter.home_variables)
        script = _SCRIPT.replace("@HOMES@", " ".join(f'"{name}=${name}"' for name in homes))
        files = {self.folder / "hook": script}
        for name, adapter in adapters().items():
            files |= {self.folder / name / path: text for path, text in adapter.files().items()}
        try:
            (self.folder / "new").mkdir(mode=0o700, parents=True, exist_ok=True)
            for path, text in files.items():
                if not path.exists() or path.read_bytes() != text.encode():
                    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    stored.write_file(path, text.encode(), sync=False)
            with contextlib.suppress(FileExistsError):
                os.mkfifo(self.folder / "bell", 0o600)
            return os.open(self.folder / "bell", os.O_RDWR | os.O_NONBLOCK)
        except (OSError, StrixError) as error:
            _log.warning("agents' answers will be read from their screens: %s", error)
            return None

    def waiting(self, uuid: str | None = None) -> list[Hook]:
        """Oldest first."""
        found = []
        with contextlib.suppress(OSError), os.scandir(self.folder / "new") as entries:
            for entry in entries:
                session, agent, number, *_ = [*entry.name.split("."), "", ""]
                if session and number.isdecimal() and uuid in (None, session):
                    written = entry.stat().st_mtime_ns
                    found.append(Hook(written, int(number), session, agent, entry.path))
        return sorted(found)
