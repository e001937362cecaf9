"""`strix notify`: be told when a session wants you, with no page or terminal open."""

from __future__ import annotations

import getpass
import sys
from typing import Any, get_args

from strixcore.client.notifications import surroundings
from strixcore.errors import NotFound
from strixcore.limits import NOTIFY_TARGET_CHARS
from strixcore.results.events import EventKind
from strixcore.results.notifications import DEFAULT_KINDS

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError

_NONE = "there are no targets; add one with `strix notify add`"


def define(parser: Parser) -> None:
    add = parser.command("add", "Notify a service, a command or the desktop", add_target)
    add.add_argument(
        "url", nargs="?", metavar="URL", help="an Apprise URL; - reads it from stdin, unseen"
    )
    add.add_argument("--command", metavar="CMD", help="run this, with the event as JSON on stdin")
    add.add_argument("--desktop", action="store_true", help="show it on this machine's desktop")
    add.add_argument(
        "--on",
        action="append",
        choices=get_args(EventKind),
        metavar="KIND",
        help=f"this kind of event (repeatable; default: {', '.join(DEFAULT_KINDS)})",
    )
    add.add_argument("--with-text", action="store_true", help="send the session's message too")
    add.add_argument("--name", help="what to call it in the list")
    add.examples(
        "strix notify add --desktop --with-text",
        "strix notify add ntfys://ntfy.example.com/my-topic --on blocked --on question",
        "strix notify add - < url.txt",
        "strix notify add --command 'cat >> ~/strix-events.jsonl'",
    )

    parser.command("list", "List the targets, and how the last try at each went", list_targets)
    remove = parser.command("remove", "Send a target nothing more", remove_target)
    remove.add_argument("name", help="as `strix notify list` shows it")
    test = parser.command("test", "Send a test to every target", try_targets)
    test.add_argument("name", nargs="?", help="only this one")


def add_target(cli: Invocation) -> None:
    args = cli.args
    if (args.url is not None) + (args.command is not None) + args.desktop != 1:
        raise UsageError("give one of a URL, --command and --desktop; see `strix notify add -h`")
    url = _read_url() if args.url == "-" else args.url
    target = cli.call(
        "notify_add",
        url=url,
        command=args.command,
        desktop=args.desktop,
        name=args.name,
        kinds=args.on,
        withMessage=args.with_text,
        **surroundings(url, args.command),
    )
    cli.show(target, target["name"])
    if not cli.json:
        kinds = ", ".join(target["kinds"])
        cli.say(f"It is told of {kinds}. Try it with `strix notify test {target['name']}`.")


def list_targets(cli: Invocation) -> None:
    result = cli.call("notify_list")
    if not result["targets"] and not cli.json:
        cli.say(f"{_NONE.capitalize()}.")
        return
    rows = [
        (
            target["name"],
            target["detail"] or target["type"],
            ",".join(target["kinds"]),
            "yes" if target["withText"] else "no",
            _state(target),
        )
        for target in result["targets"]
    ]
    cli.show(result, display.table(("NAME", "TARGET", "ON", "TEXT", "STATE"), rows))


def remove_target(cli: Invocation) -> None:
    cli.show(cli.call("notify_remove", name=cli.args.name), "Removed.")


def try_targets(cli: Invocation) -> int:
    result = cli.call("notify_test", name=cli.args.name)
    if not (targets := result["targets"]):
        raise NotFound("no_targets", _NONE)
    rows = [(each["name"], _state(each) if each["lastError"] else "sent") for each in targets]
    cli.show(result, display.table(("NAME", "RESULT"), rows, {"sent": display.GREEN}))
    return ERROR if any(each["lastError"] for each in targets) else OK


def _state(target: dict[str, Any]) -> str:
    if target["lastError"]:
        return f"failed: {target['lastError']}"
    return f"sent {display.ago(target['lastSentAt'])}" if target["lastSentAt"] else "nothing yet"


def _read_url() -> str:
    if sys.stdin.isatty():
        try:
            return getpass.getpass("URL (not shown): ")
        except EOFError:
            raise KeyboardInterrupt from None
    return sys.stdin.buffer.read(4 * NOTIFY_TARGET_CHARS).decode("utf-8-sig", "replace").strip()
