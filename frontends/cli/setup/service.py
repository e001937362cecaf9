"""Keeping a daemon running: under the user's service manager or, with none, detached."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from strixcore.client.connection import connect_hub, connect_if_running, stop_if_running
from strixcore.client.launch import KEEP_ENVIRONMENT
from strixcore.errors import HubUnavailable, StrixError, Unavailable
from strixcore.formats import stored
from strixcore.formats.shapes import JsonObject
from strixcore.home import locate

from .launchd import Launchd
from .manager import HUB, NODE, Manager, Role
from .systemd import Systemd

_START_SECONDS = 60
_SPAWN_SECONDS = 2


@dataclass(frozen=True)
class _Record:
    program: str
    environment: dict[str, str]


class Service:
    """A daemon of this home. Its record says which program that is, whoever starts it."""

    def __init__(self, role: Role = NODE, home: str | None = None) -> None:
        self.role, self.home = role, locate(home)
        self._path = Path(self.home, role.record)
        self._socket = Path(self.home, role.socket)

    @functools.cached_property
    def manager(self) -> Manager | None:
        if shutil.which("systemctl") and sys.platform == "linux":
            return Systemd(self.role)
        return Launchd(self.role) if shutil.which("launchctl") else None

    @property
    def program(self) -> Path | None:
        record = stored.load(self._path, _Record)
        return Path(record.program) if record else None

    @property
    def has_file(self) -> bool:
        """Whether the manager has a file of ours, for this home."""
        if not (self.manager and self.manager.file.exists()):
            return False
        content = self.manager.file.read_bytes()
        ours = self.role.mark.encode() in content
        return ours and self.manager.home_setting(self.home) in content

    @property
    def supervisor(self) -> Manager | None:
        """The manager, if it is the one to start the daemon."""
        return self.manager if self.manager and self.has_file and self.manager.is_up() else None

    def status(self) -> JsonObject | None:
        """What the daemon says of itself, if it runs."""
        if connection := connect_if_running(str(self._socket)):
            with contextlib.closing(connection):
                return connection.call(self.role.status)
        return None

    def started_at(self) -> float:
        return self._socket.lstat().st_mtime

    def install(self, program: Path, *, force: bool) -> bool:
        """Returns whether anything changed."""
        if self.manager and self.manager.file.exists() and not self.has_file:
            self._make_way(self.manager.file, force)
        wanted = self.role.carried
        carried = {name: value for name, value in os.environ.items() if name.upper() in wanted}
        before = stored.load(self._path, _Record)
        record = _Record(str(program), {**(before.environment if before else {}), **carried})
        self._write(record, with_file=True)
        return record != before

    def repoint(self, program: Path) -> None:
        """Have the next start run another program."""
        before = stored.load(self._path, _Record)
        record = _Record(str(program), before.environment if before else {})
        self._write(record, with_file=self.has_file)

    def uninstall(self) -> bool:
        """False if there was nothing to remove."""
        had_file, had_record = self.has_file, self._path.exists()
        if self.manager and had_file:
            self.manager.remove()
        if had_record:
            self._stop()
            self._path.unlink()
        return had_file or had_record

    def start(self, program: Path, *, again: bool = False) -> None:
        """Returns once the daemon answers. `program` is what to run if none is recorded."""
        manager, program = self.supervisor, self.program or program
        if not program.exists():
            remedy = f"run `{self.role.command} install`"
            raise Unavailable("program_gone", f"{program} has gone; {remedy}")
        # The manager can end a daemon of its own even if that one is stuck.
        if again and not (manager and manager.pid() == self._last_pid()):
            self._stop()
        if manager:
            manager.start(again=again)
            self._await_answer(manager)
        elif self.role is HUB:
            connect_hub(self.home).close()
        else:
            _start_node_detached(program)

    def _stop(self) -> None:
        stop_if_running(str(self._socket), *self.role.stop)

    def _write(self, record: _Record, *, with_file: bool) -> None:
        if self.manager and with_file:
            environment = {"STRIX_HOME": self.home, **self.role.settings, **record.environment}
            content = self.manager.describe(Path(record.program), environment)
            self.manager.file.parent.mkdir(parents=True, exist_ok=True)
            # A proxy's URL may hold a password.
            secret = any("@" in value for value in record.environment.values())
            stored.write_file(self.manager.file, content, mode=0o600 if secret else 0o644)
            self.manager.enable()
        stored.save(self._path, record)

    def _last_pid(self) -> int:
        with contextlib.suppress(OSError, ValueError):
            return int(self._socket.with_suffix(".lock").read_text())
        return 0

    def _await_answer(self, manager: Manager) -> None:
        began = time.monotonic()
        while not self.status():
            waited = time.monotonic() - began
            if waited > _START_SECONDS or (waited > _SPAWN_SECONDS and not manager.pid()):
                role = self.role
                raise HubUnavailable(
                    f"{role.noun}_unavailable",
                    f"{role.label} did not start under {manager.name}; "
                    f"`{role.program} {role.arguments}` shows why",
                )
            time.sleep(0.05)

    def _make_way(self, file: Path, force: bool) -> None:
        if not force:
            ours = self.role.mark.encode() in file.read_bytes()
            other_home = f"runs the {self.role.noun} of another STRIX_HOME"
            raise Unavailable(
                "service_taken",
                f"{file} {other_home if ours else 'was not written by this Strix'}; "
                "pass --force to take its place (it is kept, as *.old), or do without a service"
                + (": `strixd run --detach`" if self.role is NODE else ""),
            )
        file.rename(file.with_name(f"{file.name}.{int(time.time())}.old"))


def _start_node_detached(program: Path) -> None:
    command = [str(program), "run", "--detach"]
    # Whoever finds the service down starts it, so sessions must not get their variables.
    env = {**os.environ, KEEP_ENVIRONMENT: ""}
    done = subprocess.run(
        command, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2].removeprefix("strixd: ")
        raise HubUnavailable("node_unavailable", cause.removesuffix(" (node_unavailable)"))


def _start_hub_if_supervised(home: str) -> None:
    """For a client that finds no hub. If this starts none, the client starts one itself."""
    service = Service(HUB, home)
    try:
        if service.supervisor and (program := service.program):
            service.start(program)
    except StrixError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    _start_hub_if_supervised(sys.argv[1])
