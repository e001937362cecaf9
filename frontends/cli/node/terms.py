"""`strixd terms`: this node's terminals, for someone who sits at it."""

from __future__ import annotations

from .. import sessions
from ..attach import commands
from ..invocation import Invocation
from ..node_socket import connect_node
from ..parser import Parser


def define(parser: Parser) -> None:
    listing = parser.command("list", "List the terminals that hubs have started here", list_terms)
    listing.add_argument("-a", "--all", action="store_true", help="include all that have ended")
    attaching = parser.command("attach", "Join a terminal; Ctrl-] detaches", attach_term)
    attaching.add_argument("uuid", metavar="SESSION", help="its uuid, a prefix, or its name")
    commands.add_read_only(attaching)


def list_terms(cli: Invocation) -> None:
    cli.connect = connect_node
    views = sessions.every_session(cli, all=cli.args.all)
    cli.show({"sessions": views}, sessions.table(views) if views else "No terminals.")


def attach_term(cli: Invocation) -> int:
    cli.connect = connect_node
    return commands.join(cli, read_only=cli.args.read_only)
