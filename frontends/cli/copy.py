"""`strix cp` and `strix sync`: move files between any two machines."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import sys
import time

from strixcore.client.connection import ConnectionLost, connect_hub
from strixcore.client.places import parse_place
from strixcore.errors import HubUnavailable, StrixError

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_REDRAW_SECONDS = 0.2
_SHOWN_CHANGES = 20


def define(parser: Parser) -> None:
    parser.add_argument("source", metavar="SRC", help="a file or a folder: PATH or NODE:PATH")
    parser.add_argument("target", metavar="DST", help="its final path, never the folder above")
    parser.add_argument("-f", "--force", action="store_true", help="replace files that differ")
    parser.add_argument("-r", action="store_true", help="not needed: folders are copied whole")
    parser.surplus_advice = "give one source, which may be a folder"
    parser.runs(copy)
    parser.examples(
        "strix cp ./app web:app",
        "strix cp --force web:/var/log/app.log ./app.log",
        "strix cp build:out/site web:/srv/site",
    )


def define_sync(parser: Parser) -> None:
    parser.add_argument("source", metavar="SRC", help="a working tree: PATH or NODE:PATH")
    parser.add_argument("target", metavar="DST", help="its copy, never the folder above")
    parser.add_argument(
        "--exclude", action="append", metavar="P", help="also leave this out, as in .gitignore"
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would change")
    parser.add_argument("-f", "--force", action="store_true", help="settle conflicts for SRC")
    parser.runs(sync)
    parser.examples("strix sync . web:app", "strix sync web:app . --exclude '*.log' --dry-run")


def _run_job(cli: Invocation, tool: str, **options: object) -> dict[str, Any]:
    """The hub calls it off if this process goes."""
    job_id, args = os.urandom(6).hex(), cli.args
    places = {"from": parse_place(args.source), "to": parse_place(args.target)}
    try:
        cli.hub.request(tool, {**places, **options, "id": job_id})
        if sys.stderr.isatty() and not cli.quiet and os.environ.get("TERM") != "dumb":
            _show_progress(cli, job_id)
        result: dict[str, Any] = cli.hub.receive()["result"]
    except ConnectionLost:
        raise HubUnavailable(
            "connection_lost", "the hub stopped; the same command goes on where this one stopped"
        ) from None
    return result


def sync(cli: Invocation) -> int:
    args = cli.args
    if args.target.partition(":")[1:] == (":", "") and not args.source.endswith("/"):
        raise UsageError(f"{args.target} is the whole home there; name a folder, such as app")
    result = _run_job(
        cli, "files_sync", exclude=args.exclude, dryRun=args.dry_run, force=args.force
    )
    changed, deleted, conflicts = result["changed"], result["deleted"], result["conflicts"]
    named = {"changed": changed, "deleted": deleted, "left out": result["leftOut"]}
    if len(changed) > _SHOWN_CHANGES and not args.dry_run:
        del named["changed"]
    lines = [
        f"{word:<9}{display.printable(path)}"
        for word, paths in {**named, "conflict": conflicts}.items()
        for path in paths
    ]
    counts = f"{len(changed):,} changed, {len(deleted):,} deleted, {len(conflicts):,} in conflict."
    cli.show(result, "\n".join([*lines, counts if changed or lines else "Nothing has changed."]))
    if result["hint"]:
        cli.say(f"Note: {result['hint']}.")
    return ERROR if conflicts else OK


def copy(cli: Invocation) -> None:
    _refuse_a_parent(cli.args.source, cli.args.target)
    result = _run_job(cli, "files_copy", overwrite=cli.args.force)
    cli.show(result, _summary(result))
    if result["hint"]:
        cli.say(f"Note: {result['hint']}.")
    for path in result["leftOut"]:
        cli.say(f"Left out {display.printable(path)}: it is a device, pipe or socket.")


def _refuse_a_parent(source: str, target: str) -> None:
    """To scp, `web:` and `.` mean "into". Here they would spill a folder's files there."""
    node, colon, path = target.partition(":")
    name = os.path.basename(parse_place(source)["path"])
    bare = path in ("", ".", "./") if colon and "/" not in node else target in (".", "./")
    if bare and name not in ("", ".", "..", "~"):
        final = f"{node}:{name}" if colon else f"./{name}"
        raise UsageError(
            f"the target is the final path, so write {shlex.quote(final)}; "
            "to copy only what is in a folder, end the source with /"
        )


def _show_progress(cli: Invocation, copy_id: str) -> None:
    """Redraw one line until the copy's answer is there to be read."""
    started = time.monotonic()
    with contextlib.closing(connect_hub()) as watcher:
        try:
            while not select.select([cli.hub.socket], [], [], _REDRAW_SECONDS)[0]:
                # The answer will say what failed.
                with contextlib.suppress(StrixError):
                    view = watcher.call("files_progress", {"id": copy_id})
                    _draw(_progress(view, time.monotonic() - started))
        finally:
            _draw("")


def _draw(line: str) -> None:
    width = os.get_terminal_size(2).columns or 80
    print(f"\r{display.printable(line)[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)


def _progress(view: dict[str, Any], seconds: float) -> str:
    amount = display.size(view["bytes"])
    if total := view["totalBytes"]:
        amount = f"{min(view['bytes'] / total, 1):4.0%}  {amount} of {display.size(total)}"
    pace = view["waitingFor"] or f"{display.size(view['sent'] / seconds)}/s"
    return f"{amount}  {_files(view['files'])}  {pace}"


def _summary(view: dict[str, Any]) -> str:
    if view["skipped"] and view["skipped"] == view["files"]:
        return f"Nothing to copy: {_files(view['files'])} already identical."
    same = f"; {view['skipped']:,} already identical" if view["skipped"] else ""
    size = display.size(view["sent"] if view["skipped"] else view["bytes"])
    return f"Copied {_files(view['files'] - view['skipped'])}, {size}{same}."


def _files(count: int) -> str:
    return f"{count:,} file{'s' * (count != 1)}"
