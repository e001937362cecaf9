"""Reaching the strixd of this home, which may not be running."""

from __future__ import annotations

import contextlib
import os

from strixcore.client.connection import (
    Connection,
    connect_if_running,
    node_not_running,
    start_daemon,
    stop_if_running,
)
from strixcore.home import NODE_SOCKET, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def socket_path() -> str:
    return os.path.join(locate(), NODE_SOCKET)


def connect_node() -> Connection:
    if connection := connect_if_running(socket_path()):
        return connection
    raise node_not_running()


def start_detached() -> Connection:
    return start_daemon("node", socket_path())


def stop_node() -> bool:
    return stop_if_running(socket_path(), "strixd_stop")


def ask_if_running(operation: str) -> dict[str, Any] | None:
    if connection := connect_if_running(socket_path()):
        with contextlib.closing(connection):
            return connection.call(operation)
    return None
