"""`strixd terms`: this node's terminals, for someone who sits at it."""

from __future__ import annotations

from .. import sessions
from ..invocation import Invocation
from ..parser import Parser
from .reach import connect_node


def define(parser: Parser) -> None:
    listing = parser.command("list", "List the terminals that hubs have started here", list_terms)
    listing.add_argument("-a", "--all", action="store_true", help="include all that have ended")


def list_terms(cli: Invocation) -> None:
    cli.connect = connect_node
    views = sessions.every_session(cli, all=cli.args.all)
    cli.show({"sessions": views}, sessions.table(views) if views else "No terminals.")
