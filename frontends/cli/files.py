"""`strix files`: read, write and edit one file on any machine."""

from __future__ import annotations

import sys

from strixcore import codec
from strixcore.client.places import parse_place
from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import FILE_READ_CHARS, MESSAGE_BYTES, MIB

from . import display
from .invocation import Invocation
from .parser import Parser

# Base64 takes a third more, and the request has other fields.
_MOST_BYTES = MESSAGE_BYTES * 3 // 4 - MIB


def define(parser: Parser) -> None:
    reading = parser.command("read", "Print a text file, or list a folder", read)
    writing = parser.command("write", "Write stdin to a file, whole or not at all", write)
    editing = parser.command("edit", "Replace exact text in a file", edit)
    for command in (reading, writing, editing):
        command.add_argument("path", metavar="PATH", help="PATH or NODE:PATH")
    reading.add_argument("--offset", type=int, default=1, metavar="N", help="the first line")
    reading.add_argument("--limit", type=int, metavar="N", help="how many lines")
    writing.add_argument("-f", "--force", action="store_true", help="replace a file that exists")
    writing.add_argument("--if-sha256", metavar="HASH", help="replace only this version")
    editing.add_argument("old", metavar="OLD", help="it must occur once")
    editing.add_argument("new", metavar="NEW", help="what takes its place")
    editing.add_argument("--all", action="store_true", help="replace it wherever it occurs")
    parser.examples(
        "strix files read web:app/main.py --offset 40 --limit 20",
        "strix files write web:app/.env < .env.staging",
        "strix files edit web:app/config.toml 'debug = true' 'debug = false'",
    )


def read(cli: Invocation) -> None:
    """To a pipe or a file go the exact bytes."""
    line, column, left, version = max(cli.args.offset, 1), 1, cli.args.limit, None
    place = parse_place(cli.args.path)
    while line:
        span = {"offset": line, "column": column, "limit": left, "maxChars": FILE_READ_CHARS}
        part = cli.call("files_read", **place, **span)
        if cli.json or cli.quiet:
            return cli.show(part)
        if (version := version or part["sha256"]) != part["sha256"]:
            raise Unavailable("file_changed", "it changed while it was read; read it again")
        text = part["text"]
        sys.stdout.write(display.without_escapes(text) if sys.stdout.isatty() else text)
        if left is not None and not (left := left - text.count("\n")):
            break
        line, column = (line, part["nextColumn"]) if part["nextColumn"] else (part["nextLine"], 1)
    return None


def write(cli: Invocation) -> None:
    if len(data := sys.stdin.buffer.read(_MOST_BYTES + 1)) > _MOST_BYTES:
        raise BadRequest("too_large", f"that is over {_MOST_BYTES // MIB} MiB; use `strix cp`")
    options = {"overwrite": cli.args.force, "ifSha256": cli.args.if_sha256}
    place = parse_place(cli.args.path)
    result = cli.call("files_write", **place, dataBase64=codec.encode(data), **options)
    cli.show(result, f"Wrote {display.size(result['bytes'])}.")


def edit(cli: Invocation) -> None:
    args = cli.args
    result = cli.call(
        "files_edit", **parse_place(args.path), old=args.old, new=args.new, all=args.all
    )
    count = result["replaced"]
    cli.show(result, f"Replaced it in {count:,} place{'s' * (count != 1)}.")
