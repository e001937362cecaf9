"""`strixd stdio`: what a hub runs over ssh. It only carries bytes; strixd checks who calls."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading

from strixcore.client.connection import Connection, connect_if_running
from strixcore.formats.frames import STDIO_MARK
from strixcore.home import locate
from strixcore.limits import KIB

from ..invocation import Invocation
from ..node_socket import connect_node, socket_path, start_detached
from ..parser import Parser

_READ_BYTES = 120 * KIB


def define(parser: Parser) -> None:
    parser.add_argument("--enrol", metavar="HUB-ID", help="allow this hub, and exit")
    parser.add_argument("--name", default="", help="what to list the enrolled hub as")
    parser.runs(lambda cli: enrol(cli) if cli.args.enrol is not None else carry())


def enrol(cli: Invocation) -> None:
    from pathlib import Path

    from ...daemon.fleet.peers import Peers

    with contextlib.closing(_start_node()) as node:
        node_id = node.call("strixd_status")["nodeId"]
    Peers(Path(locate())).add(cli.args.enrol, cli.args.name)
    answer = json.dumps({"nodeId": node_id, "strixd": os.path.abspath(sys.argv[0])})
    _write_out(STDIO_MARK + answer.encode() + b"\n")


def carry() -> None:
    node = _start_node()
    node.request("strixd_link")
    node.receive()
    _write_out(STDIO_MARK)
    threading.Thread(target=_carry_in, args=(node.socket,), daemon=True).start()
    with contextlib.suppress(ConnectionError):
        while data := node.socket.recv(_READ_BYTES):
            _write_out(data)


def _carry_in(node: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, _READ_BYTES):
            node.sendall(data)
    with contextlib.suppress(OSError):
        node.shutdown(socket.SHUT_RDWR)


def _write_out(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _start_node() -> Connection:
    """Connect to strixd, and start it in the background first if need be."""
    if connection := connect_if_running(socket_path()):
        return connection
    from ..setup.service import Service

    service = Service()
    if (program := service.program) and program.exists():
        service.start(program)
        return connect_node()
    return start_detached()
