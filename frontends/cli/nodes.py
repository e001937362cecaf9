"""`strix nodes`: add, list and remove machines."""

from __future__ import annotations

import argparse
import select
import sys
import time

from strixcore.limits import PAIR_CODE_SECONDS

from . import display
from .invocation import Invocation
from .parser import Parser, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def define(parser: Parser) -> None:
    parser.command("list", "List the paired machines", list_nodes)
    adding = parser.command("add", "Pair a machine, over ssh or with a code", add)
    adding.add_argument("name", help="3 characters or more")
    adding.add_argument("--ssh", metavar="DEST", help="reach it by ssh, with no relay or account")
    adding.add_argument("--ssh-command", metavar="CMD", help="run this in place of ssh")
    adding.add_argument("--remote-command", metavar="CMD", help="run this in place of strixd")
    adding.add_argument("-y", "--yes", action="store_true", help="install strixd there if need be")
    adding.examples(
        "strix nodes add web --ssh me@server",
        "strix nodes add web --ssh me@server --ssh-command 'ssh -p 2222'",
        "strix nodes add laptop",
    )
    withdrawal = parser.command("withdraw", "End a pair code that is still open", withdraw)
    withdrawal.add_argument("name", help="as `strix nodes list` shows it")
    setting = parser.command("set", "Change a machine's settings", set_node)
    setting.add_argument("node", help="its name, its id or a prefix of that")
    setting.add_argument(
        "--forward-agent",
        action=argparse.BooleanOptionalAction,
        required=True,
        help="let this hub's sessions there sign with your ssh agent",
    )
    setting.examples("strix nodes set web --forward-agent")
    parser.lazy("update", "Bring nodes to this machine's version", "setup.nodes_update")
    removal = parser.command("remove", "Forget a machine; its sessions go on there", remove)
    removal.add_argument("node", help="its name, its id or a prefix of that")


def list_nodes(cli: Invocation) -> None:
    result = cli.call("nodes_list")
    lines = [_table(result["nodes"])] if result["nodes"] else []
    lines += [
        f"Waiting for {display.printable(pending['name'])} to redeem its code."
        for pending in result["pending"]
    ]
    cli.show(result, "\n".join(lines) or "No nodes yet. Add one: strix nodes add NAME --ssh DEST")


def define_peers(parser: Parser) -> None:
    parser.runs(list_peers)


def list_peers(cli: Invocation) -> None:
    peers = [node for node in cli.call("nodes_list")["nodes"] if node["online"]]
    cli.show({"peers": peers}, _table(peers) if peers else "No node is connected.")


def add(cli: Invocation) -> None:
    args = cli.args
    before = {node["nodeId"]: node["name"] for node in cli.call("nodes_list")["nodes"]}
    if args.ssh is not None:
        node = _add_over_ssh(cli)
    elif args.ssh_command or args.remote_command:
        raise UsageError("--ssh-command and --remote-command need --ssh DEST")
    else:
        node = _add_with_code(cli, list(before.values()))
    if (old := before.get(node["nodeId"], node["name"])) != node["name"]:
        cli.say(display.printable(f"That machine was paired as {old}, and has been renamed."))
    state = "is online" if node["online"] else "will be online once strixd runs there"
    cli.show(node, f"Paired. {display.printable(node['name'])} ({node['nodeId']}) {state}.")


def withdraw(cli: Invocation) -> None:
    result = cli.call("nodes_withdraw", name=cli.args.name)
    cli.show(result, f"Withdrew the code for {display.printable(cli.args.name)}.")


def set_node(cli: Invocation) -> None:
    node = cli.call("nodes_set", nodeId=cli.args.node, forwardAgent=cli.args.forward_agent)
    state = "can now" if node["forwardAgent"] else "cannot"
    when = " once it is online" if node["forwardAgent"] and not node["online"] else ""
    cli.show(node, f"{display.printable(node['name'])} {state} use your ssh agent{when}.")


def remove(cli: Invocation) -> None:
    result = cli.call("nodes_remove", nodeId=cli.args.node)
    cli.show(
        result,
        f"Removed {display.printable(cli.args.node)}. "
        "To revoke this hub's access too, run `strixd peers remove` there.",
    )


def _add_over_ssh(cli: Invocation) -> dict[str, Any]:
    from strixcore.client import ssh

    route = ssh.route_to(cli.args.ssh, cli.args.ssh_command, cli.args.remote_command)
    cli.say(f"Connecting to {route.destination}...")
    try:
        return ssh.add_node(cli.hub.call, cli.args.name, route)
    except ssh.StrixdMissing:
        if cli.args.remote_command:
            raise
    from .setup.remote import offer_install

    offer_install(cli, route)
    return ssh.add_node(cli.hub.call, cli.args.name, route)


def _add_with_code(cli: Invocation, paired: list[str]) -> dict[str, Any]:
    if cli.quiet:
        raise UsageError("--quiet would hide the pair code")
    _warn_of_full_account(cli)
    if paired:
        cli.say("If that machine is paired already, this renames it.")
    # The hub withdraws the code when this connection ends, however that comes about.
    cli.hub.request("nodes_invite", {"name": cli.args.name})
    invitation = cli.hub.receive()["invitation"]
    expires = time.monotonic() + PAIR_CODE_SECONDS
    print(
        f"Pair code: {invitation['code']} (good for {PAIR_CODE_SECONDS} s)\n"
        f"On the new machine, signed in to the same relay, run:\n\n    {invitation['command']}\n",
        file=sys.stderr if cli.json else sys.stdout,
        flush=True,
    )
    try:
        if sys.stderr.isatty():
            _count_down(cli, expires)
        node: dict[str, Any] = cli.hub.receive()["result"]
    except KeyboardInterrupt:
        cli.say("The code is withdrawn.")
        raise
    return node


def _warn_of_full_account(cli: Invocation) -> None:
    status = cli.call("account_status")
    if not status["deviceLimit"] or (status["devices"] or 0) < status["deviceLimit"]:
        return
    devices = cli.call("account_devices")["devices"]
    names = ", ".join(
        "this hub"
        if each["thisDevice"]
        else f"{each.get('node') or each['name'] + ', not paired'} ({each['deviceId'][:8]})"
        for each in devices
    )
    cli.say(display.printable(f"All {len(devices)} places of the account are taken: {names}."))
    cli.say(
        "No other machine can sign in. Free a place with `strix account devices remove ID`, "
        "or use --ssh DEST, which takes none."
    )


def _count_down(cli: Invocation, expires: float) -> None:
    """Until the hub has something to say."""
    try:
        while True:
            left = max(0, round(expires - time.monotonic()))
            print(f"\rWaiting: {left} s left\x1b[K", end="", file=sys.stderr, flush=True)
            if select.select([cli.hub.socket], [], [], 1)[0]:
                return
    finally:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _table(nodes: list[dict[str, Any]]) -> str:
    rows = [
        (
            node["name"],
            node["nodeId"],
            "online" if node["online"] else "offline",
            node["via"],
            node["version"],
            node["os"],
            f"{node['rttMs']:g} ms" if node["rttMs"] is not None else None,
            display.ago(node["lastSeen"]),
        )
        for node in nodes
    ]
    headings = ("NAME", "ID", "STATE", "VIA", "VERSION", "OS", "RTT", "SEEN")
    table = display.table(headings, rows, {"online": display.GREEN, "offline": display.RED})
    causes = [f"{node['name']}: {node['lastError']}" for node in nodes if node["lastError"]]
    if lent := [node["name"] for node in nodes if node.get("forwardAgent")]:
        causes.append(f"Your ssh agent is forwarded to {', '.join(lent)}.")
    return "\n".join([table, *map(display.printable, causes)])
