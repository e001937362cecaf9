"""`strix nodes update`: bring nodes to this machine's version, one after another."""

from __future__ import annotations

import contextlib
import shlex
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from strixcore import __version__
from strixcore.engine.dispatch.nodes import find_node
from strixcore.errors import StrixError, Unavailable
from strixcore.formats.shapes import JsonObject
from strixcore.home import locate

from ...daemon.fleet.peers import load_nodes
from .. import display
from ..invocation import ERROR, OK, Invocation
from ..parser import Parser, UsageError
from . import remote
from .bundle import bundle_of_this_machine

_RETURN_SECONDS = 20


def define(parser: Parser) -> None:
    parser.add_argument("node", nargs="?", help="its name, its id or a prefix of that")
    parser.add_argument("--all", action="store_true", help="every node")
    parser.runs(update)
    parser.examples("strix nodes update web", "strix nodes update --all")


def update(cli: Invocation) -> int:
    if bool(cli.args.node) == cli.args.all:
        raise UsageError("name one node, or pass --all; see `strix nodes update --help`")
    nodes = cli.call("nodes_list")["nodes"]
    if not cli.args.all:
        nodes = [_named(nodes, cli.args.node)]
    if not nodes:
        cli.show({"nodes": []}, "There are no nodes to update.")
        return OK
    with tempfile.TemporaryDirectory() as scratch:
        bundle = bundle_of_this_machine(Path(scratch))
        results = [_update_one(cli, node, bundle) for node in nodes]
    cli.show({"nodes": results})
    return ERROR if any(result["error"] for result in results) else OK


def _named(nodes: list[JsonObject], reference: str) -> JsonObject:
    known = [SimpleNamespace(node_id=node["nodeId"], name=node["name"]) for node in nodes]
    found = find_node(known, reference)
    if found is None:
        raise UsageError("upgrade this machine's Strix the way you installed it, with pip or pipx")
    return next(node for node in nodes if node["nodeId"] == found.node_id)


def _update_one(cli: Invocation, node: JsonObject, bundle: Path) -> JsonObject:
    name = display.printable(node["name"])
    result = {"nodeId": node["nodeId"], "name": node["name"], "was": node["version"]}
    cli.say(f"{name}: sending {__version__}...")
    try:
        said = _send(cli, node, bundle).strip().rpartition("\n")[2]
        _confirm(cli, node["nodeId"], said)
    except StrixError as error:
        for line in error.message.splitlines():
            cli.say(f"{name}: {display.printable(line)}")
        return {**result, "version": node["version"], "error": error.to_json()}
    if not cli.json:
        cli.show(None, f"{name}: {display.printable(said)}")
    return {**result, "version": __version__, "error": None}


def _confirm(cli: Invocation, node_id: str, said: str) -> None:
    """What counts is the version that the node shows on its link."""
    deadline = time.monotonic() + _RETURN_SECONDS
    while not (node := _named(cli.call("nodes_list")["nodes"], node_id))["online"]:
        if time.monotonic() > deadline:
            raise Unavailable("node_offline", f"{said}\nbut it is offline: {node['lastError']}")
        # A call that needs the link has the hub try again at once.
        with contextlib.suppress(Unavailable):
            cli.call("sessions_list", nodeId=node_id, limit=1)
        time.sleep(0.2)
    if node["version"] != __version__:
        raise Unavailable("not_restarted", f"it still runs {node['version']}: {said}")


def _send(cli: Invocation, node: JsonObject, bundle: Path) -> str:
    if node["online"]:
        return remote.update_over_link(cli, node["nodeId"], bundle)
    # A node may be offline just because it is too old, or broken, and ssh still gets there.
    records = load_nodes(Path(locate(), "hub/nodes.json"))
    route = next((each.ssh for each in records if each.node_id == node["nodeId"]), None)
    # A --remote-command may lead to another user or home than the login's.
    if route and len(shlex.split(route.remote_command)) == 1:
        return remote.update_over_ssh(route, bundle)
    cause = node["lastError"] or "it has not connected"
    raise Unavailable("node_offline", f"it is offline ({cause}); run `strixd update` there")
