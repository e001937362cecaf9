"""`strix audit`: who changed what, where and when, and who was refused."""

from __future__ import annotations

import json
import sys
from datetime import datetime

from strixcore.client.connection import ConnectionLost
from strixcore.errors import HubUnavailable

from . import display
from .invocation import Invocation
from .parser import Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COLOURS = {"refused": display.RED, "failed": display.YELLOW, "partial": display.YELLOW}
_FOLLOW_WAIT_MS = 3_600_000


def define(parser: Parser) -> None:
    parser.add_argument("words", nargs="*", metavar="WORD", help="only entries with all of these")
    parser.add_argument("-n", "--limit", type=int, help="how many of the newest (default: 50)")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="go on as entries come (--json: one a line)"
    )
    parser.examples("strix audit -n 200", "strix audit kill build", "strix audit --follow --json")
    parser.runs(show_audit)


def show_audit(cli: Invocation) -> None:
    matching = " ".join(cli.args.words) or None
    page = cli.call("audit_read", limit=cli.args.limit, matching=matching)
    if not cli.args.follow:
        cli.show(page, "\n".join(map(_line, page["entries"])))
        if not page["entries"] and not cli.json:
            cli.say("Nothing matches." if matching else "Nothing has been changed or refused yet.")
        return
    while True:
        for entry in page["entries"]:
            cli.show(entry, _line(entry))
        sys.stdout.flush()
        try:
            page = cli.call(
                "audit_read",
                after=page["last"],
                limit=1000,
                waitMs=_FOLLOW_WAIT_MS,
                matching=matching,
            )
        except ConnectionLost:
            raise HubUnavailable("hub_stopped", "the hub stopped; run this again") from None


def _line(entry: dict[str, Any]) -> str:
    when = datetime.fromisoformat(entry["time"]).astimezone().strftime("%Y-%m-%d %H:%M:%S")
    places = [
        ("node", entry["nodeId"], entry.get("node")),
        ("session", entry["uuid"], entry.get("name")),
    ]
    details = [
        *(f"{key}={id_[:8]}" + f"({name})" * bool(name) for key, id_, name in places if id_),
        *(f"{key}={_value(value)}" for key, value in entry["arguments"].items()),
    ]
    if entry["error"]:
        details.append(f"({entry['error']})")
    if entry["skipped"]:
        details.append(f"(and {entry['skipped']} unrecorded refusals before it)")
    who = display.printable(f"{entry['caller']:<14}")
    outcome = display.paint(f"{entry['outcome']:<7}", _COLOURS.get(entry["outcome"]))
    what = display.printable(" ".join([entry["operation"], *details]))
    return f"{display.paint(when, display.DIM)}  {who}  {outcome}  {what}"


def _value(value: object) -> str:
    if isinstance(value, dict) and list(value) == ["length"]:
        return f"<length {value['length']}>"
    return json.dumps(value, ensure_ascii=False)
