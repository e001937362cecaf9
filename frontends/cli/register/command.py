"""`strix register`: connect the installed coding agents to Strix."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from strixcore.errors import NotFound, StrixError, Unavailable
from strixcore.home import locate

from ..display import GREEN, printable, table
from ..invocation import ERROR, OK, Invocation
from ..parser import Parser, UsageError
from .agents import Agent, known_agents
from .changes import Change, Registrar

_PLANNED = {"added": "would add", "updated": "would update", "removed": "would remove"}


@dataclass
class _Outcome:
    agent: Agent
    changes: list[Change] = field(default_factory=list)
    error: StrixError | None = None


def define(parser: Parser) -> None:
    names = list(known_agents())
    parser.add_argument(
        "--agent",
        action="append",
        type=str.lower,
        choices=names,
        metavar="NAME",
        help=f"one of {', '.join(names)} (default: all that are installed)",
    )
    parser.add_argument("--project", action="store_true", help="for this folder, not for the user")
    parser.add_argument("--http", action="store_true", help="connect by HTTP, not by `strix mcp`")
    parser.add_argument("--uninstall", action="store_true", help="remove all that was added")
    parser.add_argument("--dry-run", action="store_true", help="only say what would change")
    parser.examples(
        "strix register", "strix register --agent codex --project", "strix register --uninstall"
    )
    parser.runs(register)


def register(cli: Invocation) -> int:
    args = cli.args
    if args.http and args.uninstall:
        raise UsageError("--uninstall removes either form, so leave out --http")
    agents = _chosen(args.agent, args.uninstall)
    if args.http:
        # A hub that starts may have to take another port and token.
        cli.call("hub_status")
    registrar = Registrar(locate(), Path.cwd() if args.project else None, dry_run=args.dry_run)
    outcomes = [
        _attempt(
            agent,
            registrar.uninstall(agent)
            if args.uninstall
            else registrar.register(agent, http=args.http),
        )
        for agent in agents
    ]
    registrar.finish()
    cli.show(
        {"dryRun": args.dry_run, "agents": list(map(_to_json, outcomes))},
        _describe(outcomes, args.dry_run),
    )
    for line in dict.fromkeys(_remarks(cli, outcomes)):
        cli.say(printable(line))
    return ERROR if any(outcome.error for outcome in outcomes) else OK


def _chosen(names: list[str] | None, uninstalling: bool) -> list[Agent]:
    known = known_agents()
    if names:
        return [known[name] for name in dict.fromkeys(names)]
    if agents := [agent for agent in known.values() if uninstalling or agent.is_installed()]:
        return agents
    raise NotFound(
        "no_agents",
        f"found none of {', '.join(known)}; name one with --agent, "
        "or have any other MCP client run `strix mcp`",
    )


def _attempt(agent: Agent, changes: Iterator[Change]) -> _Outcome:
    """One agent's failure does not hold up the others."""
    outcome = _Outcome(agent)
    try:
        for change in changes:
            outcome.changes.append(change)
    except StrixError as error:
        outcome.error = error
    except OSError as error:
        outcome.error = Unavailable(
            "system_error", f"{error.filename}: {error.strerror}; check that path and its owner"
        )
    return outcome


def _to_json(outcome: _Outcome) -> dict[str, object]:
    return {
        "agent": outcome.agent.name,
        "changes": [{**vars(change), "path": str(change.path)} for change in outcome.changes],
        "error": outcome.error and outcome.error.to_json(),
    }


def _describe(outcomes: list[_Outcome], dry_run: bool) -> str:
    words = _PLANNED if dry_run else {}
    rows = [
        (outcome.agent.name, change.part, words.get(change.action, change.action), change.path)
        for outcome in outcomes
        for change in outcome.changes
    ]
    colours = dict.fromkeys(_PLANNED, GREEN)
    return table(("AGENT", "PART", "CHANGE", "FILE"), rows, colours) if rows else ""


def _remarks(cli: Invocation, outcomes: list[_Outcome]) -> Iterator[str]:
    changes = [change for outcome in outcomes for change in outcome.changes]
    failed = [(outcome.agent, outcome.error) for outcome in outcomes if outcome.error]
    yield from (f"strix: {agent.name}: {error.message} ({error.code})" for agent, error in failed)
    yield from (f"Note: {change.note}." for change in changes if change.note)
    if cli.args.project and not (cli.args.http or cli.args.uninstall or shutil.which("strix")):
        yield "Note: a project's entry needs strix on PATH; `strix install` puts it there."
    if not (changes or failed):
        yield "Strix was not registered here."
    elif not cli.args.dry_run and any(change.action != "unchanged" for change in changes):
        yield "Agents that are running see the change when they next start."
