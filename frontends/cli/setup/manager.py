"""What strixd needs of a service manager."""

from __future__ import annotations

import abc
import subprocess
from pathlib import Path

from strixcore.errors import Unavailable

MARK = "Written by `strixd service install`"
_ANSWER_SECONDS = 60


class Manager(abc.ABC):
    name: str
    file: Path
    """The unit or the property list."""

    @abc.abstractmethod
    def is_up(self) -> bool:
        """Whether it runs for this user. In a container it is often only installed."""

    @abc.abstractmethod
    def describe(self, program: Path, environment: dict[str, str]) -> bytes:
        """The file's content, which holds `MARK`."""

    @abc.abstractmethod
    def home_setting(self, home: str) -> bytes:
        """The part of the file that names Strix's home."""

    @abc.abstractmethod
    def enable(self) -> None:
        """Have the file take effect, without starting anything."""

    @abc.abstractmethod
    def remove(self) -> None:
        """Stop the service, and delete its file."""

    @abc.abstractmethod
    def start(self, *, again: bool) -> None: ...

    @abc.abstractmethod
    def pid(self) -> int | None: ...

    @abc.abstractmethod
    def logout_warning(self) -> str | None:
        """Why the node would stop when its user logs out, and what to do."""

    def stay_after_logout(self) -> None:  # noqa: B027
        """Do what can be done about that."""


def ask(*command: str, env: dict[str, str] | None = None) -> str | None:
    """A manager's answer, or None if it gives none."""
    try:
        return order(*command, env=env)
    except Unavailable:
        return None


def order(*command: str, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=_ANSWER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        cause = done.stderr.strip() or f"status {done.returncode}"
    raise Unavailable("service_failed", f"`{' '.join(command)}` failed: {cause}")
