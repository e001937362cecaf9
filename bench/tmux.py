"""A throw-away home, and the peer for terminal rows: a tmux server with no configuration."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.support.conditions import need
from tests.support.sandbox import Sandbox

_OUR_SIZE = ("-x", "120", "-y", "40")


class Tmux:
    def __init__(self, box: Sandbox) -> None:
        self.socket = str(box.home / "tmux.sock")
        self.command = [need("tmux"), "-f", "/dev/null", "-S", self.socket]
        self._env = box.env
        self.spawn("first", "sleep 100000")

    def __call__(self, *arguments: str) -> str:
        return subprocess.check_output([*self.command, *arguments], env=self._env, text=True)

    def spawn(self, name: str, command: str) -> None:
        self("new-session", "-d", *_OUR_SIZE, "-s", name, command)


@contextlib.contextmanager
def new_home() -> Iterator[Sandbox]:
    """Whatever is started in it, tmux included, ends with it."""
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as box:
        yield box


def hub_and_keeper(box: Sandbox) -> list[int]:
    """Their pids."""
    with box.library() as hub:
        hub.run("true", check=True)
        return [hub.status().pid, box.pid("hub/keeper.lock")]
