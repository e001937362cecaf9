"""Every machine and its sessions, kept up to date."""

from __future__ import annotations

import contextlib
import dataclasses
import socket
import threading
from collections.abc import Callable
from typing import Self

from ..errors import HubUnavailable, StrixError
from ..formats.shapes import from_json
from ..results.sessions import SessionView
from ..results.watching import FleetChanges, Machine
from .calls import Calls
from .connection import Connection
from .paging import rank

_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.2, 10


class LiveFleet:
    """Its attributes change only in `update`. `select` finds it readable when that has news.

    A thread reads the stream, so that starting a hub never blocks the caller's loop, and the
    descriptor stays the same across restarts.
    """

    def __init__(self, connect: Callable[[], Connection], background: bool) -> None:
        self.machines: list[Machine] = []
        """The hub's own, then the nodes by name."""
        self.sessions: list[SessionView] = []
        """Those that want attention first. One that is only as last known is `unreachable`."""
        self.loaded = False
        """Every machine that can be reached has listed its sessions."""
        self.error: StrixError | None = None
        """Why the hub is out of reach, while it is."""
        self._connect, self._background = connect, background
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._machines: list[Machine] = []
        self._views: dict[str | None, dict[str, SessionView]] = {}
        self._error: StrixError | None = None
        self._has_news = False
        self._connection: Connection | None = None
        self._readable, self._writable = socket.socketpair()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def fileno(self) -> int:
        return self._readable.fileno()

    def update(self, timeout: float | None = 0) -> bool:
        """Take in what has changed, waiting so long for it. False if there was nothing.

        It raises an error that no new try would mend, such as that of a hub that is too old.
        """
        if not self._error or isinstance(self._error, HubUnavailable):
            self._readable.settimeout(timeout)
            try:
                self._readable.recv(1)
            except (BlockingIOError, TimeoutError):
                return False
        with self._lock:
            self._has_news, self.error = False, self._error
            self.machines = self._machines
            views = {node_id: list(its.values()) for node_id, its in self._views.items()}
        if self.error and not isinstance(self.error, HubUnavailable):
            raise self.error
        reachable = {each.node_id for each in self.machines if not (each.last_error or self.error)}
        self.loaded = bool(self.machines) and not self.error and reachable <= views.keys()
        sessions = [
            view if node_id in reachable or view.exited else _unreachable(view)
            for node_id, its in views.items()
            for view in its
        ]
        sessions.sort(key=lambda view: rank(view.attention, view.liveness, view.created_at))
        self.sessions = sessions
        return True

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._connection:
                with contextlib.suppress(OSError):
                    self._connection.socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._readable.close()
        self._writable.close()

    def _follow(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                with contextlib.closing(self._connect()) as connection:
                    with self._lock:
                        self._connection = connection
                    connection.request("fleet_watch", {"background": self._background})
                    while not self._closed.is_set():
                        self._merge(from_json(FleetChanges, connection.receive()["result"]))
                        pause = 0
            except StrixError as error:
                with self._lock:
                    self._error = error
                    self._announce()
                if not isinstance(error, HubUnavailable):
                    return
                pause = min(2 * pause or _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS)

    def _merge(self, changes: FleetChanges) -> None:
        with self._lock:
            self._error = None
            if changes.machines is not None:
                self._machines = changes.machines
                for removed in self._views.keys() - {each.node_id for each in changes.machines}:
                    del self._views[removed]
            else:
                if changes.whole:
                    self._views[changes.node_id] = {}
                views = self._views[changes.node_id]
                views.update((view.uuid, view) for view in changes.sessions)
                for uuid in changes.gone:
                    del views[uuid]
            self._announce()

    def _announce(self) -> None:
        if not self._has_news:
            self._has_news = True
            self._writable.send(b"!")


def _unreachable(view: SessionView) -> SessionView:
    return dataclasses.replace(view, liveness="unreachable", process_alive=None)


class WatchCalls(Calls):
    def watch(self, *, background: bool = False) -> LiveFleet:
        """A live list of all machines and sessions. In the `background`, output is no change."""
        return LiveFleet(self.open_connection, background)
