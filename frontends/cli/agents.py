"""`strix agents`: start a coding agent, ask it, and answer what it asks."""

from __future__ import annotations

import sys

from strixcore.client.following import repeated, turn_through_restarts
from strixcore.client.paging import every_machine, rank
from strixcore.errors import BadRequest, Unavailable, spell_out_controls
from strixcore.limits import UNLIMITED

from .display import GREEN, RED, YELLOW, printable, table
from .invocation import ERROR, OK, TIMED_OUT, UNDECIDED, Invocation
from .parser import Parser, UsageError
from .sessions import add_env, given_cwd, given_env
from .steering import seconds
from .worktrees import add_worktree_flags, given_worktree, with_worktrees

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EXIT_CODES = {"done": OK, "blocked": UNDECIDED, "working": TIMED_OUT, "unreachable": TIMED_OUT}
_COLOURS = {"blocked": YELLOW, "done": GREEN, "error": RED}
_ABOUT_CHARS = 60


def define(parser: Parser) -> None:
    parser.lazy("start", "Start an agent, and print its session's uuid", "agents:define_start")
    parser.lazy("list", "List the agents on every machine", "agents:define_list")
    parser.lazy("ask", "Give an agent a prompt, and print its answer", "agents:define_ask")
    parser.lazy("wait", "Wait until an agent has answered or is blocked", "agents:define_wait")
    parser.lazy("allow", "Allow what an agent asks, for this once", "agents:define_allow")
    parser.lazy("deny", "Refuse what an agent asks", "agents:define_deny")
    parser.lazy("answer", "Answer an agent's question", "agents:define_answer")
    parser.lazy("diff", "Show all that an agent has changed", "worktrees:define_diff")
    parser.lazy("fetch", "Bring an agent's branch into this repository", "worktrees:define_fetch")
    parser.lazy("remove", "End an agent and remove its worktree", "worktrees:define_remove")
    parser.examples(
        "strix agents start claude --name fix",
        "strix agents ask fix 'Why does the login test fail?'",
        "strix agents allow fix --wait",
    )


def _add_timeout(parser: Parser) -> None:
    parser.add_argument("--timeout", type=seconds, metavar="SECONDS", help="then exit with 124")


def _add_agent(parser: Parser) -> None:
    parser.add_argument("uuid", metavar="NAME", help="its session's name, uuid or uuid prefix")
    parser.add_argument("--node", help="look for it on this node alone")
    _add_timeout(parser)


def define_start(parser: Parser) -> None:
    parser.add_argument("agent", choices=("claude", "codex", "gemini", "opencode"))
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="its first, or - for stdin")
    parser.add_argument("--name", help="what to call its session")
    parser.add_argument("--node", help="start it on this node")
    parser.add_argument("--cwd", help="default: this folder, or the home on a node")
    add_worktree_flags(parser)
    parser.add_argument("--wait", action="store_true", help="print the answer, as ask does")
    add_env(parser)
    _add_timeout(parser)
    parser.passes_on("args")
    parser.surplus_advice = "put the prompt in quotes, and the agent's own arguments after --"
    parser.examples(
        "strix agents start codex 'Fix the failing test' --name fix --node web --cwd /srv/app",
        "strix agents start claude --name login --worktree fix-login --node web --here",
        "strix agents start claude -- --model sonnet",
    )
    parser.runs(start)


def start(cli: Invocation) -> int:
    args = cli.args
    turn = _turn(
        cli,
        "agents_start",
        agent=args.agent,
        prompt=_text(args.prompt),
        name=args.name,
        cwd=args.cwd if args.here else given_cwd(cli, args.node) or "~",
        args=args.args,
        env=given_env(cli),
        untilDelivered=not args.wait,
        **given_worktree(cli),
    )
    if args.wait and args.prompt:
        return _show(cli, turn)
    cli.show(turn, turn["uuid"])
    has_failed = turn["state"] in ("error", "exited")
    if turn["state"] == "blocked" or has_failed:
        _explain(cli, turn)
        if has_failed and turn["answer"] and not cli.json:
            cli.say(_spelled_out(turn["answer"]))
    elif turn["hint"] and not cli.json:
        cli.say(f"strix: {printable(turn['hint'])}")
    return ERROR if has_failed else OK


def define_list(parser: Parser) -> None:
    parser.add_argument("-a", "--all", action="store_true", help="include all that have ended")
    parser.runs(list_agents)


def list_agents(cli: Invocation) -> None:
    rows = []
    for node in every_machine(cli.call, cli.args.all)["nodes"]:
        if not (node["nodeOnline"] or cli.json):
            cli.say(f"{printable(node['name'])} did not answer; see `strix nodes list`")
        rows += [{**view, "node": node["name"]} for view in node["sessions"] if view.get("agent")]
    rows.sort(key=lambda view: rank(view["attention"], view["liveness"], view["createdAt"]))
    rows = with_worktrees(cli, rows)
    headings = ["NAME", "AGENT", "NODE", "STATE", "BRANCH", "FOLDER", "MESSAGE"]
    cli.show({"agents": rows}, table(headings, [*map(_row, rows)], _COLOURS) if rows else "")
    if not (rows or cli.json):
        cli.say("No agents. `strix agents start` starts one.")


def _row(view: dict[str, Any]) -> list[object]:
    status = view["status"] or {}
    state = status.get("state", "starting") if view["liveness"] == "live" else view["liveness"]
    return [
        view["name"] or view["uuid"][:8],
        view["agent"],
        view["node"],
        state,
        view["branch"],
        view["currentDir"] or view["cwd"],
        (status.get("message") or "")[:_ABOUT_CHARS],
    ]


def define_ask(parser: Parser) -> None:
    _add_agent(parser)
    parser.add_argument("prompt", nargs="?", metavar="PROMPT", help="or - for stdin")
    parser.add_argument("--interrupt", action="store_true", help="stop its turn first")
    parser.surplus_advice = "put the prompt in quotes"
    parser.examples(
        "strix agents ask fix 'Add a test for that'", "strix agents ask fix - < task.md"
    )
    parser.runs(ask)


def ask(cli: Invocation) -> int:
    args = cli.args
    if not (args.prompt or args.interrupt):
        raise UsageError("give PROMPT, or --interrupt")
    prompt = _text(args.prompt)
    turn = _turn(cli, "agents_ask", uuid=args.uuid, prompt=prompt, interrupt=args.interrupt)
    status = _show(cli, turn)
    return status if args.prompt or turn["state"] not in ("interrupted", "idle") else OK


def define_wait(parser: Parser) -> None:
    parser.add_argument("uuids", nargs="+", metavar="NAME", help="of several, the first wins")
    parser.add_argument("--node", help="look on this node alone")
    parser.add_argument("--after", help="the `next` that --json gave, to wait for what follows")
    _add_timeout(parser)
    parser.runs(wait)


def wait(cli: Invocation) -> int:
    turn = _turn(cli, "agents_wait", uuids=cli.args.uuids, after=cli.args.after)
    if len(cli.args.uuids) > 1 and turn["state"] == "done" and not cli.json:
        cli.say(f"strix: {_called(turn)}: done")
    status = _show(cli, turn)
    return TIMED_OUT if turn["state"] == "idle" and not turn["answer"] else status


def _add_request(parser: Parser) -> None:
    _add_agent(parser)
    parser.add_argument("--request", metavar="ID", help="only if this is still the one showing")
    parser.add_argument("--wait", action="store_true", help="then print the answer, as ask does")


def define_allow(parser: Parser) -> None:
    _add_request(parser)
    parser.runs(lambda cli: _reply(cli, "Allowed", decision="allow"))


def define_deny(parser: Parser) -> None:
    _add_request(parser)
    parser.runs(lambda cli: _reply(cli, "Denied", decision="deny"))


def define_answer(parser: Parser) -> None:
    _add_request(parser)
    parser.add_argument("text", metavar="TEXT", help="one of its options, or other words")
    parser.runs(lambda cli: _reply(cli, "Answered", text=_text(cli.args.text)))


def _reply(cli: Invocation, did: str, **reply: str | None) -> int:
    args = cli.args
    asked = {"uuid": args.uuid, "nodeId": args.node, "maxChars": 0}
    now = repeated(cli.call_again, "agents_get", lambda: asked)
    if now["state"] == "unreachable":
        raise Unavailable(
            "node_offline", f"node {now['node']} is offline, and nothing was typed; try again"
        )
    if not (args.request or now["request"]):
        raise BadRequest("stale_request", f"{_called(now)} asks nothing now; it is {now['state']}")
    if not args.wait:
        args.timeout = 0
    request = args.request or now["request"]["id"]
    turn = _turn(cli, "agents_answer", uuid=now["uuid"], requestId=request, **reply)
    if now["request"] and not cli.json:
        cli.say(f"{did}: {_spelled_out(now['request']['message'])}")
    if args.wait:
        return _show(cli, turn)
    cli.show(turn)
    return OK


def _text(given: str | None) -> str | None:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace") if given == "-" else given


def _turn(cli: Invocation, operation: str, /, **arguments: object) -> dict[str, Any]:
    timeout = UNLIMITED if cli.args.timeout is None else cli.args.timeout
    asked = {**arguments, "nodeId": cli.args.node, "timeoutMs": timeout}
    return turn_through_restarts(cli.call_again, operation, asked)


def _show(cli: Invocation, turn: dict[str, Any]) -> int:
    answer = turn["answer"] or ""
    if cli.json or sys.stdout.isatty():
        cli.show(turn, _spelled_out(answer))
    elif answer and not cli.quiet:
        print(answer, end="" if answer.endswith("\n") else "\n")
    if turn["state"] != "done" or turn["hint"]:
        _explain(cli, turn)
    return _EXIT_CODES.get(turn["state"], ERROR)


def _explain(cli: Invocation, turn: dict[str, Any]) -> None:
    if cli.json:
        return None
    name, request = _called(turn), turn["request"]
    if request is None:
        goes_on = turn["state"] in ("working", "unreachable")
        why = f"`strix agents wait {name}` goes on waiting" if goes_on else turn["hint"]
        words = [name, turn["state"], turn["error"] or why]
        return cli.say("strix: " + _spelled_out(": ".join(filter(None, words))))
    how = {"question": f"agents answer {name} TEXT", "auth": f"sessions attach {name}"}
    command = how.get(request["kind"], f"agents allow|deny {name}")
    options = request["options"] if request["kind"] == "question" else []
    lines = [f"strix: {name} is blocked ({request['kind']}): {request['message']}"]
    several = " Join several options with commas." if request.get("multiple") else ""
    lines += [*(f"  {option}" for option in options), f"Go on with `strix {command}`.{several}"]
    return cli.say(_spelled_out("\n".join(lines)))


def _called(turn: dict[str, Any]) -> str:
    return printable(turn["name"] or turn["uuid"][:8])


def _spelled_out(text: str) -> str:
    """A model's words must not steer the terminal."""
    return "\t".join(map(spell_out_controls, text.split("\t")))
