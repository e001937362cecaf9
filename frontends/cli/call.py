"""`strix call`: any tool, with its JSON arguments."""

from __future__ import annotations

import json
import os
import sys

from strixcore.client.connection import answered_within
from strixcore.formats import jsontext

from .invocation import Invocation
from .parser import Parser, UsageError


def define(parser: Parser) -> None:
    parser.add_argument("tool", help="such as sessions_list")
    parser.add_argument("arguments", nargs="?", metavar="JSON", help="an object, or - for stdin")
    parser.examples("strix call hub_status", """strix call sessions_run '{"command": "uname"}'""")
    parser.runs(call)


def call(cli: Invocation) -> None:
    given = cli.args.arguments or "{}"
    try:
        arguments = jsontext.parse(sys.stdin.buffer.read() if given == "-" else os.fsencode(given))
    except ValueError as error:
        raise UsageError(f"the arguments are not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise UsageError("""the arguments must be a JSON object, such as '{"uuid": "dev"}'""")
    with answered_within(arguments.get("timeoutMs", arguments.get("waitMs"))):
        result = cli.hub.call(cli.args.tool, arguments)
    cli.show(result, json.dumps(result, indent=2))
