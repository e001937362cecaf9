"""Stable paths for `SSH_AUTH_SOCK`, which go on working when the agent behind one is replaced.

They are symbolic links, so they work while the daemon is down, and the next daemon finds them:

    NAME       what sessions are given. It leads to NAME.own's agent while that lives, or to newest
    NAME.own   the agent that those sessions prefer
    newest     the living agent that the owner showed last
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from pathlib import Path

_NEWEST = "newest"
_OWN = ".own"
_REMEMBERED = 16
# A socket's path holds 104 bytes on macOS, and a link's name takes 9.
_LONGEST_FOLDER = 94


class SshAgents:
    def __init__(self, folder: Path) -> None:
        self._folder = _within_reach(folder)
        self._links: dict[str, str] = {}
        with contextlib.suppress(OSError):
            self._links = {
                link.name: os.readlink(link) for link in self._folder.iterdir() if link.is_symlink()
            }
        self._shown = [self._links[_NEWEST]] if _NEWEST in self._links else []
        """The owner's agents, newest first."""

    def point(self, group: str, agent: str) -> str:
        """The path for the sessions of `group`, which from now on leads to the socket `agent`."""
        name = _digest(group)
        stored = self._link(name + _OWN, agent) and self._link(name, agent)
        self.refresh()
        return str(self._folder / name) if stored else agent

    def path_for(self, *agents: str | None) -> str:
        """The path for a session whose own agent is the first of these that lives."""
        own = [real for agent in agents if agent and (real := _resolved(agent))]
        if not own:
            return str(self._folder / _NEWEST)
        chosen = next(filter(_is_alive, own), own[0]) if own[1:] else own[0]
        return self.point(chosen, chosen)

    def show(self, agent: str) -> None:
        """The owner has called with this agent."""
        if (real := _resolved(agent)) and [real] != self._shown[:1] and _is_alive(real):
            self._shown = [real, *(each for each in self._shown if each != real)][:_REMEMBERED]
            self.refresh()

    def newest(self) -> str | None:
        """The stable path to the owner's newest agent, if one lives."""
        self.refresh()
        return path if _is_alive(path := self.path_for()) else None

    def refresh(self) -> None:
        """Turn the paths whose agent has died to one that lives, and back when it returns."""
        own = {name: agent for name, agent in self._links.items() if name.endswith(_OWN)}
        known = list(dict.fromkeys([*self._shown, *own.values()]))
        alive = list(filter(_is_alive, known[1:]))
        # The newest is tried only if there is a choice, since it may lie across a network.
        alive += [agent for agent in known[:1] if not alive or _is_alive(agent)]
        if newest := next((agent for agent in self._shown if agent in alive), None):
            self._link(_NEWEST, newest)
        self._shown = [agent for agent in self._shown if agent in alive]
        for name, agent in own.items():
            self._link(name.removesuffix(_OWN), agent if agent in alive else _NEWEST)
        dead = [name for name, agent in own.items() if agent not in alive]
        for name in dead[:-_REMEMBERED]:
            self._unlink(name)

    def forget_unused(self) -> None:
        """For when no session lives."""
        for name in [name for name, target in self._links.items() if target == _NEWEST]:
            self._unlink(name)
            self._unlink(name + _OWN)

    def _link(self, name: str, target: str) -> bool:
        if self._links.get(name) != target:
            draft = self._folder / "new"
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                draft.unlink(missing_ok=True)
                draft.symlink_to(target)
                draft.replace(self._folder / name)
            except OSError:
                return False
            self._links[name] = target
        return True

    def _unlink(self, name: str) -> None:
        self._links.pop(name, None)
        with contextlib.suppress(OSError):
            (self._folder / name).unlink()


def _resolved(agent: str) -> str | None:
    """People link a fixed name to `$SSH_AUTH_SOCK`. Followed late, that could lead in a circle."""
    if not os.path.isabs(agent):
        return None
    try:
        real = os.path.realpath(agent)
    except ValueError:
        return None
    return None if os.path.basename(real) == _NEWEST else real


def _is_alive(agent: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(agent)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


def _within_reach(folder: Path) -> Path:
    """A folder whose links are short enough to connect to."""
    if len(os.fsencode(folder)) > _LONGEST_FOLDER:
        short = Path(f"/tmp/strix-{os.getuid()}-{_digest(str(folder))}")
        with contextlib.suppress(OSError):
            short.mkdir(mode=0o700, exist_ok=True)
            status = short.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o077:
                return short
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
