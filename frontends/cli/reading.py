"""`strix sessions screen`, `search` and `export`."""

from __future__ import annotations

import io
import sys
from collections import Counter
from typing import Any

from strixcore import codec
from strixcore.client.exporting import receive_export
from strixcore.limits import SEARCH_MATCHES

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser
from .sessions import add_session, every_session


def define_screen(parser: Parser) -> None:
    add_session(parser)
    parser.add_argument(
        "--scrollback", type=int, metavar="LINES", help="print this many earlier lines first"
    )
    parser.examples("strix sessions screen editor", "strix sessions screen dev --scrollback 200")
    parser.runs(screen)


def screen(cli: Invocation) -> None:
    args = cli.args
    shown = cli.call(
        "sessions_screen", uuid=args.uuid, nodeId=args.node, scrollback=args.scrollback
    )
    cli.show(shown, "\n".join(map(_inert, shown["history"] + shown["lines"])).rstrip("\n"))
    if shown["stale"] and not cli.json:
        cli.say("strix: some output was lost, so parts of this screen may be missing")


def define_search(parser: Parser) -> None:
    parser.add_argument("pattern", metavar="PATTERN", help="a regular expression")
    parser.add_argument("uuid", nargs="?", metavar="SESSION", help="default: all of the machine's")
    parser.add_argument("--node", help="search on this node")
    parser.add_argument("-i", "--ignore-case", action="store_true", help="match either case")
    parser.add_argument(
        "-C", "--context", type=int, metavar="LINES", help="print this many lines around each"
    )
    parser.add_argument(
        "-m", "--max-matches", type=int, default=SEARCH_MATCHES, metavar="N", help="stop after N"
    )
    parser.examples("strix sessions search -i 'error|warning'", "strix sessions search -C3 FAIL ci")
    parser.runs(search)


def search(cli: Invocation) -> int:
    args = cli.args
    found = cli.call(
        "sessions_search",
        pattern="(?i)" * args.ignore_case + args.pattern,
        uuid=args.uuid,
        nodeId=args.node,
        context=args.context,
        maxMatches=args.max_matches,
    )
    names = {}
    if found["matches"] and not (args.uuid or cli.json):
        names = _labels(every_session(cli, args.node, all=True))
    blocks = [
        _block(match, "" if args.uuid else names.get(match["uuid"], match["uuid"][:8]))
        for match in found["matches"]
    ]
    cli.show(found, ("\n--\n" if args.context else "\n").join(blocks))
    if cli.json:
        return OK
    if found["truncated"]:
        cli.say(f"strix: these are the first {len(blocks)} matches; there are more")
    return OK if blocks else ERROR


def _labels(views: list[Any]) -> dict[str, str]:
    """The names that stand for one session alone."""
    uses = Counter(view["name"] for view in views)
    return {v["uuid"]: v["name"] for v in views if v["name"] and uses[v["name"]] == 1}


def _block(match: Any, session: str) -> str:
    def line(text: str, mark: str) -> str:
        label = display.paint(display.printable(session) + mark, display.DIM)
        return f"{label} " * bool(session) + _inert(text)

    before, after = ([line(text, "-") for text in match[side]] for side in ("before", "after"))
    return "\n".join([*before, line(match["line"], ":"), *after])


def _inert(line: str) -> str:
    """A node's text cannot steer this terminal."""
    return line.translate(_CONTROLS)


_CONTROLS = dict.fromkeys([*range(9), *range(10, 32), *range(127, 160)], "\ufffd")


def define_export(parser: Parser) -> None:
    add_session(parser)
    parser.add_argument(
        "--format",
        choices=("cast", "text", "raw"),
        default="cast",
        help="an asciicast v2 recording (the default), plain text, or the exact bytes",
    )
    parser.examples(
        "strix sessions export build > build.cast && asciinema play build.cast",
        "strix sessions export build --format text > build.log",
    )
    parser.runs(export)


def export(cli: Invocation) -> None:
    args = cli.args
    asked = {"uuid": args.uuid, "nodeId": args.node, "format": args.format}
    kept = io.BytesIO()
    file = kept if cli.json or cli.quiet else sys.stdout.buffer
    lost = receive_export(cli.hub, asked, file.write)
    if cli.json:
        data = kept.getvalue()
        body = (
            {"dataBase64": codec.encode(data)} if args.format == "raw" else {"text": data.decode()}
        )
        cli.show({"format": args.format, **body, "droppedBefore": lost})
    elif lost:
        cli.say(f"strix: {display.size(lost)} of earlier output is no longer kept")
