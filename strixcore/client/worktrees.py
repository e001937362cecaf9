"""The library's methods for what agents have changed, and for their worktrees."""

from __future__ import annotations

import os

from ..limits import DIFF_CHARS
from ..results.worktrees import Diff, Fetched, Removed, WorktreeList, WorktreeView
from .calls import Calls


class WorktreeCalls(Calls):
    """`agent` is a uuid or a name, also of an agent whose session is gone."""

    def worktrees(self) -> list[WorktreeView]:
        """Those of every machine."""
        return self.typed(WorktreeList, "worktrees_list").worktrees

    def diff_agent(
        self,
        agent: str,
        *,
        node: str | None = None,
        stat: bool = False,
        path: str | os.PathLike[str] | None = None,
        max_chars: int = DIFF_CHARS,
    ) -> Diff:
        """All that it has changed since it started, committed or not."""
        asked = {"stat": stat, "path": path and os.fspath(path), "maxChars": max_chars}
        return self.typed(Diff, "agents_diff", uuid=agent, nodeId=node, **asked)

    def fetch_agent(
        self,
        agent: str,
        repo: str | os.PathLike[str] | None = None,
        *,
        node: str | None = None,
        branch: str | None = None,
        commit: bool = False,
        message: str | None = None,
    ) -> Fetched:
        """Bring its branch into `repo`: by default the one that it was sent, else our folder's."""
        into = {"repo": repo and os.path.abspath(os.path.expanduser(repo)), "cwd": os.getcwd()}
        asked = {"branch": branch, "commit": commit, "message": message}
        return self.typed(Fetched, "agents_fetch", uuid=agent, nodeId=node, **into, **asked)

    def remove_agent(self, agent: str, *, node: str | None = None, force: bool = False) -> Removed:
        """End it and remove its worktree, unless work would be lost. Its branch stays."""
        return self.typed(Removed, "agents_remove", uuid=agent, nodeId=node, force=force)
