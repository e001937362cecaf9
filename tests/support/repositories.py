"""Real git repositories, and a stand-in agent that only keeps a session open in one."""

import os
import subprocess
from pathlib import Path

from tests.support.conditions import need

_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "HOME": os.devnull}


class Checkout:
    """A working tree. Tests play the agent by changing its files themselves."""

    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def new(cls, path, files=None, *options):
        Path(path).mkdir()
        checkout = cls(path)
        checkout.git("init", "-q", "--template=", "-b", "main", *options)
        with open(checkout / ".git/config", "a") as config:
            config.write("[user]\nname = Tester\nemail = tester@example.com\n")
        if files:
            checkout.commit(files)
        return checkout

    def __truediv__(self, name):
        return self.path / name

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def git(self, *arguments, stdin=""):
        command = [need("git"), "-C", self.path, *arguments]
        done = subprocess.run(
            command, env=_ENVIRONMENT, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def commit(self, files):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", f"Change {', '.join(files)}")
        return self.at("HEAD")

    def at(self, name):
        return self.git("rev-parse", name)

    def refs(self):
        return self.git("for-each-ref", "--format=%(refname)").split()

    def script(self, name, body):
        self.write({name: f"#!/bin/sh\n{body}\n"})
        (self / name).chmod(0o755)
        return str(self / name)


class StandIn(Checkout):
    """An agent on `machine`, and the folder that it was given."""

    def __init__(self, machine, **arguments):
        paths = {key: str(arguments[key]) for key in ("cwd", "repo") if key in arguments}
        arguments = {"agent": "claude", "timeoutMs": 0, **arguments, **paths}
        self.turn = machine.here("agents_start", env=stand_in_path(machine.box), **arguments)
        self.uuid, self._hub = self.turn["uuid"], machine.library
        super().__init__(self.turn["worktree"] or arguments.get("cwd") or arguments["repo"])

    def diff(self, **options):
        return self._hub.diff_agent(self.uuid, **options)

    def changes(self, **options):
        return {file.path: file.change for file in self.diff(stat=True, **options).files}

    def fetch(self, repo=None, **options):
        return self._hub.fetch_agent(self.uuid, repo, **options)

    def remove(self, **options):
        return self._hub.remove_agent(self.uuid, **options)

    def session(self):
        return self._hub.call("sessions_get", uuid=self.uuid)


def stand_in_path(box):
    """Variables with which `claude` is a program that says it is idle, and waits."""
    folder = box.home / "stand-in"
    if not folder.exists():
        Checkout(folder).script("claude", r"printf '\033]7501;state=idle:app=claude\a'; exec cat")
    return {"PATH": f"{folder}:{box.env['PATH']}"}


def snapshot(folder):
    """Every file's bytes and time, and every folder's time."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in Path(folder).rglob("*")
    }
