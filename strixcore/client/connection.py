"""A blocking connection to a daemon's Unix socket.

The CLI imports this on every run, so it imports almost nothing.
"""

from __future__ import annotations

import os
import socket
import sys
import time
from contextvars import ContextVar

from ..errors import HubUnavailable
from ..formats import frames
from ..home import HUB_SERVICE, NODE_SOCKET, at_socket_path, locate, own_socket
from ..limits import UNLIMITED
from ..system import PORTABLE, widen

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

_GREETING_SECONDS = 15
# Past a call's deadline, a daemon that is still at work on a long answer greets within this.
_LATE_GREETING_SECONDS = 2.5
_LATE_SECONDS = 0.5
_NODE_RESTART_SECONDS = 5
_START_TRIES = 3
_NEVER = float("inf")
# Only these are sent the caller's variables.
_STARTS_SESSIONS = frozenset(
    {"agents_start", "sessions_begin", "sessions_pipe", "sessions_run", "sessions_spawn"}
    | {"sessions_restore", "sessions_restore_all"}
)


class ConnectionLost(HubUnavailable):
    """The daemon went away in the middle of a call."""

    def __init__(self, *, unread: bool = False) -> None:
        self.unread = unread
        """It had not read all that was sent, so a request cannot have taken effect."""
        super().__init__(
            "connection_lost",
            "the connection ended during the call, which may or may not have taken effect; "
            "sessions live on, so look with `strix sessions list`",
        )


_deadline: ContextVar[float | None] = ContextVar("deadline", default=None)


class answered_within:  # noqa: N801
    """In this block, a daemon that has frozen is given up on soon after so many milliseconds.

    None is no limit. The outermost block counts, since a long wait may be made of short calls.
    """

    def __init__(self, milliseconds: object) -> None:
        self._deadline = _deadline.get()
        if self._deadline is None:
            self._deadline = _NEVER
            if isinstance(milliseconds, int | float) and 0 <= milliseconds < UNLIMITED / 2:
                self._deadline = time.monotonic() + milliseconds / 1000

    def __enter__(self) -> None:
        self._token = _deadline.set(self._deadline)

    def __exit__(self, *exception: object) -> None:
        _deadline.reset(self._token)


def _seconds_left() -> float | None:
    deadline = _deadline.get()
    return None if deadline in (None, _NEVER) else max(0, (deadline or 0) - time.monotonic())


class Connection:
    """One call at a time, or one stream."""

    def __init__(self, path: str, caller: str = "cli") -> None:
        """Raises `OSError` if nothing listens there."""
        self.client = os.urandom(12).hex()
        """Tells an adopter's own input from everyone else's."""
        self._caller, self._path = caller, path
        self._frames = frames.FrameReader(replies=True)
        self.socket = socket.socket(socket.AF_UNIX)
        try:
            left = _seconds_left()
            patience = _GREETING_SECONDS if left is None else left + _LATE_GREETING_SECONDS
            self._connect(min(patience, _GREETING_SECONDS))
            self.greeting = self.receive()
            """The daemon's `pid` and `version`."""
            self.socket.settimeout(None)
        except ConnectionLost:
            self.close()
            raise ConnectionRefusedError from None
        except (TimeoutError, BlockingIOError):
            self.close()
            raise HubUnavailable(
                "not_answering",
                f"the daemon at {path} does not answer; end it (its pid is in the .lock file "
                "beside the socket) and try again: sessions live on",
            ) from None
        except BaseException:
            self.close()
            raise

    def _connect(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while True:
            self.socket.settimeout(seconds)
            widen(self.socket)
            try:
                return at_socket_path(self._path, self.socket.connect)
            except ConnectionRefusedError:
                # macOS says this of a full backlog too.
                if not (PORTABLE and _is_locked(self._path.removesuffix(".sock") + ".lock")):
                    raise
            if time.monotonic() > deadline:
                raise TimeoutError
            time.sleep(0.02)
            self.socket.close()
            self.socket = socket.socket(socket.AF_UNIX)

    def call(self, operation: str, arguments: object = None) -> dict[str, Any]:
        self.request(operation, arguments)
        result: dict[str, Any] = frames.parse_message(self.receive_reply())["result"]
        return result

    def receive_reply(self) -> bytes:
        """A daemon keeps a call's deadline itself, so here it is only asked for a sign of life."""
        if _seconds_left() is None:
            return self.receive_frame()[1]
        while (frame := self.next_frame()) is None:
            self.socket.settimeout((_seconds_left() or 0) + _LATE_SECONDS)
            try:
                self.fill()
            except TimeoutError:
                if another := connect_if_running(self._path):
                    another.close()
            finally:
                self.socket.settimeout(None)
        return frame[1]

    def request(self, operation: str, arguments: object = None) -> None:
        """Send a request and leave the reply, or the stream, to be read."""
        request = {"v": frames.VERSION, "op": operation, "args": arguments or {}}
        who = {"caller": self._caller, "client": self.client}
        self.send({**request, **who, **own_environment(operation)})

    def send(self, message: object) -> None:
        self._send(frames.pack_message(message))

    def send_data(self, data: bytes) -> None:
        self._send(frames.pack(frames.DATA, data))

    def receive(self) -> dict[str, Any]:
        """The next message. An error that the daemon sent is raised."""
        return frames.parse_message(self.receive_frame()[1])

    def receive_frame(self) -> tuple[int, bytes]:
        while (frame := self.next_frame()) is None:
            self.fill()
        return frame

    def next_frame(self) -> tuple[int, bytes] | None:
        """A frame that has already arrived."""
        return self._frames.next_frame()

    def fill(self) -> None:
        """Read once. It does not block if `select` says that the socket is readable."""
        try:
            data = self.socket.recv(120 * 1024)
        except ConnectionError:
            raise ConnectionLost(unread=True) from None
        if not data:
            raise ConnectionLost
        self._frames.feed(data)

    def await_end(self) -> None:
        """Return once the daemon has closed the connection."""
        try:
            while True:
                self.fill()
        except ConnectionLost:
            return

    def close(self) -> None:
        self.socket.close()

    def _send(self, data: bytes) -> None:
        try:
            self.socket.sendall(data)
        except ConnectionError:
            raise ConnectionLost(unread=True) from None


def own_environment(operation: str) -> dict[str, object]:
    """What a request says of this process. It is no argument, so it is not logged or passed on."""
    agent: dict[str, object] = {"sshAgent": os.environ.get("SSH_AUTH_SOCK")}
    return {**agent, "variables": dict(os.environ)} if operation in _STARTS_SESSIONS else agent


def _is_locked(path: str) -> bool:
    import fcntl

    try:
        with open(path, "rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def connect_if_running(path: str, caller: str = "cli") -> Connection | None:
    try:
        return Connection(path, caller)
    except (FileNotFoundError, ConnectionError):
        return None
    except OSError as error:
        raise HubUnavailable(
            "cannot_connect", f"{path}: {error.strerror}; check who owns it, or set STRIX_HOME"
        ) from None


def stop_if_running(path: str, operation: str, arguments: object = None) -> bool:
    """Return once the daemon has gone. False if none was running."""
    if not (connection := connect_if_running(path)):
        return False
    try:
        connection.call(operation, arguments)
        # A daemon never closes this connection, so its end is the process's.
        connection.await_end()
    except ConnectionLost:
        pass
    finally:
        connection.close()
    return True


def connect_hub(home: str | None = None, caller: str = "cli") -> Connection:
    """Connect to the hub, and start it first if need be. In a node's session, to that node."""
    path = own_socket(locate(home))
    if connection := connect_if_running(path, caller):
        return connection
    if os.path.basename(path) == NODE_SOCKET:
        return _await_node(path, caller)
    return start_daemon("hub", path, caller)


def _await_node(path: str, caller: str) -> Connection:
    """It may be restarting. Starting one that its owner has stopped would let hubs in again."""
    deadline = time.monotonic() + _NODE_RESTART_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.1)
        if connection := connect_if_running(path, caller):
            return connection
    raise node_not_running()


def node_not_running() -> HubUnavailable:
    return HubUnavailable(
        "not_running", "strixd is not running; start it: `strixd service install`, or `strixd run`"
    )


def start_daemon(kind: Literal["hub", "node"], path: str, caller: str = "cli") -> Connection:
    """Start the daemon whose socket is `path`, and connect to it."""
    import fcntl

    from .launch import launch

    home = os.path.dirname(path)
    folder = os.open(home, os.O_RDONLY)
    try:
        # Callers that race take turns, so one starts it and the rest find it.
        fcntl.flock(folder, fcntl.LOCK_EX)
        if connection := connect_if_running(path, caller):
            return connection
        # Only a hub that the service manager starts is started again after a crash.
        if kind == "hub" and os.path.exists(os.path.join(home, HUB_SERVICE)):
            failure = launch("strix_frontends.cli.setup.service", [home])
            if connection := connect_if_running(path, caller):
                return connection
            if failure:
                print(f"strix: {failure}", file=sys.stderr)
        for _ in range(_START_TRIES):
            said = launch(f"strix_frontends.daemon.{kind}", [home])
            if connection := connect_if_running(path, caller):
                if said:
                    print(f"strix: {said}", file=sys.stderr)
                return connection
            # One that cannot start says why. One that says nothing was killed.
            if said:
                break
    finally:
        os.close(folder)
    log = "`strix hub logs`" if kind == "hub" else f"{home}/daemon.log"
    cause = said.splitlines()[-1] if said else f"{log} may say why"
    raise HubUnavailable(f"{kind}_unavailable", f"the {kind} did not start: {cause}")
