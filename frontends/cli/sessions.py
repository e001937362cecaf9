"""`strix sessions`: the group, and the commands that list, start and end sessions."""

from __future__ import annotations

import os

from strixcore.client.paging import every_machine, every_view, rank
from strixcore.errors import HubUnavailable, StrixError
from strixcore.home import is_in_node, locate

from . import display
from .invocation import ERROR, OK, Invocation
from .parser import Parser, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COLOURS = {
    **dict.fromkeys(("blocked", "question", "done", "notice"), display.YELLOW),
    **dict.fromkeys(("failed", "lost"), display.RED),
    "running": display.GREEN,
}
_CELL_WIDTH = 48


def define(parser: Parser) -> None:
    parser.lazy("list", "List sessions and what each is doing", "sessions:define_list")
    parser.lazy("spawn", "Start a terminal, and print its uuid", "sessions:define_spawn")
    parser.lazy("read", "Print a session's output", "reading:define_read")
    parser.lazy("send", "Type text or keys into a session", "steering:define_send")
    parser.lazy(
        "wait", "Wait for a prompt, a question, a pattern or the end", "steering:define_wait"
    )
    parser.lazy("screen", "Print what a session's terminal shows now", "reading:define_screen")
    parser.lazy("search", "Find lines in sessions' output", "reading:define_search")
    parser.lazy("export", "Save a session as text or as a recording", "reading:define_export")
    parser.lazy("attach", "Join a session; Ctrl-] detaches", "attach.commands:define_attach")
    parser.lazy("adopt", "Join it as the only one who may type", "attach.commands:define_adopt")
    parser.lazy("release", "Let everyone type into it again", "attach.commands:define_release")
    parser.lazy("dismiss", "Say that sessions need no more attention", "sessions:define_dismiss")
    parser.lazy("rename", "Give a session another name", "sessions:define_rename")
    parser.lazy("kill", "End sessions and all their processes", "sessions:define_kill")
    parser.lazy("restore", "Start lost or ended sessions again", "restore")
    parser.lazy("prune", "Remove ended sessions and their output", "sessions:define_prune")
    parser.examples(
        "strix sessions spawn --name dev --cmd 'npm run dev'",
        "strix sessions wait dev --pattern 'ready in'",
        "strix sessions send dev --key ctrl-c",
    )


def add_session(parser: Parser) -> None:
    """The arguments that name one session."""
    parser.add_argument("uuid", metavar="SESSION", help="its uuid, a prefix of that, or its name")
    parser.add_argument("--node", help="look for it on this node alone")


def add_sessions(parser: Parser) -> None:
    parser.add_argument("uuids", nargs="+", metavar="SESSION", help="uuids, prefixes or names")
    parser.add_argument("--node", help="look for them on this node alone")


def add_env(parser: Parser) -> None:
    parser.add_argument(
        "--env",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="set a variable; NAME alone passes yours on, and keeps it out of `ps`",
    )


def given_env(cli: Invocation) -> dict[str, str] | None:
    env = {}
    for entry in cli.args.env:
        name, equals, value = entry.partition("=")
        if not (equals or name in os.environ):
            raise UsageError(f"--env {name}: it is not set here; write NAME=VALUE")
        env[name] = value if equals else os.environ[name]
    return env or None


def given_cwd(cli: Invocation, node: str | None) -> str | None:
    """On this machine a folder is relative to the caller's. On a node it is the node's affair."""
    cwd: str | None = cli.args.cwd
    if node and node != "local":
        return cwd
    try:
        return os.path.abspath(os.path.expanduser(cwd or "."))
    except FileNotFoundError:
        raise UsageError("the current folder has been deleted; cd to another") from None


def every_session(cli: Invocation, node: str | None = None, all: bool = False) -> list[Any]:
    return every_view(cli.call, node, all)


def define_list(parser: Parser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--node", help="list this node's sessions")
    where.add_argument("--all-nodes", action="store_true", help="list every machine's")
    parser.add_argument("-a", "--all", action="store_true", help="include all that have ended")
    parser.runs(list_sessions)


def list_sessions(cli: Invocation) -> None:
    if not cli.args.all_nodes:
        views = every_session(cli, cli.args.node, cli.args.all)
        cli.show({"sessions": views, "next": None}, "" if cli.json else table(views))
        if not (views or cli.json):
            cli.say("No sessions here. `strix sessions spawn` starts one.")
        _offer_restore(cli, views)
        may_hint = not (cli.json or cli.args.node) and os.isatty(2) and not is_in_node(locate())
        if may_hint and cli.call("nodes_list")["nodes"]:
            cli.say("--all-nodes lists those on nodes too.")
        return
    fleet = every_machine(cli.call, cli.args.all)
    for node in fleet["nodes"]:
        if not (node["nodeOnline"] or cli.json):
            cli.say(f"{display.printable(node['name'])} did not answer; see `strix nodes list`")
    names = {node["nodeId"]: node["name"] for node in fleet["nodes"]}
    views = [view for node in fleet["nodes"] for view in node["sessions"]]
    cli.show(fleet, table(views, names))
    _offer_restore(cli, views)


def _offer_restore(cli: Invocation, views: list[Any]) -> None:
    is_lost = (view["liveness"] == "lost" and not view.get("restoredAs") for view in views)
    if not cli.json and any(is_lost):
        cli.say("`strix sessions restore` starts lost sessions again.")


def table(views: list[Any], node_names: dict[str | None, str] | None = None) -> str:
    """BRANCH and MESSAGE are there only if a session has one."""
    views = sorted(views, key=lambda v: rank(v.get("attention"), v["liveness"], v["createdAt"]))
    columns = {
        "NODE": [node_names and node_names[view["nodeId"]] for view in views],
        "SESSION": [view["uuid"][:8] for view in views],
        "NAME": [view["name"] for view in views],
        "STATE": [_state(view) for view in views],
        "PROGRAM": [view["foreground"] for view in views],
        "BRANCH": [_short(view.get("branch")) for view in views],
        "ACTIVE": [display.ago(v["endedAt"] or v["lastOutputAt"] or v["createdAt"]) for v in views],
        "COMMAND": [_short(view["execCmd"]) for view in views],
        "MESSAGE": [_short(_message(view)) for view in views],
    }
    for optional in ("NODE", "BRANCH", "MESSAGE"):
        if not any(columns[optional]):
            del columns[optional]
    rows = list(zip(*columns.values(), strict=True))
    colours = {
        **_COLOURS,
        **{_state(v): _COLOURS[v["attention"]] for v in views if v.get("attention")},
    }
    return display.table(list(columns), rows, colours) if rows else ""


def _message(view: Any) -> Any:
    return view.get("question") or (view.get("status") or {}).get("message")


def _short(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _CELL_WIDTH else line[: _CELL_WIDTH - 1] + "…"


def _state(view: Any) -> str:
    state = view["state"] or "live"
    if view["liveness"] == "exited":
        state = f"exited {view['signal'] or view['exitCode']}"
    elif view["liveness"] != "live":
        state = view["liveness"]
    if attention := view.get("attention"):
        state += f" ({attention})"
    return f"{state}, adopted" if view["writer"] else state


def define_spawn(parser: Parser) -> None:
    parser.add_argument("--cmd", metavar="COMMAND", help="run this; the session ends with it")
    parser.add_argument("--keep-open", action="store_true", help="keep the shell afterwards")
    parser.add_argument("--name", help="a name to use in place of the uuid")
    parser.add_argument("--node", help="start it on this node")
    parser.add_argument("--cwd", metavar="FOLDER", help="default: this one, or a node's home")
    parser.add_argument("--shell", help="default: yours")
    add_env(parser)
    parser.examples("strix sessions spawn --name build --cmd 'make -j8'")
    parser.surplus_advice = "a command goes in --cmd, in quotes"
    parser.runs(spawn)


def spawn(cli: Invocation) -> None:
    args = cli.args
    view = cli.call(
        "sessions_spawn",
        nodeId=args.node,
        cwd=given_cwd(cli, args.node),
        execCmd=args.cmd,
        keepOpen=args.keep_open,
        name=args.name,
        shell=args.shell,
        env=given_env(cli),
    )
    cli.show(view, display.printable(view["uuid"]))


def define_dismiss(parser: Parser) -> None:
    add_sessions(parser)
    parser.runs(dismiss)


def dismiss(cli: Invocation) -> None:
    views = [
        cli.call("sessions_dismiss", uuid=each, nodeId=cli.args.node) for each in cli.args.uuids
    ]
    cli.show({"sessions": views} if views[1:] else views[0])


def define_rename(parser: Parser) -> None:
    add_session(parser)
    parser.add_argument("name", metavar="NAME", help="its new name")
    parser.surplus_advice = "a name with a space goes in quotes"
    parser.runs(rename)


def rename(cli: Invocation) -> None:
    args = cli.args
    cli.show(cli.call("sessions_rename", uuid=args.uuid, nodeId=args.node, name=args.name))


def define_kill(parser: Parser) -> None:
    add_sessions(parser)
    parser.add_argument("--signal", help="only send this, such as INT, to the program in front")
    parser.examples("strix sessions kill dev build", "strix sessions kill dev --signal INT")
    parser.runs(kill)


def kill(cli: Invocation) -> int:
    args = cli.args
    if not args.uuids[1:]:
        cli.show(
            cli.call("sessions_kill", uuid=args.uuids[0], nodeId=args.node, signal=args.signal)
        )
        return OK
    # All are found first, so that a slip such as `kill dev INT` kills nothing.
    found = {cli.call("sessions_get", uuid=n, nodeId=args.node)["uuid"]: n for n in args.uuids}
    results = []
    for uuid, name in found.items():
        try:
            result = cli.call("sessions_kill", uuid=uuid, nodeId=args.node, signal=args.signal)
        except HubUnavailable:
            raise
        except StrixError as error:
            result = {"killed": False, "error": error.to_json()}
            if not cli.json:
                cli.say(f"strix: {display.printable(name)}: {error.message} ({error.code})")
        results.append({"uuid": uuid, **result})
    cli.show({"sessions": results})
    return OK if all(result["killed"] for result in results) else ERROR


def define_prune(parser: Parser) -> None:
    parser.add_argument("--node", help="prune this node's")
    parser.runs(prune)


def prune(cli: Invocation) -> None:
    pruned = cli.call("sessions_prune", nodeId=cli.args.node)
    cli.show(pruned, f"removed {pruned['removed']} ended, with {display.size(pruned['bytes'])}")
