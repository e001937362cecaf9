"""The library's methods for the targets that notifications go to."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..results.events import EventKind
from ..results.nodes import Removed
from ..results.notifications import NotifyTarget, NotifyTargets
from .calls import Calls


class NotifyCalls(Calls):
    def notify_targets(self) -> list[NotifyTarget]:
        """The targets, and how the last try at each went."""
        return self.typed(NotifyTargets, "notify_list").targets

    def add_notify_target(
        self,
        url: str | None = None,
        *,
        command: str | None = None,
        desktop: bool = False,
        name: str | None = None,
        on: Sequence[EventKind] | None = None,
        with_text: bool = False,
    ) -> NotifyTarget:
        """Notify an Apprise URL, a command or the desktop. A command runs in this folder."""
        asked = {"url": url, "command": command, "desktop": desktop, "name": name, "kinds": on}
        return self.typed(
            NotifyTarget, "notify_add", **asked, withMessage=with_text, **surroundings(url, command)
        )

    def remove_notify_target(self, name: str) -> Removed:
        return self.typed(Removed, "notify_remove", name=name)

    def test_notify_targets(self, name: str | None = None) -> list[NotifyTarget]:
        """Send a test to every target, or to one. Those that failed have a `last_error`."""
        return self.typed(NotifyTargets, "notify_test", name=name).targets


def surroundings(url: str | None, command: str | None) -> dict[str, str | None]:
    """What a program needs to be found later as its caller would find it now."""
    return {
        "cwd": os.getcwd() if command else None,
        "path": None if url else os.environ.get("PATH"),
    }
