"""The peer for terminal rows: a tmux server of our own, with no configuration."""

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
        self._command = [need("tmux"), "-f", "/dev/null", "-S", str(box.home / "tmux.sock")]
        self._env = box.env
        self.spawn("first", "sleep 100000")

    def __call__(self, *arguments: str) -> str:
        return subprocess.check_output([*self._command, *arguments], env=self._env, text=True)

    def spawn(self, name: str, command: str) -> None:
        self("new-session", "-d", *_OUR_SIZE, "-s", name, command)

    def run_to_its_end(self, command: str) -> None:
        then_tell = f"{command}; tmux wait-for -S done"
        self("new-session", "-d", *_OUR_SIZE, then_tell, ";", "wait-for", "done")


@contextlib.contextmanager
def new_home() -> Iterator[Sandbox]:
    """Whatever is started in it, tmux included, ends with it."""
    with tempfile.TemporaryDirectory() as folder, Sandbox(Path(folder)) as box:
        yield box
