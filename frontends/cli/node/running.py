"""`strixd run`, `status` and `stop`: the node's own life."""

from __future__ import annotations

import contextlib
import os

from strixcore import __version__
from strixcore.home import locate

from .. import display
from ..invocation import Invocation
from ..node_socket import connect_node, start_detached, stop_node
from ..parser import Parser


def define_run(parser: Parser) -> None:
    parser.add_argument("--detach", action="store_true", help="leave it in the background")
    parser.runs(lambda cli: detach() if cli.args.detach else run(cli))


def detach() -> None:
    from strixcore.client.launch import KEEP_ENVIRONMENT

    os.environ.setdefault(KEEP_ENVIRONMENT, "1")
    start_detached().close()


def run(cli: Invocation) -> None:
    from ...daemon.node import PROCESS_NAME, run_node
    from ...runtime.process import Process

    home = locate()
    process = Process(home, PROCESS_NAME, detach=False)
    process.run(lambda: run_node(process, home))


def define_status(parser: Parser) -> None:
    parser.runs(status)


def status(cli: Invocation) -> None:
    with contextlib.closing(connect_node()) as connection:
        node = connection.call("strixd_status")
    relay = node["relay"] and f"{node['relay']} ({'online' if node['relayOnline'] else 'offline'})"
    text = display.fields(
        strixd="running",
        version=node["version"],
        pid=node["pid"],
        id=node["nodeId"],
        sessions=node["sessionCount"],
        hubs=f"{len(node['connectedPeers'])} connected",
        relay=relay or "none",
        account=node["email"] or "not signed in",
    )
    cli.show(node, text)
    if node["relayError"] and not cli.json:
        cli.say(display.printable(node["relayError"]))
    if node["version"] != __version__:
        cli.say(f"{__version__} is installed; `strixd service restart` runs it: sessions live on")


def define_stop(parser: Parser) -> None:
    parser.runs(stop)


def stop(cli: Invocation) -> None:
    stopped = stop_node()
    cli.show({"stopping": True, "wasRunning": stopped}, "stopped" if stopped else "not running")
