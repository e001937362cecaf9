"""What a target is, and what each type of target is given. Text from a session stays text."""

from __future__ import annotations

import html
import sys
from dataclasses import dataclass, field
from pathlib import Path

from strixcore.formats import jsontext
from strixcore.formats.shapes import to_json
from strixcore.results.events import Event
from strixcore.results.notifications import TargetType

TEST = "test"
"""The kind of the event that `strix notify test` makes up."""

_WORDS = {
    "blocked": "is blocked",
    "question": "asks a question",
    "done": "is done",
    "failed": "has failed",
    "notice": "has a notice",
    "started": "has started",
    "prompt": "is at its prompt",
    "exited": "has exited",
    "lost": "is lost",
    "node_offline": "is offline, with live sessions",
    "node_online": "is online",
}
_MOST_LINES = 10
_BURST_LINE_CHARS = 160
_APPLESCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    type: TargetType
    address: str = field(repr=False)
    """The URL or the command."""
    kinds: list[str]
    with_text: bool
    cwd: str | None = None
    path: str | None = None

    @property
    def detail(self) -> str | None:
        """What may be shown of it."""
        return f"{scheme_of(self.address)}://..." if self.type == "url" else self.address or None


@dataclass(frozen=True, repr=False)
class Program:
    """What to run. It exits with 0 once it has sent, and otherwise says why not on stderr."""

    argv: list[str]
    stdin: bytes = b""
    env: dict[str, str] = field(default_factory=dict)


def scheme_of(url: str) -> str:
    return url.partition("://")[0].lower()


def desktop_program() -> str:
    return "osascript" if sys.platform == "darwin" else "notify-send"


def url_check(url: str) -> Program:
    return _apprise({"url": url})


def notification(target: Target, events: list[Event]) -> Program:
    # Services differ in how they treat a title, so it holds only words of ours.
    title = f"Strix: {events[0].kind if len(events) == 1 else f'{len(events)} events'}"
    body = _body(events, target.with_text)
    if target.type == "url":
        return _apprise({"url": target.address, "title": title, "body": body})
    if target.type == "command":
        told = {**to_json(events[0]), "title": title, "body": body, "events": to_json(events)}
        # The command may hold a secret, and anyone can read a command line.
        argv = ["/bin/sh", "-c", 'eval "$STRIX_NOTIFY_COMMAND"']
        return Program(argv, jsontext.dump(told) + b"\n", {"STRIX_NOTIFY_COMMAND": target.address})
    if desktop_program() == "osascript":
        script = [word for line in _APPLESCRIPT for word in ("-e", line)]
        return Program(["osascript", *script, "--", title, body])
    # notify-send reads backslashes in the body as escapes, and the desktop reads markup.
    escaped = html.escape(body, quote=False).replace("\\", "\\\\")
    return Program(["notify-send", "--app-name=Strix", "--", title, escaped])


def _apprise(request: dict[str, str]) -> Program:
    child = Path(__file__).with_name("apprise_child.py")
    # It gets the login's variables, for proxies and certificates, but not its PYTHONPATH.
    return Program([sys.executable, "-E", "-P", str(child)], jsontext.dump(request))


def _body(events: list[Event], with_text: bool) -> str:
    if len(events) == 1:
        return _line(events[0], with_text)
    lines = [_line(event, with_text) for event in events[:_MOST_LINES]]
    lines = [_shortened(line) for line in lines]
    if more := len(events) - len(lines):
        lines.append(f"and {more} more")
    return "\n".join(lines)


def _shortened(line: str) -> str:
    return line if len(line) <= _BURST_LINE_CHARS else f"{line[:_BURST_LINE_CHARS]}..."


def _line(event: Event, with_text: bool) -> str:
    if event.kind == TEST:
        return "This is a test. Notifications from Strix arrive here."
    # A session with no name is not called by its command, which may hold a secret.
    who = f"{event.name or event.uuid[:8]} on {event.node}" if event.uuid else event.node
    line = f"{who} {_WORDS[event.kind]}"
    if with_text and (said := event.message or (event.exit_code and f"exit {event.exit_code}")):
        line += f": {said}"
    return plain(line)


def plain(text: str) -> str:
    """One line, with no control characters."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
