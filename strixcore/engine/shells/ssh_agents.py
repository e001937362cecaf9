"""Stable paths for `SSH_AUTH_SOCK`, which go on working when the agent behind one is replaced.

They are symbolic links, so they work while the daemon is down, and the next daemon finds them:

    NAME       what sessions are given. It leads to NAME.own's agent while that lives, or to newest
    NAME.own   the agent that those sessions prefer
    NAME.hub   on a node, the hub that those sessions belong to
    newest     the living agent that the owner showed last

A hub's sessions take the first of: the agent that it forwards, their own, the one that its ssh
brought, and newest. A hub's agent never becomes newest, or another session's own.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from pathlib import Path

_NEWEST = "newest"
_OWN, _HUB = ".own", ".hub"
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
        self._forwarded: set[str] = set()
        self._brought: dict[str, str] = {}
        """By the digest of a hub's id, as `_forwarded` is."""

    def path_for(self, *agents: str | None) -> str:
        """The path for a session whose own agent is the first of these that lives."""
        own = [real for agent in agents if agent and (real := self._resolved(agent))]
        if not own:
            return str(self._folder / _NEWEST)
        chosen = next(filter(_is_alive, own), own[0]) if own[1:] else own[0]
        name = _digest(chosen)
        stored = self._link(name + _OWN, chosen) and self._link(name, chosen)
        self.refresh()
        return str(self._folder / name) if stored else chosen

    def path_for_hub(self, hub_id: str, agent: str | None) -> str:
        """The path for a session that this hub starts, and whose login has this agent."""
        own = agent and self._resolved(agent)
        name = _digest(f"{hub_id} {own}")
        if own:
            self._link(name + _OWN, own)
        self._link(name + _HUB, _digest(hub_id))
        self.refresh()
        return str(self._folder / name)

    def is_a_hubs(self, path: str) -> bool:
        """Whether `path_for_hub` gave this."""
        folder, name = os.path.split(path)
        return folder == str(self._folder) and name + _HUB in self._links

    def bring(self, hub_id: str, agent: str) -> None:
        """A hub has come by an ssh that forwards this agent."""
        if os.path.isabs(agent) and "\0" not in agent:
            self._brought[_digest(hub_id)] = os.path.realpath(agent)
            self.refresh()

    def free_socket_for(self, hub_id: str) -> str:
        """Where to listen for the agent that a hub forwards."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        (path := self._folder / _digest(hub_id)).unlink(missing_ok=True)
        return str(path)

    def set_forwarded(self, hub_id: str, listening: bool) -> None:
        (self._forwarded.add if listening else self._forwarded.discard)(_digest(hub_id))
        self.refresh()

    def known(self) -> set[str]:
        """Every agent that the owner or a login has had, of those that we remember."""
        return {*self._shown, *(to for name, to in self._links.items() if name.endswith(_OWN))}

    def show(self, agent: str) -> None:
        """The owner has called with this agent."""
        if (real := self._resolved(agent)) and [real] != self._shown[:1] and _is_alive(real):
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
        paths = {os.path.splitext(name)[0] for name in self._links if name.endswith((_OWN, _HUB))}
        for name in paths:
            agent = own.get(name + _OWN)
            self._link(name, self._target(name, agent if agent in alive else None))
        dead = [name for name, agent in own.items() if agent not in alive]
        for name in dead[:-_REMEMBERED]:
            self._unlink(name)

    def forget_unused(self) -> None:
        """For when no session lives."""
        for name in [name for name, target in self._links.items() if target == _NEWEST]:
            self._unlink(name)
            self._unlink(name + _OWN)
            self._unlink(name + _HUB)

    def _target(self, name: str, living_own: str | None) -> str:
        hub = self._links.get(name + _HUB, "")
        if hub in self._forwarded:
            return hub
        if not living_own and (brought := self._brought.get(hub)):
            # Trying it would cross the network, and sshd removes it when its login ends.
            return brought if os.path.exists(brought) else _NEWEST
        return living_own or _NEWEST

    def _resolved(self, agent: str) -> str | None:
        """People link a fixed name to `$SSH_AUTH_SOCK`, which followed late could be a circle."""
        if not os.path.isabs(agent) or "\0" in agent:
            return None
        real = os.path.realpath(agent)
        is_ours = os.path.dirname(real) == os.path.realpath(self._folder)
        unusable = is_ours or os.path.basename(real) == _NEWEST or real in self._brought.values()
        return None if unusable else real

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
