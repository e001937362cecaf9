"""A daemon as a LaunchAgent."""

from __future__ import annotations

import os
import plistlib
import re
import time
from pathlib import Path

from .manager import Manager, Role, ask, order

_UNLOAD_SECONDS = 25


class Launchd(Manager):
    name = "launchd"

    def __init__(self, role: Role) -> None:
        self._role, self._label = role, f"strix.{role.label}"
        self.file = Path.home() / "Library/LaunchAgents" / f"{self._label}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{self._label}"

    def is_up(self) -> bool:
        """Agents need a desktop login, which an ssh user may not have."""
        return ask("launchctl", "print", self._domain) is not None

    def describe(self, program: Path, environment: dict[str, str]) -> bytes:
        agent = {
            "Label": self._label,
            "ServiceDescription": self._role.mark,
            "ProgramArguments": [str(program), *self._role.arguments.split()],
            "EnvironmentVariables": environment,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "AbandonProcessGroup": True,
            # Anything else is throttled, and so would be every build in a session.
            "ProcessType": "Interactive",
        }
        return plistlib.dumps(agent)

    def home_setting(self, home: str) -> bytes:
        return plistlib.dumps(home).splitlines()[-2]

    def enable(self) -> None:
        ask("launchctl", "enable", self._service)

    def remove(self) -> None:
        ask("launchctl", "bootout", self._service)
        self.file.unlink()

    def start(self, *, again: bool) -> None:
        # launchd reads the file only when it is loaded, and it may name another program by now.
        if again or not self.pid():
            ask("launchctl", "bootout", self._service)
            deadline = time.monotonic() + _UNLOAD_SECONDS
            while self._is_loaded() and time.monotonic() < deadline:
                time.sleep(0.1)
        if not self._is_loaded():
            order("launchctl", "bootstrap", self._domain, str(self.file))
        # It may put off RunAtLoad for a long time. This does nothing to a job that runs.
        order("launchctl", "kickstart", self._service)

    def pid(self) -> int | None:
        shown = ask("launchctl", "print", self._service) or ""
        found = re.search(r"^\s*pid = (\d+)", shown, re.MULTILINE)
        return int(found[1]) if found else None

    def logout_warning(self) -> str | None:
        noun = self._role.noun
        return f"macOS stops the {noun} when you log out of the desktop; lock the screen instead"

    def _is_loaded(self) -> bool:
        return ask("launchctl", "print", self._service) is not None
