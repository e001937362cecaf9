"""What is stored about a session, beside its ring."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from strixcore.formats import stored

RECORD_FILE = "session.json"

_LONGEST_COMMAND = 2_000


@dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
class AgentRecord:
    """The last agent that ran in a session, and what it takes to resume it."""

    name: str
    args: list[str] = dataclasses.field(default_factory=list)
    conversation: str | None = None
    homes: dict[str, str] = dataclasses.field(default_factory=dict)
    """The variables that say where it keeps its files."""
    cwd: str | None = None
    """Its process's folder. Until that is known, nor are the `args` of one started by hand."""
    key: str | None = None
    """Of the call that started it. None if someone did so by hand."""
    left: bool = False
    """It has exited, and the session has gone on."""


@dataclasses.dataclass(slots=True, kw_only=True)
class Record:
    name: str | None = None
    cwd: str = ""
    exec_cmd: str | None = None
    shell: str = ""
    shell_pid: int | None = None
    leader_pid: int | None = None
    """The leader of its terminal's session. With none, that is the shell."""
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
    agent: AgentRecord | None = None
    bare: bool = False
    """Its command was given to `shell -c`, which reads no start-up file."""
    last_dir: str | None = None
    """Where a shell has gone since it started."""
    variables: str | None = None
    """The names of those that its caller gave it, between spaces. Their values may be secrets."""
    restored_from: str | None = None
    restored_as: str | None = None
    first_created_at: float | None = None
    """That of the first of the sessions that it was restored from."""
    revision: int = 0
    damaged: bool = False
    """It stands in for a file that could not be read, and must not replace that file."""

    @property
    def is_abridged(self) -> bool:
        return len(self.exec_cmd or "") > _LONGEST_COMMAND

    def save(self, folder: Path) -> None:
        """Unsynced. See `launch_records`."""
        self.revision += 1
        if not self.damaged:
            stored.save(folder / RECORD_FILE, self, sync=False)


def abridged(command: str | None) -> str | None:
    """A command as listings show it."""
    if command and len(command) > _LONGEST_COMMAND:
        return command[:_LONGEST_COMMAND] + "…"
    return command
