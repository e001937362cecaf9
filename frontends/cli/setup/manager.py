"""The two daemons that can be a service, and what they need of a service manager."""

from __future__ import annotations

import abc
import subprocess
from dataclasses import dataclass
from pathlib import Path

from strixcore.client.launch import KEEP_ENVIRONMENT
from strixcore.errors import Unavailable
from strixcore.home import HUB_SERVICE, HUB_SOCKET, NODE_SOCKET

_ANSWER_SECONDS = 60
# A service has none of the shell's variables, and these decide how the relay is reached.
_NETWORK = frozenset({"HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"})


@dataclass(frozen=True)
class Role:
    noun: str
    label: str
    """Its name in the service manager."""
    program: str
    arguments: str
    """They run it in the foreground."""
    command: str
    """The one that installs, restarts and removes the service."""
    record: str
    socket: str
    status: str
    stop: tuple[str, dict[str, bool]]
    carried: frozenset[str]
    """The variables that the service takes from the shell that installs it."""
    settings: dict[str, str]

    @property
    def mark(self) -> str:
        return f"Written by `{self.command} install`"


NODE = Role(
    noun="node",
    label="strixd",
    program="strixd",
    arguments="run",
    command="strixd service",
    record="service.json",
    socket=NODE_SOCKET,
    status="strixd_status",
    stop=("strixd_stop", {}),
    carried=_NETWORK,
    settings={},
)
HUB = Role(
    noun="hub",
    label="strix-hub",
    program="strix",
    arguments="hub start --foreground",
    command="strix hub service",
    record=HUB_SERVICE,
    socket=HUB_SOCKET,
    status="hub_status",
    stop=("hub_stop", {"confirm": True}),
    # The PATH is for ssh and its ProxyCommand. Sessions get the login's, as under any other hub.
    carried=_NETWORK | {"PATH", "STRIX_MCP_PORT"},
    settings={KEEP_ENVIRONMENT: "0"},
)


class Manager(abc.ABC):
    name: str
    file: Path
    """The unit or the property list."""

    @abc.abstractmethod
    def is_up(self) -> bool:
        """Whether it runs for this user. In a container it is often only installed."""

    @abc.abstractmethod
    def describe(self, program: Path, environment: dict[str, str]) -> bytes:
        """The file's content, which holds the role's `mark`."""

    @abc.abstractmethod
    def home_setting(self, home: str) -> bytes:
        """The part of the file that names Strix's home."""

    @abc.abstractmethod
    def enable(self) -> None:
        """Have the file take effect, without starting anything."""

    @abc.abstractmethod
    def remove(self) -> None:
        """Stop the service, and delete its file."""

    @abc.abstractmethod
    def start(self, *, again: bool) -> None: ...

    @abc.abstractmethod
    def pid(self) -> int | None: ...

    @abc.abstractmethod
    def logout_warning(self) -> str | None:
        """Why the daemon would stop when its user logs out, and what to do."""

    def stay_after_logout(self) -> None:  # noqa: B027
        """Do what can be done about that."""


def ask(*command: str, env: dict[str, str] | None = None) -> str | None:
    """A manager's answer, or None if it gives none."""
    try:
        return order(*command, env=env)
    except Unavailable:
        return None


def order(*command: str, env: dict[str, str] | None = None) -> str:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=env,
            timeout=_ANSWER_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    else:
        if done.returncode == 0:
            return done.stdout
        cause = done.stderr.strip() or f"status {done.returncode}"
    raise Unavailable("service_failed", f"`{' '.join(command)}` failed: {cause}")
