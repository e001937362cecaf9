"""`strix sessions read`, `screen`, `search` and `export`."""

from __future__ import annotations

import io
import itertools
import json
import sys
from collections import Counter
from typing import Any

from strixcore import codec
from strixcore.client.connection import answered_within
from strixcore.client.exporting import TextReader, receive_export
from strixcore.client.following import follow_output, wait_through_restarts
from strixcore.errors import Unavailable
from strixcore.limits import READ_BYTES, SEARCH_MATCHES

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError
from .sessions import add_session, every_session

# A line that is still being redrawn is printed once it has been quiet this long.
_FOLLOW_MS = 200


def define_read(parser: Parser) -> None:
    add_session(parser)
    parser.add_argument("--raw", action="store_true", help="the exact bytes, escapes included")
    parser.add_argument("-f", "--follow", action="store_true", help="go on until it ends")
    parser.add_argument(
        "--cursor", type=int, default=0, help="start at this byte; negative counts from the end"
    )
    parser.examples("strix sessions read build | grep error", "strix sessions read dev --follow")
    parser.runs(read)


def read(cli: Invocation) -> None:
    args = cli.args
    if cli.json and args.follow:
        raise UsageError("--json prints one object, so it cannot --follow")
    view = cli.call("sessions_get", uuid=args.uuid, nodeId=args.node)
    if args.raw:
        return _read_raw(cli, view["uuid"], None if args.follow else view["endCursor"])
    reader = TextReader(cli.call_again, cli.connect, view["uuid"], args.cursor)
    if cli.json:
        return _read_json(reader)
    last = ""
    while True:
        try:
            for text in filter(None, reader.read()):
                last = text
                if not cli.quiet:
                    print(text, end="", flush=True)
        except Unavailable as error:
            if not (args.follow and error.code == "node_offline"):
                raise
        else:
            if reader.dropped_before:
                _say_dropped(cli, reader.dropped_before)
        if reader.ended or not args.follow:
            unfinished = last[-1:] not in ("", "\n") and sys.stdout.isatty()
            return print() if unfinished and not cli.quiet else None
        _until_more(cli, view["uuid"], reader.cursor)


def _read_json(reader: TextReader) -> None:
    """A wait's result. The text is printed as it comes, so it stands first."""
    pieces = reader.read()
    first = next(pieces, "")
    print('{"text": "', end="")
    for text in itertools.chain([first], pieces):
        print(json.dumps(text)[1:-1], end="")
    cursor = reader.cursor
    waited = reader.waited or reader.wait(0)
    rest = {key: value for key, value in waited.items() if key != "text"}
    if not reader.waited:
        rest.update(omitted=None, nextCursor=cursor, cursors={rest["uuid"]: cursor})
    print('", ' + json.dumps({**rest, "droppedBefore": reader.dropped_before})[1:])


def _until_more(cli: Invocation, uuid: str, cursor: int) -> None:
    next(follow_output(cli.call_again, uuid, cursor, most=1), None)
    settle = {"uuid": uuid, "cursor": cursor, "pattern": r"\n", "timeoutMs": _FOLLOW_MS}
    with answered_within(None):
        wait_through_restarts(cli.call_again, {**settle, "maxChars": 0})


def _say_dropped(cli: Invocation, count: int) -> None:
    cli.say(f"strix: {count} bytes of output are no longer kept")


def _read_raw(cli: Invocation, uuid: str, until: int | None) -> None:
    if cli.json:
        page = {"uuid": uuid, "cursor": cli.args.cursor, "maxBytes": READ_BYTES}
        return cli.show(cli.call("sessions_read_output", **page))
    for chunk in follow_output(cli.call_again, uuid, cli.args.cursor, until=until):
        if chunk.dropped_before:
            _say_dropped(cli, chunk.dropped_before)
        if not cli.quiet:
            sys.stdout.buffer.write(chunk.data)
            sys.stdout.buffer.flush()
    return None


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
    if lost := found.get("droppedBefore"):
        cli.say(f"strix: {display.size(lost)} of output is no longer kept, and was not searched")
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
