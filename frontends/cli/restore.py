"""`strix sessions restore`."""

from __future__ import annotations

import os

from strixcore.errors import HubUnavailable, StrixError

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError
from .sessions import add_env, given_env

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def define(parser: Parser) -> None:
    parser.add_argument("uuids", nargs="*", metavar="SESSION", help="uuids, prefixes or names")
    parser.add_argument(
        "--all", action="store_true", help="every shell and agent that was lost, on every machine"
    )
    parser.add_argument("--node", help="look on this node alone")
    parser.add_argument("--cwd", metavar="FOLDER", help="default: where it was")
    add_env(parser)
    parser.examples("strix sessions restore --all", "strix sessions restore dev --env API_KEY")
    parser.runs(restore)


def restore(cli: Invocation) -> int:
    args = cli.args
    if not (args.uuids or args.all):
        raise UsageError(
            "name the sessions, or give --all for the shells and agents that were lost"
        )
    if not args.uuids and (args.cwd or args.env):
        raise UsageError("--cwd and --env are for sessions that you name")
    # All are found first, so that a slip starts nothing, and a session named twice starts once.
    views = {each: cli.call("sessions_get", uuid=each, nodeId=args.node) for each in args.uuids}
    named = {view["uuid"]: {**view, "given": each} for each, view in views.items()}
    if len(named) == 1 and not args.all:
        restored = _restore(cli, *named.values())
        cli.show(restored, _table([restored]))
        _tell(cli, restored, restored["hint"])
        return OK
    result: Any = {"restored": [], "skipped": [], "failed": [], "missedNodes": []}
    for view in named.values():
        try:
            result["restored"].append(_restore(cli, view))
        except HubUnavailable:
            raise
        except StrixError as error:
            about = {key: view[key] for key in ("uuid", "name", "nodeId", "execCmd")}
            result["failed"].append({**about, "reason": error.message})
    if args.all:
        for key, entries in cli.call("sessions_restore_all", nodeId=args.node).items():
            result[key] += entries
    cli.show(result, _table(result["restored"]))
    _report(cli, result)
    return ERROR if result["failed"] or result["missedNodes"] else OK


def _restore(cli: Invocation, view: Any) -> Any:
    cwd, node = cli.args.cwd, view["nodeId"]
    if cwd and not node:
        cwd = os.path.abspath(os.path.expanduser(cwd))
    if env := given_env(cli):
        # Secrets must not go to a node that has only claimed the name, which the hub checks.
        which = {"uuid": view["given"], "nodeId": cli.args.node}
    else:
        which = {"uuid": view["uuid"], "nodeId": node}
    return cli.call("sessions_restore", cwd=cwd, env=env, **which)


def _table(restored: list[Any]) -> str:
    rows = [(v["node"], v["uuid"][:8], v["name"], v["agent"], v["cwd"]) for v in restored]
    return display.table(["NODE", "SESSION", "NAME", "AGENT", "FOLDER"], rows) if rows else ""


def _report(cli: Invocation, result: Any) -> None:
    if cli.json:
        return
    for each in result["restored"]:
        _tell(cli, each, each["hint"])
    for each in (*result["skipped"], *result["failed"]):
        command = f" ({' '.join(each['execCmd'].split())})" if each["execCmd"] else ""
        _tell(cli, each, f"not restored{command}: {each['reason']}")
    for each in result["missedNodes"]:
        cli.say(display.printable(f"strix: nothing restored on {each['node']}: {each['reason']}"))
    if not any(result.values()):
        cli.say("No session is lost.")


def _tell(cli: Invocation, session: Any, text: str | None) -> None:
    if text and not cli.json:
        name = f"{session['name'] or ''} {session['uuid'][:8]}".strip()
        cli.say(display.printable(f"strix: {name}: {text}"))
