"""strixd as a LaunchAgent."""

from __future__ import annotations

import os
import plistlib
import re
import time
from pathlib import Path

from .manager import MARK, Manager, ask, order

_LABEL = "strix.strixd"
_UNLOAD_SECONDS = 25


class Launchd(Manager):
    name = "launchd"

    def __init__(self) -> None:
        self.file = Path.home() / "Library/LaunchAgents" / f"{_LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{_LABEL}"

    def is_up(self) -> bool:
        """Agents need a desktop login, which an ssh user may not have."""
        return ask("launchctl", "print", self._domain) is not None

    def describe(self, program: Path, environment: dict[str, str]) -> bytes:
        agent = {
            "Label": _LABEL,
            "ServiceDescription": MARK,
            "ProgramArguments": [str(program), "run"],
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
        if again:
            ask("launchctl", "bootout", self._service)
            deadline = time.monotonic() + _UNLOAD_SECONDS
            while self._is_loaded() and time.monotonic() < deadline:
                time.sleep(0.1)
        if self._is_loaded():
            order("launchctl", "kickstart", self._service)
        else:
            order("launchctl", "bootstrap", self._domain, str(self.file))

    def pid(self) -> int | None:
        shown = ask("launchctl", "print", self._service) or ""
        found = re.search(r"^\s*pid = (\d+)", shown, re.MULTILINE)
        return int(found[1]) if found else None

    def logout_warning(self) -> str | None:
        return "macOS stops the node when you log out of the desktop; lock the screen instead"

    def _is_loaded(self) -> bool:
        return ask("launchctl", "print", self._service) is not None
