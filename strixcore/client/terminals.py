"""The library's methods that start, find and wait on sessions. Times are in seconds."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..formats.shapes import from_json
from ..limits import UNLIMITED
from ..results.reading import Matches
from ..results.restoring import Restored, RestoredAll
from ..results.sessions import (
    FleetSessions,
    NodeSessions,
    Pruned,
    RunResult,
    SessionView,
    Waited,
)
from .calls import Calls, milliseconds
from .commands import checked, run_to_end
from .following import wait_through_restarts
from .paging import every_machine, every_view
from .session import Session

Folder = str | os.PathLike[str] | None


class TerminalCalls(Calls):
    def run(
        self,
        command: str,
        *,
        cwd: Folder = None,
        node: str | None = None,
        env: Mapping[str, str] | None = None,
        name: str | None = None,
        timeout: float | None = None,
        check: bool = False,
        max_chars: int = UNLIMITED,
    ) -> RunResult:
        """Run a shell line in a new terminal, by default in the user's home.

        Raises `Unfinished` if it asks a question, outlasts `timeout` or is lost, and with
        `check`, `CommandFailed` if its status is not 0.
        """
        asked = _command(command, given_folder(cwd, node), env, timeout, max_chars)
        return checked(run_to_end(self.call, {**asked, "nodeId": node, "name": name})[0], check)

    def run_on(
        self,
        nodes: Sequence[str],
        command: str,
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        serial: bool = False,
        timeout: float | None = None,
        max_chars: int = UNLIMITED,
    ) -> list[RunResult]:
        """Run it on several machines (`["*"]` is every node). A failure is a result's `error`."""
        asked = _command(command, cwd, env, timeout, max_chars)
        return run_to_end(self.call, {**asked, "nodeIds": nodes, "serial": serial})

    def spawn(
        self,
        command: str | None = None,
        *,
        cwd: Folder = None,
        node: str | None = None,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        shell: str | None = None,
        cols: int | None = None,
        rows: int | None = None,
        keep_open: bool = False,
    ) -> Session:
        """Start a terminal, by default in this process's folder or in a node's home."""
        view = self.typed(
            SessionView,
            "sessions_spawn",
            execCmd=command,
            cwd=given_folder(cwd or (None if _is_remote(node) else "."), node),
            nodeId=node,
            name=name,
            env=env and dict(env),
            shell=shell,
            cols=cols,
            rows=rows,
            keepOpen=keep_open,
        )
        return Session(self, view)

    def session(self, reference: str, *, node: str | None = None) -> Session:
        """The session with this uuid, uuid prefix or name."""
        return Session(self, self.typed(SessionView, "sessions_get", uuid=reference, nodeId=node))

    def restore(
        self,
        session: Session | str,
        *,
        node: str | None = None,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
    ) -> Restored:
        """Start a lost or ended session again, as a new one. `cwd` is absolute, or from `~`."""
        uuid = session if isinstance(session, str) else session.uuid
        given = {"uuid": uuid, "nodeId": node, "cwd": cwd, "env": env and dict(env)}
        return self.typed(Restored, "sessions_restore", **given)

    def restore_all(self, node: str | None = None) -> RestoredAll:
        """Restore the shells and agents that were lost, on every machine or on one."""
        return self.typed(RestoredAll, "sessions_restore_all", nodeId=node)

    def sessions(self, node: str | None = None, *, all: bool = False) -> list[SessionView]:
        """A machine's live sessions, and those that ended last or `all` that are kept."""
        return [from_json(SessionView, view) for view in every_view(self.call, node, all)]

    def sessions_everywhere(self, *, all: bool = False) -> list[NodeSessions]:
        """As `sessions`, for every machine."""
        return from_json(FleetSessions, every_machine(self.call, all)).nodes

    def wait(
        self,
        sessions: Sequence[Session | str],
        pattern: str | None = None,
        *,
        cursors: Mapping[str, int] | None = None,
        idle: float | None = None,
        timeout: float | None = None,
        max_chars: int = UNLIMITED,
    ) -> Waited:
        """Wait for the first of several sessions. Pass back its `cursors` to go on."""
        awaited = {
            "uuids": [each if isinstance(each, str) else each.uuid for each in sessions],
            "cursors": cursors and dict(cursors),
            "pattern": pattern,
            "idleMs": None if idle is None else milliseconds(idle),
            "timeoutMs": milliseconds(timeout),
            "maxChars": max_chars,
        }
        return from_json(Waited, wait_through_restarts(self.call, awaited))

    def search(
        self,
        pattern: str,
        *,
        node: str | None = None,
        context: int = 0,
        max_matches: int | None = None,
    ) -> Matches:
        """The lines that a regular expression matches in all of a machine's sessions."""
        asked = {"nodeId": node, "context": context, "maxMatches": max_matches}
        return self.typed(Matches, "sessions_search", pattern=pattern, **asked)

    def prune(self, node: str | None = None) -> Pruned:
        """Remove a machine's ended sessions, with their output."""
        return self.typed(Pruned, "sessions_prune", nodeId=node)


def _command(
    command: str, cwd: str | None, env: Mapping[str, str] | None, timeout: float | None, most: int
) -> dict[str, Any]:
    limits = {"timeoutMs": milliseconds(timeout), "maxChars": most}
    return {"command": command, "cwd": cwd, "env": env and dict(env), **limits}


def _is_remote(node: str | None) -> bool:
    return node not in (None, "", "local")


def given_folder(cwd: Folder, node: str | None) -> str | None:
    if cwd is None or _is_remote(node):
        return None if cwd is None else os.fspath(cwd)
    return os.path.abspath(os.path.expanduser(cwd))
