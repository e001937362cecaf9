"""`strix events`: what has happened to sessions and nodes."""

from __future__ import annotations

import sys
from datetime import datetime
from typing import Any, get_args

from strixcore.client.following import wait_through_restarts
from strixcore.limits import EVENTS_A_READ, UNLIMITED
from strixcore.results.events import EventKind

from . import display
from .invocation import Invocation
from .parser import Parser

_COLOURS = {
    **dict.fromkeys(("question", "blocked", "notice"), display.YELLOW),
    **dict.fromkeys(("failed", "lost", "node_offline"), display.RED),
    "done": display.GREEN,
}


def define(parser: Parser) -> None:
    parser.add_argument("uuids", nargs="*", metavar="SESSION", help="only these sessions'")
    parser.add_argument("-f", "--follow", action="store_true", help="those from now on, for ever")
    parser.add_argument("--node", help="only this machine's")
    parser.add_argument(
        "--kind", action="append", choices=get_args(EventKind), metavar="KIND", help="only these"
    )
    parser.add_argument("--after", type=int, metavar="N", help="go on from events_read's `next`")
    parser.examples("strix events build", "strix events --follow --json --kind blocked")
    parser.runs(show_events)


def show_events(cli: Invocation) -> None:
    args = cli.args
    asked = {"nodeId": args.node, "uuids": args.uuids or None, "kinds": args.kind}
    after, count = args.after or 0, 0
    if args.follow and args.after is None:
        after = cli.call("events_read", **asked, timeoutMs=0)["next"]
    asked.update(limit=EVENTS_A_READ, timeoutMs=UNLIMITED if args.follow else 0)
    while True:
        page = wait_through_restarts(cli.call_again, {**asked, "after": after}, "events_read")
        if page["missed"] and (after or count):
            cli.say("strix: some events were dropped before they were read")
        for event in page["events"]:
            cli.show(event, _line(event))
        sys.stdout.flush()
        after, count = page["next"], count + len(page["events"])
        if not (args.follow or page["events"] or page["missed"]):
            break
    if not (count or cli.json):
        cli.say("Nothing has happened yet. `strix events --follow` waits for it.")


def _line(event: dict[str, Any]) -> str:
    when = datetime.fromisoformat(event["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    kind = display.paint(display.printable(f"{event['kind']:<12}"), _COLOURS.get(event["kind"]))
    session = event["name"] or (event["uuid"] or "")[:8]
    status = None if event["exitCode"] is None else f"exit {event['exitCode']}"
    words = filter(None, [f"{event['node']:<10}", session and f"{session:<12}", status])
    what = display.printable("  ".join([*words, event["message"] or ""]).rstrip())
    return f"{display.paint(when, display.DIM)}  {kind}  {what}"
