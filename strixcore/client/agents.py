"""Coding agents. Every call rides out a restart of the hub, and takes effect once."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import BadRequest
from ..formats.shapes import from_json
from ..limits import DIFF_CHARS, UNLIMITED
from ..results.agents import Request, Turn
from ..results.worktrees import Diff, Fetched, Removed
from .calls import Calls, milliseconds
from .following import turn_through_restarts
from .terminals import Folder, given_folder
from .worktrees import WorktreeCalls


class Agent:
    """`turn` is the last that a call gave. A `timeout` is in seconds, and None is no limit."""

    def __init__(self, hub: WorktreeCalls, turn: Turn) -> None:
        self._hub, self.turn = hub, turn
        self.uuid, self.name = turn.uuid, turn.name

    def __repr__(self) -> str:
        return f"<Agent {self.turn.agent} {self.name or self.uuid}>"

    def ask(
        self, prompt: str | None = None, *, interrupt: bool = False, timeout: float | None = None
    ) -> Turn:
        """Deliver a prompt, and wait until its turn ends or the agent is blocked."""
        return self._call("agents_ask", timeout, prompt=prompt, interrupt=interrupt)

    def wait(self, *, after: str | None = None, timeout: float | None = None) -> Turn:
        """The turn's end, or a request. With a turn's `next` as `after`, the one that follows."""
        return self._call("agents_wait", timeout, after=after)

    def allow(self, request: Request | None = None, *, timeout: float | None = None) -> Turn:
        """Allow a request, for this once, and wait on. By default it is that of `turn`."""
        return self._answer(request, timeout, decision="allow")

    def deny(self, request: Request | None = None, *, timeout: float | None = None) -> Turn:
        return self._answer(request, timeout, decision="deny")

    def answer(
        self, text: str, request: Request | None = None, *, timeout: float | None = None
    ) -> Turn:
        """Answer a question with one of its options, or in other words."""
        return self._answer(request, timeout, text=text)

    def diff(self, *, stat: bool = False, path: Folder = None, max_chars: int = DIFF_CHARS) -> Diff:
        """All that it has changed since it started, committed or not."""
        return self._hub.diff_agent(self.uuid, stat=stat, path=path, max_chars=max_chars)

    def fetch(
        self,
        repo: Folder = None,
        *,
        branch: str | None = None,
        commit: bool = False,
        message: str | None = None,
    ) -> Fetched:
        """Bring its branch into `repo`: by default the one that it was sent, else our folder's."""
        return self._hub.fetch_agent(self.uuid, repo, branch=branch, commit=commit, message=message)

    def remove(self, *, force: bool = False) -> Removed:
        """End it and remove its worktree, unless work would be lost. Its branch stays."""
        return self._hub.remove_agent(self.uuid, force=force)

    def _answer(self, request: Request | None, timeout: float | None, **reply: str) -> Turn:
        if (request := request or self.turn.request) is None:
            raise BadRequest("no_request", "its last turn asked nothing; call wait() first")
        return self._call("agents_answer", timeout, requestId=request.id, **reply)

    def _call(self, operation: str, timeout: float | None, **arguments: Any) -> Turn:
        self.turn = _turn(self._hub, operation, timeout, uuid=self.uuid, **arguments)
        return self.turn


class AgentCalls(WorktreeCalls):
    def start_agent(
        self,
        agent: str,
        prompt: str | None = None,
        *,
        cwd: Folder = None,
        name: str | None = None,
        node: str | None = None,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        worktree: str | None = None,
        base: str | None = None,
        repo: Folder = None,
        timeout: float | None = None,
    ) -> Agent:
        """Start it, and wait until it is ready or blocked; with a prompt, for that turn."""
        asked = {
            "agent": agent,
            "prompt": prompt,
            "cwd": (cwd and os.fspath(cwd)) if repo else given_folder(cwd, node) or "~",
            "worktree": worktree,
            "base": base,
            "repo": repo and given_folder(repo, None),
            "name": name,
            "nodeId": node,
            "args": list(args),
            "env": env and dict(env),
        }
        return Agent(self, _turn(self, "agents_start", timeout, **asked))

    def agent(self, reference: str, *, node: str | None = None) -> Agent:
        """The agent in the session of that name or uuid, however it was started."""
        asked = {"uuid": reference, "nodeId": node, "maxChars": UNLIMITED}
        return Agent(self, self.typed(Turn, "agents_get", **asked))

    def wait_for_agents(
        self,
        agents: Sequence[Agent | str],
        *,
        after: str | None = None,
        timeout: float | None = None,
    ) -> Turn:
        """The first to end a turn or be blocked. Pass its `next` back as `after`."""
        uuids = [each if isinstance(each, str) else each.uuid for each in agents]
        turn = _turn(self, "agents_wait", timeout, uuids=uuids, after=after)
        for each in agents:
            if isinstance(each, Agent) and each.uuid == turn.uuid:
                each.turn = turn
        return turn


def _turn(hub: Calls, operation: str, timeout: float | None, /, **arguments: Any) -> Turn:
    asked = {**arguments, "timeoutMs": milliseconds(timeout)}
    return from_json(Turn, turn_through_restarts(hub.call, operation, asked))
