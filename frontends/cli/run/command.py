"""The arguments of `strix run`, the choice of terminal or pipes, and the exit status."""

from __future__ import annotations

import argparse
import re
import sys
import threading

from strixcore.errors import StrixError

from ..invocation import ERROR, Invocation
from ..parser import Parser, UsageError
from ..sessions import add_env, given_cwd, given_env
from .job import Interrupts, Job, Lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    Runner = Callable[[Job], int]

_BARE_WORD = re.compile(r"[\w@+:,./-][\w@%+=:,./-]*")


def define(parser: Parser) -> None:
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="COMMAND",
        help="after --: one word is a shell line, and several are a program and its arguments",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--node", action="append", help="run it there; repeat for several")
    where.add_argument("--all-nodes", action="store_true", help="run it on every paired node")
    parser.add_argument("--serial", action="store_true", help="in order, up to the first failure")
    parser.add_argument("--tty", action="store_true", help="use a terminal, even in a pipeline")
    parser.add_argument("--name", help="name its session")
    parser.add_argument("--cwd", metavar="FOLDER", help="default: this one, or a node's home")
    add_env(parser)
    parser.examples(
        "strix run -- make test",
        "strix run --all-nodes -- 'df -h / | tail -1'",
        "tar c src | strix run --node web -- tar x",
    )
    parser.runs(run)


def run(cli: Invocation) -> int:
    args = cli.args
    command, nodes = shell_line(args.command), _nodes(cli)
    several = len(nodes) > 1 or args.all_nodes
    width, interrupts = max(len(node or "") for node in nodes), Interrupts()
    jobs = [
        Job(
            node=node,
            command=command,
            cwd=given_cwd(cli, node),
            env=given_env(cli),
            name=args.name,
            out=Lines(None if cli.quiet else 1, node if several else None, width),
            err=Lines(None if cli.quiet else 2, node if several else None, width),
            interrupts=interrupts,
        )
        for node in nodes
    ]
    if cli.json:
        from .in_terminal import run_for_json

        return run_for_json(cli, jobs, several)
    runner = _runner(cli, several)
    return _run_all(runner, jobs, args.serial) if several else runner(jobs[0])


def shell_line(words: list[str]) -> str:
    if words[:1] == ["--"]:
        words = words[1:]
    elif late := {"--node", "--all-nodes"} & {word.partition("=")[0] for word in words}:
        # Passing it on would run the command on the wrong machine.
        raise UsageError(f"put {min(late)} before the command, or -- first if it is the command's")
    if not "".join(words).strip():
        raise UsageError("give a command, as in `strix run -- make test`")
    return words[0] if len(words) == 1 else " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Fish reads a backslash inside single quotes, and the node's shell is unknown here."""
    if _BARE_WORD.fullmatch(word):
        return word
    return "'" + re.sub(r"['\\]", r"'\\\g<0>'", word) + "'"


def _nodes(cli: Invocation) -> list[str | None]:
    named = cli.args.node or [None]
    if len(named) == 1 and not cli.args.all_nodes:
        return named
    wanted = ["*"] if cli.args.all_nodes else named
    return list(cli.call("nodes_resolve", nodeIds=wanted)["names"])


def _runner(cli: Invocation, several: bool) -> Runner:
    at_terminal = sys.stdin.isatty() and sys.stdout.isatty()
    if not (at_terminal or cli.args.tty):
        from .on_pipes import OnPipes

        if cli.args.name:
            cli.say("strix: a command on pipes has no session to name; --tty gives it one")
        return OnPipes(shared_stdin=several).run
    from . import in_terminal

    if several:
        return in_terminal.run_as_lines
    if at_terminal and not cli.quiet:
        return lambda job: in_terminal.run_joined(cli, job)
    return in_terminal.run_raw


def _run_all(runner: Runner, jobs: list[Job], serial: bool) -> int:
    """The first status that is not 0."""
    statuses = [0] * len(jobs)
    failures: list[BaseException] = []

    def run_one(index: int) -> None:
        job = jobs[index]
        try:
            statuses[index] = runner(job)
            if statuses[index]:
                job.say(f"exit {statuses[index]}")
        except StrixError as error:
            statuses[index] = ERROR
            job.say(f"{error.message} ({error.code})")
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=run_one, args=(i,), daemon=True) for i in range(len(jobs))]
    with jobs[0].interrupts.passed_on():
        for job, thread in zip(jobs, threads, strict=True):
            if serial and (any(statuses) or failures or job.interrupts.count):
                job.say("skipped")
                continue
            thread.start()
            if serial:
                thread.join()
        for thread in threads:
            if thread.ident:
                thread.join()
    if failures:
        raise failures[0]
    return next(filter(None, statuses), 0)
