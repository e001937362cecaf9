"""The git side of `strix agents`: `diff`, `fetch`, `remove`, and parts of `start` and `list`."""

from __future__ import annotations

import os
import sys
from typing import Any

from strixcore.errors import spell_out_controls
from strixcore.limits import DIFF_CHARS

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError

_LINE_COLOURS = {"+": display.GREEN, "-": display.RED, "@": display.DIM}


def add_worktree_flags(parser: Parser) -> None:
    parser.add_argument("--worktree", metavar="BRANCH", help="give it a git worktree of its own")
    parser.add_argument("--base", metavar="REF", help="where that branch starts; default: HEAD")
    parser.add_argument("--here", action="store_true", help="send this repository to the node")


def given_worktree(cli: Invocation) -> dict[str, str | None]:
    args = cli.args
    return {"worktree": args.worktree, "base": args.base, "repo": _here() if args.here else None}


def with_worktrees(cli: Invocation, agents: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give agents' views their `worktree`, and add one for each worktree that has none."""
    from strixcore.formats.shapes import to_json
    from strixcore.results.sessions import SessionView

    left = {each["uuid"] or each["id"]: each for each in cli.call("worktrees_list")["worktrees"]}
    rows = []
    for view in agents:
        own = left.pop(view["uuid"], {})
        branch = view["branch"] or own.get("branch")
        rows.append({**view, "branch": branch, "worktree": own.get("path")})
    for uuid, each in left.items():
        bare = SessionView(uuid=uuid, liveness="exited" if each["path"] else "unreachable")
        known = {key: each[key] for key in ("name", "agent", "node", "nodeId", "branch")}
        rows.append({**to_json(bare), **known, "cwd": each["path"], "worktree": each["path"]})
    return rows


def _add_agent(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="its name or uuid, or its worktree's branch")
    parser.add_argument("--node", help="look for it on this node alone")


def define_diff(parser: Parser) -> None:
    _add_agent(parser)
    parser.add_argument("--stat", action="store_true", help="only list the files")
    parser.add_argument("--path", help="only this file or folder, from the repository's top")
    parser.examples("strix agents diff login --stat", "strix agents diff login | git apply")
    parser.runs(diff)


def diff(cli: Invocation) -> int:
    args = cli.args
    asked = {"stat": args.stat, "path": args.path, "maxChars": DIFF_CHARS, "exact": not cli.json}
    result = cli.call("agents_diff", uuid=args.name, nodeId=args.node, **asked)
    if cli.json or args.stat:
        cli.show(result, _stat(result["files"]))
    elif not cli.quiet:
        # A pipe gets the patch as it is, for `git apply`.
        text = result["text"] or ""
        sys.stdout.write(_for_a_terminal(text) if sys.stdout.isatty() else text)
    if not cli.json and (hint := result["hint"] or (not result["files"] and "nothing has changed")):
        cli.say(f"Note: {display.printable(hint)}.")
    return ERROR if result["truncated"] else OK


def define_fetch(parser: Parser) -> None:
    _add_agent(parser)
    parser.add_argument("--commit", action="store_true", help="first commit what it has not")
    parser.add_argument("-m", "--message", help="the message for that commit")
    parser.add_argument("--branch", help="the name that the branch gets here")
    parser.examples("strix agents fetch login --commit && git merge fix-login")
    parser.runs(fetch)


def fetch(cli: Invocation) -> None:
    args = cli.args
    if args.message and not args.commit:
        raise UsageError("--message is for the commit that --commit makes; give both")
    asked = {"branch": args.branch, "commit": args.commit, "message": args.message}
    result = cli.call("agents_fetch", uuid=args.name, nodeId=args.node, repo=_here(), **asked)
    branch, count = display.printable(result["branch"]), result["commits"]
    at = f"{branch} is at {result['commit'][:10]}"
    if count:
        cli.show(result, f"Fetched {count} commit{'s' * (count != 1)}: {at}.")
    elif result["committed"]:
        cli.show(result, f"Committed: {at}.")
    else:
        cli.show(result, f"{branch} has all the agent's commits.")
    if result["hint"] and not cli.json:
        cli.say(f"Note: {display.printable(result['hint'])}.")
        for path in result["uncommitted"]:
            cli.say(f"  {display.printable(path)}")
        if result["uncommitted"] and not args.commit:
            cli.say("--commit commits them first.")


def define_remove(parser: Parser) -> None:
    _add_agent(parser)
    parser.add_argument("-f", "--force", action="store_true", help="also if work would be lost")
    parser.runs(remove)


def remove(cli: Invocation) -> None:
    args = cli.args
    result = cli.call("agents_remove", uuid=args.name, nodeId=args.node, force=args.force)
    if result["worktree"]:
        told = "Removed {worktree}. The branch {branch} stays in {repository}.".format_map(result)
    else:
        told = f"Ended {args.name}. It had no worktree."
    cli.show(result, display.printable(told))


def _here() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise UsageError("the current folder has been deleted; cd to your repository") from None


def _stat(files: list[dict[str, Any]]) -> str:
    rows = [
        [
            file["change"],
            None if file["added"] is None else f"+{file['added']}",
            None if file["removed"] is None else f"-{file['removed']}",
            " -> ".join(filter(None, [file["oldPath"], file["path"]])),
        ]
        for file in files
    ]
    return display.table(["CHANGE", "ADDED", "REMOVED", "PATH"], rows) if rows else ""


def _for_a_terminal(patch: str) -> str:
    """An agent wrote it, so nothing in it may steer the terminal."""
    lines = ("\t".join(map(spell_out_controls, line.split("\t"))) for line in patch.split("\n"))
    return "\n".join(display.paint(line, _LINE_COLOURS.get(line[:1])) for line in lines)
