"""A throw-away home with Strix's real programs in it."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import strixcore
from strixcore.client.connection import connect_if_running
from tests.support.conditions import eventually, is_running

BIN = Path(sys.executable).parent


class Sandbox:
    def __init__(self, home):
        self.home = Path(home)
        self.home.mkdir(parents=True, exist_ok=True)
        self.strix_home = self.home / ".strix"
        self._tag = uuid.uuid4().hex
        self.env = {
            "HOME": str(self.home),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "STRIX_MCP_PORT": "0",
            "STRIX_DEBUG": "1",
            "STRIX_TEST_SANDBOX": self._tag,
        }
        self.use(BIN)

    def use(self, folder):
        """From now on, run the programs of the installation whose `bin` this is."""
        self.bin = folder
        self.env["PATH"] = f"{folder}:{os.environ['PATH']}"
        if sys.platform == "darwin":
            # launchd takes no notice of HOME, so a test would replace the user's own service.
            (stub := self.home.parent / "no-launchd/launchctl").parent.mkdir(exist_ok=True)
            if not stub.exists():
                stub.symlink_to("/usr/bin/false")
            self.env["PATH"] = f"{stub.parent}:{self.env['PATH']}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        """End every process that was started from here, and fail if a daemon logged a fault."""
        eventually(lambda: not self._kill_all())
        for log in self.strix_home.rglob("*.log"):
            if log.is_file() and "Traceback" in (text := log.read_text(errors="replace")):
                raise AssertionError(f"{log} has a traceback:\n{text[-4000:]}")

    def command(self, program, *arguments):
        return [self.bin / program, *map(str, arguments)]

    def popen(self, program, *arguments, **options):
        """Start `strix`, `strixd` or `strix-relay`."""
        options = {"env": self.env, "cwd": self.home, "stdin": subprocess.DEVNULL, **options}
        return subprocess.Popen(self.command(program, *arguments), **options)

    def run(self, program, *arguments, status=0, **options):
        """Run it to its end. `status=None` accepts any."""
        defaults = {"env": self.env, "cwd": self.home, "text": True, "timeout": 120}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        command = self.command(program, *arguments)
        done = subprocess.run(command, capture_output=True, **{**defaults, **options})
        assert status in (None, done.returncode), (done.returncode, done.stdout, done.stderr)
        return done

    def strix(self, *arguments, **options):
        return self.run("strix", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.strix("--json", *arguments, **options).stdout)

    def connect(self):
        """A new connection to the hub, which is started in this home's environment if need be."""
        path = str(self.strix_home / "hub.sock")
        if not (connection := connect_if_running(path)):
            self.strix("call", "hub_status")
            connection = connect_if_running(path)
        return connection

    def library(self):
        """What `strixcore.connect()` gives a script in this home."""
        self.connect().close()
        return strixcore.connect(self.strix_home)

    def call(self, operation, /, **arguments):
        with contextlib.closing(self.connect()) as connection:
            return connection.call(operation, arguments)

    def pid(self, lock):
        """The pid in a lock file, such as `hub.lock` or `hub/keeper.lock`."""
        return int((self.strix_home / lock).read_text())

    def keepers(self, daemon="hub"):
        """The pids of the keepers that run, by name. An upgrade may leave several."""
        sockets = (self.strix_home / daemon).glob("keeper*.sock")
        pids = {each.stem: self.pid(f"{daemon}/{each.stem}.lock") for each in sockets}
        return {name: pid for name, pid in pids.items() if is_running(pid)}

    def kill(self, lock="hub.lock"):
        pid = self.pid(lock)
        os.kill(pid, signal.SIGKILL)
        eventually(lambda: not is_running(pid))

    def processes(self):
        mark = f"STRIX_TEST_SANDBOX={self._tag}".encode()
        ours = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                started_here = mark in (process / "environ").read_bytes().split(b"\0")
                if started_here or bytes(self.strix_home) in (process / "cmdline").read_bytes():
                    ours.append(int(process.name))
        return ours

    def _kill_all(self):
        for pid in (ours := self.processes()):
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        return ours
