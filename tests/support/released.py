"""Strix 0.1.0, installed from this repository's history, to run beside the present code."""

import contextlib
import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.conditions import need
from tests.support.sandbox import BIN

COMMIT = "4b8504bd8c2f952413268d093156c7d21223dd51"
VERSION = "0.1.0"
_REPOSITORY = Path(__file__).parents[2]


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _pip(*arguments):
    _run(sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments)


def file_as_released(path):
    return _run("git", "-C", _REPOSITORY, "show", f"{COMMIT}:{path}")


class Released:
    """A virtual environment that holds the release. `box.use(released.bin)` selects it."""

    def __init__(self, folder):
        self.folder, self.bin = folder, folder / "bin"

    @classmethod
    def cached(cls, config):
        """The first test to ask builds it, in pytest's cache. Other workers wait for that."""
        asked = [need("git"), "-C", _REPOSITORY, "cat-file", "-e", f"{COMMIT}^{{commit}}"]
        found = subprocess.run(asked, capture_output=True, text=True)
        if found.returncode:
            pytest.skip(f"needs a clone with commit {COMMIT[:7]}: {found.stderr.strip()}")
        cache = config.cache.mkdir(f"strix-{COMMIT[:7]}-{sys.implementation.cache_tag}")
        released, built = cls(cache / "env"), cache / "built"
        # An environment works only where it was made, and with the Python that made it.
        origin = f"{cache}\n{Path(sys.executable).resolve()}"
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.exists() or built.read_text() != origin:
                released._build()
                built.write_text(origin)
        return released

    def _build(self):
        _run(sys.executable, "-m", "venv", "--clear", "--without-pip", self.folder)
        source = f"git+{_REPOSITORY.as_uri()}@{COMMIT}"
        _pip("wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", self.folder, source)
        self.install(next(self.folder.glob("*.whl")))

    def install(self, *arguments):
        _pip("--python", self.bin / "python", "install", "--no-compile", *arguments)

    def copy(self, folder):
        """An environment of the test's own, which it may upgrade."""
        shutil.copytree(self.folder, folder, symlinks=True)
        for program in folder.glob("bin/strix*"):
            program.write_bytes(program.read_bytes().replace(bytes(self.folder), bytes(folder)))
        return Released(folder)

    def upgrade(self, wheel):
        """In place. The wheels beside this one stand in for the package index."""
        # An editable installation may have given its wheel the version that it was made with.
        self.install("--force-reinstall", "--no-deps", wheel)
        self.install("--no-index", "--find-links", wheel.parent, wheel)

    def add_node(self, fleet, name="old"):
        """An online node of the release, reached through a stand-in for ssh."""
        node = fleet.new_node(name)
        node.use(self.bin)
        fleet.pair_over_ssh(node)
        return node

    @contextlib.contextmanager
    def hub_in(self, box):
        """The release is the hub for this block, and then the present code takes over.

        So the sessions that the block starts stay with a keeper of the release.
        """
        box.use(self.bin)
        assert box.json("hub", "restart")["version"] == VERSION
        yield
        box.use(BIN)
        box.strix("hub", "restart")
