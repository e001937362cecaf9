"""Keeping strixd running: under the user's service manager or, with none, detached."""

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

from strixcore.client.launch import KEEP_ENVIRONMENT
from strixcore.errors import HubUnavailable, Unavailable
from strixcore.formats import stored
from strixcore.home import locate

from ..node_socket import ask_if_running, stop_node
from .launchd import Launchd
from .manager import MARK, Manager
from .systemd import Systemd

_START_SECONDS = 60
_SPAWN_SECONDS = 2
# A service has none of the shell's variables, and these decide how the relay is reached.
_CARRIED = frozenset({"HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"})


@dataclass(frozen=True)
class _Record:
    program: str
    environment: dict[str, str]


class Service:
    """The strixd of this home. `service.json` says which program that is, whoever starts it."""

    def __init__(self) -> None:
        self.home = locate()
        self._path = Path(self.home, "service.json")

    @functools.cached_property
    def manager(self) -> Manager | None:
        if shutil.which("systemctl") and sys.platform == "linux":
            return Systemd()
        return Launchd() if shutil.which("launchctl") else None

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
        return MARK.encode() in content and self.manager.home_setting(self.home) in content

    @property
    def supervisor(self) -> Manager | None:
        """The manager, if it is the one to start strixd."""
        return self.manager if self.manager and self.has_file and self.manager.is_up() else None

    def install(self, program: Path, *, force: bool) -> bool:
        """Returns whether anything changed."""
        if self.manager and self.manager.file.exists() and not self.has_file:
            _make_way(self.manager.file, force)
        carried = {name: value for name, value in os.environ.items() if name.upper() in _CARRIED}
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
            stop_node()
            self._path.unlink()
        return had_file or had_record

    def start(self, program: Path, *, again: bool = False) -> None:
        """Returns once strixd answers. `program` is what to run if none is recorded."""
        manager, program = self.supervisor, self.program or program
        if not program.exists():
            raise Unavailable("program_gone", f"{program} has gone; run `strixd service install`")
        # The manager can end a strixd of its own even if that one is stuck.
        if again and not (manager and manager.pid() == self._last_pid()):
            stop_node()
        if manager:
            manager.start(again=again)
            self._await_answer(manager)
            return
        command = [str(program), "run", "--detach"]
        # Whoever finds the service down starts it, so sessions must not get their variables.
        env = {**os.environ, KEEP_ENVIRONMENT: ""}
        done = subprocess.run(
            command, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if done.returncode:
            cause = done.stderr.strip().rpartition("\n")[2].removeprefix("strixd: ")
            raise HubUnavailable("node_unavailable", cause.removesuffix(" (node_unavailable)"))

    def _write(self, record: _Record, *, with_file: bool) -> None:
        if self.manager and with_file:
            environment = {"STRIX_HOME": self.home, **record.environment}
            content = self.manager.describe(Path(record.program), environment)
            self.manager.file.parent.mkdir(parents=True, exist_ok=True)
            # A proxy's URL may hold a password.
            secret = any("@" in value for value in record.environment.values())
            stored.write_file(self.manager.file, content, mode=0o600 if secret else 0o644)
            self.manager.enable()
        stored.save(self._path, record)

    def _last_pid(self) -> int:
        with contextlib.suppress(OSError, ValueError):
            return int(Path(self.home, "daemon.lock").read_text())
        return 0

    def _await_answer(self, manager: Manager) -> None:
        began = time.monotonic()
        while not ask_if_running("strixd_status"):
            waited = time.monotonic() - began
            if waited > _START_SECONDS or (waited > _SPAWN_SECONDS and not manager.pid()):
                raise HubUnavailable(
                    "node_unavailable",
                    f"strixd did not start under {manager.name}; `strixd run` shows why",
                )
            time.sleep(0.05)


def _make_way(file: Path, force: bool) -> None:
    kept = file.with_name(f"{file.name}.{int(time.time())}.old")
    if not force:
        ours = MARK.encode() in file.read_bytes()
        whose = "runs the node of another STRIX_HOME" if ours else "was not written by this Strix"
        raise Unavailable(
            "service_taken",
            f"{file} {whose}; pass --force to take its place (it is kept, as *.old), "
            "or do without a service: `strixd run --detach`",
        )
    file.rename(kept)
