"""What a reverse tunnel may not lead to: Strix's own sockets and ports, and ssh agents.

Through our socket a node would have the owner's rights. A name or a link can come to mean something
else, so each connection is judged again by what it has reached, before any byte is sent.
"""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import socket
from collections.abc import Iterable
from pathlib import Path

from strixcore.engine import tasks
from strixcore.engine.shells.ssh_agents import SshAgents
from strixcore.errors import Forbidden
from strixcore.formats.addresses import Address
from strixcore.limits import TUNNEL_DIAL_SECONDS

from ...runtime import sockets

_DAEMONS_SOCKET = re.compile(r"(hub|daemon|keeper(-\d+)?)\.sock")
# Where agents are usually found, for those that no caller has shown us.
_AGENTS_SOCKET = re.compile(
    r"/(ssh-[^/]+/agent\.\d+|\.ssh/agent/[^/]+|S\.gpg-agent\.ssh|(keyring|gcr)/ssh"
    r"|ssh-agent(\.sock(et)?)?|openssh_agent|(\.1password|[^/]+\.1password/t)/agent\.sock"
    r"|com\.apple\.launchd\.[^/]+/Listeners)$"
)
_OWN_SOCKET, _AGENT = "one of Strix's own sockets", "an ssh agent"


class Targets:
    def __init__(self, home: Path, agents: SshAgents) -> None:
        self._home, self._agents = home, agents

    async def check(self, target: Address | str, agents: Iterable[str | None]) -> None:
        """For a new tunnel, whose server need not be up yet. `agents` are more to refuse."""
        if isinstance(target, str):
            self._check_path(target, target, agents)
        elif target.port in sockets.own_places():
            for host in await _addresses(target):
                _check_host(target, host)

    def check_connected(self, target: Address | str, connection: socket.socket) -> None:
        peer = connection.getpeername()
        if isinstance(target, str):
            # The name that the server bound, whatever links have led there.
            for path in (target, os.fsdecode(peer)):
                self._check_path(target, path, ())
        elif peer[1] in sockets.own_places():
            _check_host(target, peer[0])

    def _check_path(self, target: str, path: str, agents: Iterable[str | None]) -> None:
        if not path or "\0" in path:
            return
        real = Path(os.path.realpath(path))
        known = filter(None, [*agents, *self._agents.known(), os.environ.get("SSH_AUTH_SOCK")])
        if _AGENTS_SOCKET.search(str(real)) or any(_is_same(real, agent) for agent in known):
            raise _refusal(target, _AGENT, "`strix nodes set NAME --forward-agent` lends that")
        home = Path(os.path.realpath(self._home))
        own = [place for place in sockets.own_places() if isinstance(place, str)]
        if _has_other_names(real):
            own += map(str, (*home.glob("*.sock"), *home.glob("*/*.sock")))
        if real.is_relative_to(home) or _is_a_daemons(real) or any(_is_same(real, p) for p in own):
            raise _refusal(target, _OWN_SOCKET)


def _is_a_daemons(path: Path) -> bool:
    """Of any home. One with a long path was bound through a folder that has gone."""
    if not _DAEMONS_SOCKET.fullmatch(path.name):
        return False
    return os.path.exists(path.with_suffix(".lock")) or path.parent.name == "d"


def _has_other_names(path: Path) -> bool:
    try:
        return path.stat().st_nlink > 1
    except OSError:
        return False


def _is_same(real: Path, other: str) -> bool:
    try:
        return real == Path(os.path.realpath(other)) or os.path.samefile(real, other)
    except (OSError, ValueError):
        return False


async def _addresses(target: Address) -> list[str]:
    host = target.host or "127.0.0.1"
    with contextlib.suppress(OSError, UnicodeError), tasks.timeout(TUNNEL_DIAL_SECONDS):
        found = await tasks.offload(lambda: socket.getaddrinfo(host, target.port))
        return [str(address[0]) for *_, address in found]
    return []


def _check_host(target: Address, host: str) -> None:
    """For a port that is ours on this machine."""
    ip = ipaddress.ip_address(host)
    ip = getattr(ip, "ipv4_mapped", None) or ip
    if not (ip.is_loopback or ip.is_unspecified):
        try:
            with socket.socket(socket.AF_INET6 if ip.version == 6 else socket.AF_INET) as probe:
                probe.bind((str(ip), 0))
        except OSError:
            return
    raise _refusal(target, "one of Strix's own ports")


def _refusal(target: Address | str, what: str, step: str = "pick another target") -> Forbidden:
    return Forbidden("forbidden_target", f"{target} is {what}, which no node may reach; {step}")
