"""`strix attach`, which is also what `strix` alone does at a terminal."""

from __future__ import annotations

import gc

from ..attach.alerts import watching
from ..attach.commands import add_read_only, join
from ..display import has_full_terminal
from ..invocation import Invocation
from ..parser import Parser, UsageError


def define(parser: Parser) -> None:
    parser.add_argument("uuid", nargs="?", metavar="SESSION", help="join this one at once")
    parser.add_argument("--node", help="look for it on this node alone")
    add_read_only(parser)
    parser.examples("strix attach", "strix attach dev")
    parser.runs(switch)


def switch(cli: Invocation) -> int:
    args = cli.args
    if args.uuid is not None:
        return join(cli, args.node, read_only=args.read_only)
    if args.node or args.read_only:
        raise UsageError("--node and --read-only need a session's name")
    if cli.json or not has_full_terminal():
        raise UsageError(
            "the switcher needs a full terminal, and prints no JSON; a script can use "
            "`strix sessions list --all-nodes`"
        )
    cli.connect().close()
    # The nodes answer while urwid loads.
    with watching(cli) as fleet:
        # Collecting among its new classes would take a fifth of the time, and find nothing.
        gc.disable()
        from .keys import KEYS
        from .loop import Switcher

        gc.freeze()
        gc.enable()
        return Switcher(cli, fleet, KEYS).run()
