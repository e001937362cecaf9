"""Operations on the targets that notifications go to. They are the owner's."""

from __future__ import annotations

import re
from typing import Protocol

from strixcore.errors import BadRequest
from strixcore.limits import NOTIFY_TARGET_CHARS
from strixcore.results.events import EventKind
from strixcore.results.nodes import Removed
from strixcore.results.notifications import NotifyTarget, NotifyTargets

from ..dispatch import Access, Call, OnHub, arg, operation

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")


class Notifications(Protocol):
    def views(self) -> list[NotifyTarget]: ...

    async def add(self, asked: AddTarget) -> NotifyTarget: ...

    def remove(self, name: str) -> None: ...

    async def test(self, name: str | None) -> list[NotifyTarget]: ...


def _check_name(name: str | None) -> None:
    """While the call is parsed, so that a URL in a name's place never reaches the audit log."""
    if name is not None and not _NAME.fullmatch(name):
        raise BadRequest(
            "bad_name",
            "a target's name is 1 to 64 letters, digits and . _ -; `strix notify list` shows them",
        )


@operation("notify_list", access=Access.OWNER, tool=False, changes=False, hub_only=True)
class ListTargets(OnHub[NotifyTargets]):
    """The targets, and how the last try at each went."""

    async def run(self, call: Call) -> NotifyTargets:
        return NotifyTargets(call.service(Notifications).views())


@operation("notify_add", access=Access.OWNER, tool=False, hub_only=True)
class AddTarget(OnHub[NotifyTarget]):
    """Send notifications to a URL, a command or the desktop, from now on."""

    url: str | None = arg("An Apprise URL.", default=None, private=True)
    command: str | None = arg("For sh. It gets JSON on stdin.", default=None, private=True)
    desktop: bool = arg("The desktop of the hub's machine.", default=False)
    name: str | None = arg("Default: the URL's scheme, `command` or `desktop`.", default=None)
    kinds: list[EventKind] | None = arg("The events that it is told of.", default=None)
    with_message: bool = arg("Tell it what the session says too.", default=False)
    cwd: str | None = arg("Where the command runs. Default: the user's home.", default=None)
    path: str | None = arg("Folders to search before the login's PATH.", default=None, private=True)

    def __post_init__(self) -> None:
        _check_name(self.name)

    async def run(self, call: Call) -> NotifyTarget:
        given = [text for text in (self.url, self.command) if text is not None]
        if len(given) + self.desktop != 1:
            raise BadRequest("bad_argument", "give one of a URL, a command and the desktop")
        if self.kinds == []:
            raise BadRequest("bad_argument", "name at least one kind, or leave kinds out")
        if any(not text.strip() or len(text) > NOTIFY_TARGET_CHARS for text in given):
            raise BadRequest(
                "bad_argument", f"a URL or a command has 1 to {NOTIFY_TARGET_CHARS} characters"
            )
        if any("\0" in text for text in (*given, self.cwd or "", self.path or "")):
            raise BadRequest("bad_argument", "a target cannot have a NUL character")
        return await call.service(Notifications).add(self)


@operation("notify_remove", access=Access.OWNER, tool=False, hub_only=True)
class RemoveTarget(OnHub[Removed]):
    """Send a target nothing more."""

    name: str = arg("As notify_list gives it.")

    def __post_init__(self) -> None:
        _check_name(self.name)

    async def run(self, call: Call) -> Removed:
        call.service(Notifications).remove(self.name)
        return Removed()


@operation("notify_test", access=Access.OWNER, tool=False, hub_only=True)
class TryTargets(OnHub[NotifyTargets]):
    """Send each target a test, once. Those that failed have a lastError."""

    name: str | None = arg("Only this target.", default=None)

    def __post_init__(self) -> None:
        _check_name(self.name)

    async def run(self, call: Call) -> NotifyTargets:
        return NotifyTargets(await call.service(Notifications).test(self.name))
