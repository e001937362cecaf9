"""Installations of strixd, side by side: a virtual environment each, and a link to the current."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from strixcore.errors import Unavailable
from strixcore.formats import stored
from strixcore.system import is_old_macos

from .pip import Environment, run
from .programs import current_release
from .wheels import Build, build_in

_ABOUT = "release.json"


@dataclass(frozen=True)
class _About:
    build: Build
    source: str | None


@dataclass(frozen=True)
class Release:
    folder: Path
    build: Build
    source: str | None
    """Where `strixd update` looks. None if a hub sent it."""

    @classmethod
    def at(cls, folder: Path) -> Release | None:
        """Its description is written last, so a half-made release has none."""
        about = stored.load(folder / _ABOUT, _About)
        return cls(folder.resolve(), about.build, about.source) if about else None

    def with_source(self, source: str | None) -> Release:
        stored.save(self.folder / _ABOUT, _About(self.build, source))
        return Release(self.folder, self.build, source)


def current() -> Release | None:
    return Release.at(current_release())


@contextlib.contextmanager
def locked() -> Iterator[None]:
    _store().mkdir(parents=True, exist_ok=True)
    lock = os.open(_store(), os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Unavailable("updating", "another update is under way; let it finish") from None
        yield
    finally:
        os.close(lock)


def find(build: Build) -> Release | None:
    found = [current(), *map(Release.at, _store().glob(f"{build.version}-*"))]
    usable = (each for each in found if each and (each.folder / "bin/python").exists())
    return next((release for release in usable if release.build == build), None)


def install(wheel: Path) -> Release:
    """Install beside the others, and see it work. The wheels next to `wheel` are tried first."""
    if is_old_macos():
        raise Unavailable("old_macos", "Strix needs macOS 13 or later; upgrade this Mac")
    build = build_in(wheel)
    folder = Path(tempfile.mkdtemp(prefix=f"{build.version}-", dir=_store()))
    try:
        environment = Environment(folder, wheel.parent)
        # Python compiles what it imports, which is a small part of all this.
        # pip would rather build a package's newest source than take an older wheel.
        pip_install = ("install", "--no-compile", "--only-binary=:all:", wheel)
        try:
            nearby = ("--no-index", "--find-links", wheel.parent.absolute().as_uri())
            environment.pip("install Strix", *pip_install, *nearby)
        except Unavailable:
            environment.pip("fetch the packages that Strix needs here", *pip_install)
        trial = (environment.python, "-I", "-m", f"{__package__}.trial")
        run(f"start strixd {build.version}", *trial)
        return Release(folder.resolve(), build, None).with_source(None)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def prune(*kept: Path | None) -> None:
    """A keeper goes on running its own release for as long as it has a session."""
    running = _command_lines()
    for folder in _store().iterdir():
        if folder.resolve() not in kept and os.fsencode(f"/{folder.name}/bin/") not in running:
            shutil.rmtree(folder, ignore_errors=True)


def _store() -> Path:
    return current_release().with_name("releases")


def _command_lines() -> bytes:
    if not os.path.exists("/proc/self"):
        return subprocess.run(["ps", "-Aww", "-o", "args="], capture_output=True).stdout
    lines = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            lines.append(path.read_bytes())
    return b"\n".join(lines)
