"""The hub part that serves MCP over HTTP, and keeps `mcp.port` and `mcp.token`.

No trouble with those files keeps the hub from starting, since sessions do not need them.
"""

from __future__ import annotations

import contextlib
import hmac
import logging
import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from strixcore.engine import tasks
from strixcore.engine.caller import Caller
from strixcore.engine.ops.hub import Endpoint
from strixcore.errors import BadRequest, Unavailable
from strixcore.formats import stored

from ..mcp_http.route import McpRoute, is_token, new_token
from ..mcp_http.tools import MCP
from ..runtime import sockets
from ..runtime.site import Site
from .access.auditor import Auditor
from .access.keyring import Keyring
from .daemon import Daemon

DEFAULT_PORT = 7843

_log = logging.getLogger(__name__)


class McpEndpoint:
    def __init__(self, home: Path, keyring: Keyring) -> None:
        self._keyring = keyring
        self._caller = Caller("mcp", MCP)
        self._token_file = home / "mcp.token"
        port_file = home / "mcp.port"
        asked = _asked_port()
        old_port = int(_read(port_file, _is_port) or 0)
        old_token = _read(self._token_file, is_token)

        self.socket, taken = _bind_first_free(asked, old_port or (DEFAULT_PORT * (asked is None)))
        self.port: int = self.socket.getsockname()[1]
        # Clients may have sent their token to whoever holds our old port.
        exposed = old_port in taken
        self._token = new_token() if exposed or not old_token else old_token
        if taken:
            advice = _AFTER_EXPOSURE if exposed else ""
            _say(f"port {taken[0]} is taken, so MCP is on port {self.port}{advice}")
        # The token goes first: a crash in between then leads to one more rotation, not to none.
        if self._token != old_token:
            _publish(self._token_file, self._token)
        if self.port != old_port:
            _publish(port_file, str(self.port))
        with contextlib.suppress(OSError):
            self._token_file.chmod(0o600)

    def identify(self, token: str) -> Caller | None:
        if hmac.compare_digest(token.encode(), self._token.encode()):
            return self._caller
        return self._keyring.identify(token)

    def full_token(self) -> tuple[str, tasks.Latch]:
        """The token in `mcp.token`, and what fires when it is replaced."""
        return self._token, self._caller.revoked

    def rotate_token(self) -> None:
        token = new_token()
        stored.write_file(self._token_file, token.encode())
        self._caller.revoked.fire()
        self._token, self._caller = token, Caller("mcp", MCP)


_AFTER_EXPOSURE = (
    ", with a new token. Run `strix register --http` again if you use it, and replace any "
    "named tokens"
)


async def start(daemon: Daemon) -> None:
    """Later parts register routes of their own with `services[Site]`."""
    dispatcher = daemon.dispatcher
    endpoint = McpEndpoint(daemon.home, dispatcher.service(Keyring))
    auditor = dispatcher.service(Auditor)
    site = Site(lambda error: auditor.record_refusal(MCP, error))
    dispatcher.front_ends[MCP.name] = MCP
    site.register(McpRoute(dispatcher, endpoint.identify).serve, "mcp")
    dispatcher.services.update({Endpoint: endpoint, McpEndpoint: endpoint, Site: site})
    daemon.process.stopping.listen(sockets.Listener(endpoint.socket, site.serve).close)


def _asked_port() -> int | None:
    text = os.environ.get("STRIX_MCP_PORT", "").strip()
    if text and not _is_port(text):
        raise BadRequest(
            "bad_port", f"STRIX_MCP_PORT is {text[:20]!r}; set it to a port, or to 0 for any"
        )
    return int(text) if text else None


def _is_port(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 5 and int(text) < 2**16


def _bind_first_free(*ports: int | None) -> tuple[socket.socket, list[int]]:
    """A socket on one of these ports or else on any, and the ports that could not be had."""
    taken: list[int] = []
    for port in dict.fromkeys(filter(None, ports)):
        try:
            return sockets.bind_tcp("127.0.0.1", port), taken
        except OSError:
            taken.append(port)
    return sockets.bind_tcp("127.0.0.1", 0), taken


def _read(path: Path, is_valid: Callable[[str], bool]) -> str | None:
    """The file's one word. A file that holds anything else is set aside."""
    try:
        text = path.read_text("utf-8-sig", "replace").strip()
        if is_valid(text):
            return text
        fault = "is not as the hub wrote it"
    except FileNotFoundError:
        return None
    except OSError as error:
        fault = f"cannot be read ({error.strerror})"
    aside = path.with_name(f"{path.name}.damaged")
    with contextlib.suppress(OSError):
        path.replace(aside)
    _say(f"{path} {fault}, so it is now {aside.name}; MCP clients need the new {path.name}")
    return None


def _publish(path: Path, text: str) -> None:
    try:
        stored.write_file(path, text.encode())
    except Unavailable as error:
        # A stale port would send clients to a stranger, and a stale token would come back to life.
        with contextlib.suppress(OSError):
            path.unlink()
        _say(f"MCP over HTTP needs {error.message}, then run `strix hub restart`")


def _say(text: str) -> None:
    """Tell whoever is starting the hub, as well as the log."""
    _log.warning("%s", text)
    if not any(type(each) is logging.StreamHandler for each in logging.root.handlers):
        print(text, file=sys.stderr)
