"""Results about agents' worktrees and changes."""

from dataclasses import dataclass
from typing import Literal

Change = Literal["added", "modified", "deleted", "renamed"]


@dataclass(frozen=True, kw_only=True)
class WorktreeView:
    id: str
    uuid: str | None = None
    """Its agent's session, which may have ended or been pruned."""
    name: str | None = None
    agent: str | None = None
    node: str | None = None
    node_id: str | None = None
    path: str | None = None
    """None while its node is out of reach."""
    branch: str
    live: bool = False
    """Whether its session is known to be running."""


@dataclass(frozen=True, kw_only=True)
class WorktreeList:
    worktrees: list[WorktreeView]


@dataclass(frozen=True, kw_only=True)
class FileChange:
    path: str
    """From the top of the repository."""
    change: Change
    added: int | None = None
    """Lines. None for a binary file."""
    removed: int | None = None
    old_path: str | None = None


@dataclass(frozen=True, kw_only=True)
class Diff:
    base: str | None = None
    """The commit that the agent started from. None if there was none yet."""
    branch: str | None = None
    files: list[FileChange]
    text: str | None = None
    """The patch, unless only `stat` was asked for."""
    truncated: bool = False
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Fetched:
    branch: str
    commit: str
    """The agent's newest, which the branch now has."""
    commits: int
    """How many the branch has gained."""
    committed: bool
    """Whether loose work was committed first."""
    uncommitted: list[str]
    """The first of the paths that are still only in the worktree."""
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Removed:
    worktree: str | None = None
    """The folder that is gone. None if the agent had no worktree."""
    branch: str | None = None
    """It stays, in `repository` on the agent's machine."""
    repository: str | None = None
