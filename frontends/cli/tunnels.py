"""`strix tunnels`: reach a node's ports and sockets from here, or ours from there."""

from __future__ import annotations

from typing import Any

from strixcore.client.places import parse_ends

from . import display
from .invocation import Invocation
from .parser import Parser

_COLOURS = {"listening": display.GREEN, "offline": display.YELLOW, "failed": display.RED}
_HEADINGS = ("NAME", "LOCAL", "NODE", "REMOTE", "STATE", "OPEN", "IN", "OUT", "LAST ERROR")


def define(parser: Parser) -> None:
    parser.command("list", "List tunnels, with their state and traffic", list_tunnels)

    add = parser.command("add", "Listen here and connect on a node, or the reverse", add_tunnel)
    add.add_argument("--node", required=True, help="the node's name or id")
    add.add_argument(
        "--local",
        required=True,
        help="PORT (0 picks one), HOST:PORT, [IPV6]:PORT or a socket's path",
    )
    add.add_argument("--remote", required=True, help="the same forms, as the node sees them")
    add.add_argument(
        "--reverse",
        action="store_true",
        help="the node listens at --remote, which leads to --local",
    )
    add.add_argument("--kind", choices=("tcp", "unix"), help="default: as --local is written")
    add.add_argument("--name", help="default: the node's name and the server's port")
    add.add_argument("--public", action="store_true", help="let --local be beyond loopback")
    add.examples(
        "strix tunnels add --node web --local 3000 --remote 3000",
        "strix tunnels add --node web --local 0 --remote db.internal:5432 --name db",
        "strix tunnels add --node web --local ./redis.sock --remote /run/redis/redis.sock",
        "strix tunnels add --node web --reverse --remote 5432 --local 5432",
    )

    remove = parser.command("remove", "Stop a tunnel and forget it", remove_tunnel)
    remove.add_argument("name", help="as `strix tunnels list` shows it")


def list_tunnels(cli: Invocation) -> None:
    result = cli.call("tunnels_list")
    if cli.json:
        cli.show(result)
    elif result["tunnels"]:
        cli.show(result, _table(cli, result["tunnels"]))
    else:
        cli.say("There are no tunnels. `strix tunnels add --help` shows how to make one.")


def _table(cli: Invocation, tunnels: list[dict[str, Any]]) -> str:
    names = {node["nodeId"]: node["name"] for node in cli.call("nodes_list")["nodes"]}
    rows = [
        (
            tunnel["name"],
            tunnel["local"],
            names.get(tunnel["nodeId"], tunnel["nodeId"] or "local")
            + (" (reverse)" if tunnel.get("reverse") else ""),
            tunnel["remote"],
            tunnel["state"],
            tunnel["connections"],
            display.size(tunnel["bytesIn"]),
            display.size(tunnel["bytesOut"]),
            tunnel["lastError"],
        )
        for tunnel in tunnels
    ]
    return display.table(_HEADINGS, rows, _COLOURS)


def add_tunnel(cli: Invocation) -> None:
    args = cli.args
    tunnel = cli.call(
        "tunnels_add",
        **parse_ends(args.local, args.remote, args.kind, args.reverse),
        nodeId=args.node,
        name=args.name,
        public=args.public or None,
    )
    cli.show(tunnel, tunnel["remote" if args.reverse else "local"])
    if not cli.json:
        away = ", which is offline now" if tunnel["state"] == "offline" else ""
        way = f"to {tunnel['local']} here from" if args.reverse else f"to {tunnel['remote']} on"
        cli.say(display.printable(f"Tunnel {tunnel['name']} leads {way} {args.node}{away}."))


def remove_tunnel(cli: Invocation) -> None:
    cli.show(cli.call("tunnels_remove", name=cli.args.name), "Removed.")
