"""`strixd peers`: the hubs that may use this node."""

from __future__ import annotations

from pathlib import Path

from strixcore.formats.shapes import to_json
from strixcore.home import locate

from ...daemon.fleet.peers import Peers
from .. import display
from ..invocation import Invocation
from ..node_socket import ask_if_running
from ..parser import Parser


def define(parser: Parser) -> None:
    parser.command("list", "List the hubs that may connect", list_peers)
    removal = parser.command("remove", "Shut a hub out, at once", remove)
    removal.add_argument("peer", metavar="ID", help="its id, a prefix of that, or its name")


def list_peers(cli: Invocation) -> None:
    peers = Peers(Path(locate())).all()
    status = ask_if_running("strixd_status")
    connected = status["connectedPeers"] if status else []
    rows = [
        (
            peer.node_id,
            peer.name,
            "connected" if peer.node_id in connected else "offline",
            peer.paired_at,
        )
        for peer in peers
    ]
    cli.show(
        {"peers": [{**to_json(peer), "connected": peer.node_id in connected} for peer in peers]},
        display.table(("ID", "NAME", "STATE", "PAIRED"), rows, {"connected": display.GREEN})
        if peers
        else "No hub is paired. Run `strix nodes add NAME` on one.",
    )


def remove(cli: Invocation) -> None:
    peer = Peers(Path(locate())).remove(cli.args.peer)
    ask_if_running("strixd_reload")
    cli.show(
        {"removed": True, "nodeId": peer.node_id},
        f"Removed {display.printable(peer.node_id)}. The sessions that it started go on.",
    )
