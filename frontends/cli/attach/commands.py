"""`strix sessions attach`, `adopt` and `release`."""

from __future__ import annotations

import os

from strixcore.errors import BadRequest

from ..invocation import Invocation
from ..parser import Parser, UsageError
from ..sessions import add_session
from .passthrough import attach


def define_attach(parser: Parser) -> None:
    add_session(parser)
    add_read_only(parser)
    parser.examples("strix sessions attach dev", "strix sessions attach agent --read-only")
    parser.runs(lambda cli: join(cli, cli.args.node, read_only=cli.args.read_only))


def add_read_only(parser: Parser) -> None:
    parser.add_argument("--read-only", action="store_true", help="watch; neither type nor resize")


def define_adopt(parser: Parser) -> None:
    add_session(parser)
    parser.runs(lambda cli: join(cli, cli.args.node, adopt=True))


def join(
    cli: Invocation, node: str | None = None, *, read_only: bool = False, adopt: bool = False
) -> int:
    """The session's status if it ends, and 0 on detaching."""
    view = cli.call("sessions_get", uuid=cli.args.uuid, nodeId=node)
    if cli.json or not (os.isatty(0) and os.isatty(1)):
        raise UsageError(
            "attaching needs a terminal, and prints no JSON; a script can use "
            "`strix sessions read --follow`, `screen` and `send`"
        )
    if view["uuid"] == os.environ.get("STRIX_SESSION"):
        raise BadRequest("attach_to_self", "this terminal is that session; attach from another")
    status = attach(cli, view["uuid"], node=node, read_only=read_only, adopt=adopt)
    cli.say("[detached]" if status is None else f"[exited with {status}]")
    return status or 0


def define_release(parser: Parser) -> None:
    add_session(parser)
    parser.runs(release)


def release(cli: Invocation) -> None:
    cli.show(cli.call("sessions_release", uuid=cli.args.uuid, nodeId=cli.args.node))
