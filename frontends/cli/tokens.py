"""`strix tokens`: named MCP tokens, read-only or limited to some machines."""

from __future__ import annotations

from . import display
from .invocation import Invocation
from .parser import Parser, UsageError


def define(parser: Parser) -> None:
    parser.command("list", "List the named tokens", list_tokens)

    add = parser.command("add", "Make a token and print it, this once", add_token)
    add.add_argument("name", help="what the audit log calls its holder")
    add.add_argument("--read-only", action="store_true", help="it may look, and change nothing")
    add.add_argument(
        "--node",
        action="append",
        help="it reaches only this machine (repeatable; `local` is this one)",
    )
    add.examples("strix tokens add reviewer --read-only", "strix tokens add deploy --node web")

    remove = parser.command("remove", "Revoke a token at once", remove_token)
    remove.add_argument("name", help="as `strix tokens list` shows it")


def list_tokens(cli: Invocation) -> None:
    result = cli.call("tokens_list")
    if not result["tokens"] and not cli.json:
        cli.say("There are no named tokens. Make one with `strix tokens add NAME`.")
        return
    names = {}
    if any(node != "local" for token in result["tokens"] for node in token["nodes"] or ()):
        names = {node["nodeId"]: node["name"] for node in cli.call("nodes_list")["nodes"]}
    rows = [
        (
            token["name"],
            "read-only" if token["readOnly"] else "read-write",
            ", ".join(names.get(node, node) for node in token["nodes"] or ["all"]),
            display.ago(token["createdAt"]),
        )
        for token in result["tokens"]
    ]
    cli.show(result, display.table(("NAME", "ACCESS", "MACHINES", "CREATED"), rows))


def add_token(cli: Invocation) -> None:
    args = cli.args
    if cli.quiet:
        raise UsageError("a token is shown only once, and --quiet would lose it; leave that out")
    result = cli.call("tokens_add", name=args.name, readOnly=args.read_only, nodes=args.node)
    cli.show(result, result["token"])
    if not cli.json:
        cli.say("Send it as `Authorization: Bearer TOKEN`. It cannot be shown again.")


def remove_token(cli: Invocation) -> None:
    cli.show(cli.call("tokens_remove", name=cli.args.name), "Revoked.")
