"""What a session starts with. Each of these beats the ones before it:

    the daemon's basics, the login, the caller's variables, Strix's own, the call's `env`

The last three are set again after the start-up files, which would otherwise have the last word.
"""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from strixcore.home import NODE_HOME

from .. import tasks
from .attributes import Attributes
from .dialects import dialect_of, reads_profile
from .login import Login, Logins
from .ssh_agents import SshAgents
from .variables import PAGERS_OFF, before_login, from_caller, user_shell

_AGENT = "SSH_AUTH_SOCK"
# A shell needs the captured login only to know its ssh agent, and does not wait long for that.
_SHELL_WAIT_SECONDS = 2
_SHELL_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


@dataclass(frozen=True, repr=False)
class Additions:
    """What one call adds to the login."""

    env: Mapping[str, str] = field(default_factory=dict)
    callers: Mapping[str, str] = field(default_factory=dict)
    """The caller's own variables, if it runs on this machine."""
    lasting: bool = False
    """Whether the caller may have been started days ago, so that the login knows better."""
    hub_id: str | None = None
    """On a node, the hub that calls."""


class Environment(NamedTuple):
    env: dict[str, str]
    forced: dict[str, str]
    """The part of `env` that start-up files must not change."""
    attributes: Attributes

    def for_command(self, shell: str, command: str) -> tuple[dict[str, str], str]:
        """Variables and a command for `shell -c`, which in some shells reads a start-up file."""
        kind = dialect_of(shell).name
        if kind not in ("zsh", "fish") and not (kind == "bash" and "BASH_ENV" in self.env):
            return self.env, command
        # Values travel in variables, since anyone can read a command line.
        saved: dict[str, str] = {}
        steps = []
        for name in filter(_SHELL_VARIABLE.fullmatch, self.forced):
            saved[copy := f"STRIX_FORCED_{len(saved)}"] = self.forced[name]
            steps.append(
                f'test "${name}" = "${copy}"; or set -gx {name} "${copy}" 2>/dev/null'
                if kind == "fish"
                else f'[[ ${{{name}-}} = "${copy}" ]] || \\builtin export {name}="${copy}"'
            )
        unset = "set -e" if kind == "fish" else "\\builtin unset"
        saved["STRIX_FORCED"] = "\n".join([*steps, " ".join([unset, "STRIX_FORCED", *saved])])
        return self.env | saved, f'builtin eval "$STRIX_FORCED"; {command}'


class Environments:
    """One for each daemon. Only one that was started `on_purpose` passes on all that it has."""

    def __init__(self, folder: Path, attributes: Attributes, *, on_purpose: bool) -> None:
        self.ssh_agents = SshAgents(folder / "ssh")
        self.file_limit = attributes.limits["RLIMIT_NOFILE"]
        self._basics = before_login(os.environ, on_purpose=on_purpose)
        self._attributes = attributes
        self._logins = Logins(self._before_capture)
        self._own: dict[str, str] = {}
        self._strix_folder: str | None = None

    def offer_strix(self, home: str, folder: str | None) -> None:
        """For a node: its sessions find `strix` in `folder`, and that finds this daemon."""
        self._own, self._strix_folder = {NODE_HOME: home}, folder
        if "STRIX_HOME" in self._basics:
            self._basics["STRIX_HOME"] = home

    async def for_command(self, shell: str, added: Additions, *, pagers: bool) -> Environment:
        """For `shell -c`, which gets what the start-up files would have given it."""
        login = await self._logins.get(shell)
        forced = _from_caller(added, login) | {_AGENT: self._agent(added, login)}
        forced |= self._own | self._path_with_strix(login.env | forced)
        forced |= ({} if pagers else PAGERS_OFF) | dict(added.env)
        return Environment(login.env | forced, forced, login.attributes)

    async def for_shell(self, shell: str, added: Additions) -> Environment:
        """For an interactive shell. One that reads the start-up files must not get them twice."""
        login, start = None, Login({**self._basics, "SHELL": shell}, self._attributes)
        if not reads_profile(shell):
            login = start = await self._logins.get(shell)
        elif added.lasting and added.callers:
            login = await self._logins.get(shell)
        elif not added.callers.get(_AGENT):
            with contextlib.suppress(TimeoutError), tasks.timeout(_SHELL_WAIT_SECONDS):
                login = await self._logins.get(shell)
        agent = {_AGENT: self._agent(added, login or start)}
        forced = _from_caller(added, login or start)
        # An rc file that starts an agent has put its keys in that one, not in the capture's.
        if added.callers.get(_AGENT) or (login and "SSH_AGENT_PID" not in login.env):
            forced |= agent
        path = self._path_with_strix(start.env | forced)
        forced |= self._own | (path if "PATH" in forced else {}) | dict(added.env)
        if self._strix_folder and "PATH" not in forced and dialect_of(shell).name != "other":
            # Some profiles set PATH anew, so our script adds the folder again after them.
            path["STRIX_BIN"] = self._strix_folder
        return Environment(start.env | path | agent | forced, forced, start.attributes)

    async def login_agent(self) -> str:
        """The stable path to the login's ssh agent, or if it has none to the owner's newest."""
        return self._agent(Additions(), await self._logins.get(user_shell()))

    def _path_with_strix(self, env: dict[str, str]) -> dict[str, str]:
        folder, path = self._strix_folder, env.get("PATH", "")
        return {"PATH": f"{folder}:{path}"} if folder and folder not in path.split(":") else {}

    def _before_capture(self, shell: str) -> Login:
        # With an agent in sight, an rc file does not start one more.
        agent = self.ssh_agents.newest()
        env = ({_AGENT: agent} if agent else {}) | self._basics | {"SHELL": shell}
        return Login(env, self._attributes)

    def _agent(self, added: Additions, login: Login) -> str:
        callers, logins = added.callers.get(_AGENT), login.env.get(_AGENT)
        if logins == self.ssh_agents.path_for():
            logins = None
        if added.hub_id:
            return self.ssh_agents.path_for_hub(added.hub_id, logins)
        if callers and self.ssh_agents.is_a_hubs(callers):
            return callers
        preferred = (logins, callers) if added.lasting else (callers, logins)
        return self.ssh_agents.path_for(*preferred)


def _from_caller(added: Additions, login: Login) -> dict[str, str]:
    given = from_caller(added.callers, lasting=added.lasting)
    if not added.lasting:
        return given
    lacking = {name: value for name, value in given.items() if name not in login.env}
    if "PATH" in given:
        # A desktop program's PATH is bare, so the login's folders stay behind it.
        folders = f"{given['PATH']}:{login.env['PATH']}".split(":")
        lacking["PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
    return lacking
