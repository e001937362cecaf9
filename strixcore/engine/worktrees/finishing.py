"""The end of a worktree, on its own machine: what is loose in it, committing that, and removal."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
from functools import partial
from pathlib import Path

from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.formats import stored
from strixcore.results.worktrees import Removed

from .. import tasks
from ..dispatch import Call
from .git import Git, GitFailed, Repository
from .included import changed_included
from .records import Worktree, Worktrees
from .scratch import Scratch
from .starting import fetched_ref

_NAMED_IN_ERRORS = 5


@dataclasses.dataclass(frozen=True)
class OpenWorktree:
    call: Call
    record: Worktree
    git: Git
    """Aimed at the repository, which is there even when the folder is not."""

    @classmethod
    async def of(cls, call: Call, record: Worktree) -> OpenWorktree:
        return cls(call, record, (await Git.find(call)).at(record.repository))

    async def checkout(self) -> Repository | None:
        """None if someone has deleted or emptied the folder."""
        path = self.record.path
        if not await tasks.offload(lambda: os.path.isdir(path) and bool(os.listdir(path))):
            return None
        with contextlib.suppress(BadRequest):
            # Without its link, git would take it for part of a repository further up.
            if (found := await Repository.around(self.git, path)).top == path:
                return found
        raise Unavailable(
            "worktree_broken",
            f"{path} has lost its repository, {self.record.repository}. If that was moved, run "
            "`git worktree repair` in it; or copy what you need, and remove with --force",
        )

    async def tip(self) -> str:
        """Its branch's newest commit. If the agent has renamed the branch, that of HEAD."""
        checkout = await self.checkout()
        git = checkout.git if checkout else self.git
        for name in [f"refs/heads/{self.record.branch}", *["HEAD"] * bool(checkout)]:
            if commit := await git.commit_of(name):
                return commit
        raise NotFound("branch_not_found", f"the branch {self.record.branch} has been deleted")

    async def uncommitted(self, checkout: Repository) -> list[str]:
        async with self.call.service(Worktrees).scratch_folder() as folder:
            scratch = Scratch(checkout, folder)
            await scratch.open(filters=True)
            everything = ("--untracked-files=all", "--ignore-submodules=none", "--no-renames")
            entries = await scratch.git.entries("status", "--porcelain", *everything)
        return [
            entry[3:]
            for entry in entries
            if not (entry.startswith("??") and entry[3:] in self.record.included)
        ]

    async def commit_all(self, checkout: Repository, message: str) -> bool:
        """Included files stay out: they may hold secrets, which a commit would carry off."""
        git, record = checkout.git.with_hooks(), self.record
        if not await self.uncommitted(checkout):
            return False
        if await git.text("ls-files", "--unmerged") or await git.current_branch() != record.branch:
            raise BadRequest(
                "cannot_commit",
                f"{record.path} has conflicts, or is no longer on {record.branch}; commit there",
            )
        loose = await git.entries("ls-files", "--others", "--exclude-standard")
        new = [path for path in loose if path not in record.included and not path.endswith("/")]
        await git.text("add", "--update")
        await git.text("update-index", "-z", "--add", "--stdin", stdin="\0".join([*new, ""]))
        if await git.maybe("diff-index", "--cached", "--quiet", "HEAD", "--") is not None:
            return False
        await git.text("commit", "--quiet", "--file=-", stdin=message)
        return True

    async def remove(self, *, force: bool) -> Removed:
        """End its session, and delete its folder and record."""
        record, call = self.record, self.call
        if not force:
            await self._check_nothing_is_lost()
        if record.uuid and record.uuid in call.sessions:
            await call.sessions.kill(call.sessions.find(record.uuid))
            if not force:
                # The agent may have written more in the meantime.
                await self._check_nothing_is_lost()
        worktrees = call.service(Worktrees)
        async with worktrees.lock(record.repository):
            await self._delete_folder(force)
            worktrees.local.forget(record)
        return Removed(worktree=record.path, branch=record.branch, repository=record.repository)

    async def _delete_folder(self, force: bool) -> None:
        path = self.record.path
        try:
            await self.git.text("worktree", "remove", *["--force"] * (1 + force), path)
        except GitFailed:
            # Git no longer knows it, or the repository is gone.
            if not force and await self.checkout():
                raise
            try:
                with contextlib.suppress(FileNotFoundError):
                    await tasks.offload(lambda: shutil.rmtree(path))
            except OSError as error:
                raise stored.cannot_write(Path(path), error) from None
            with contextlib.suppress(StrixError):
                await self.git.text("worktree", "remove", path)

    async def _check_nothing_is_lost(self) -> None:
        record, checkout = self.record, await self.checkout()
        if checkout:
            await self._check_files(checkout)
            if await checkout.git.count("HEAD", "--not", "--branches", "--tags", "--remotes"):
                raise _refusal(
                    "unfetched_commits",
                    f"{record.path} has commits that are on no branch; put them on one",
                )
        elif not await tasks.offload(lambda: os.path.isdir(record.repository)):
            return
        if record.sent or self.call.caller.front_end.is_link:
            git, tips = (checkout.git, ["HEAD"]) if checkout else (self.git, [])
            # What a forced removal left is the next worktree's base, and still only here.
            safe = [fetched_ref(record.branch), *([] if record.sent else [record.base])]
            if count := await git.count(f"refs/heads/{record.branch}", *tips, "--not", *safe):
                raise _refusal(
                    "unfetched_commits",
                    f"{count} of its commits {'is' if count == 1 else 'are'} only on the node; "
                    "run `strix agents fetch`",
                )

    async def _check_files(self, checkout: Repository) -> None:
        path = self.record.path
        if loose := await self.uncommitted(checkout):
            raise _refusal(
                "uncommitted_work",
                f"{path} has uncommitted work in {_some(loose)}; run `strix agents fetch --commit`",
            )
        if changed := await changed_included(checkout.git, self.record.included):
            raise _refusal(
                "uncommitted_work",
                f"included files have changed in {path}: {_some(changed)}; copy them out",
            )
        if ahead := await _submodules_with_work(checkout.git, self.record.base):
            raise _refusal(
                "unfetched_commits",
                f"these have commits of their own that were not pushed: {_some(ahead)}; push them",
            )


async def _submodules_with_work(git: Git, base: str) -> list[str]:
    """Their commits are stored with the worktree, and would go with it."""
    entries = await git.entries("ls-files", "--stage")
    found = []
    for path in (entry.partition("\t")[2] for entry in entries if entry.startswith("160000 ")):
        inner = git.at(os.path.join(git.folder, path))
        if not await tasks.offload(partial(os.path.exists, f"{inner.folder}/.git")):
            continue
        pinned = await git.maybe("rev-parse", "-q", "--verify", f"{base}:{path}")
        if await inner.count("HEAD", "--branches", "--not", "--remotes", *filter(None, [pinned])):
            found.append(inner.folder)
        found += await _submodules_with_work(inner, pinned or "HEAD")
    return found


def _refusal(code: str, cause_and_step: str) -> BadRequest:
    return BadRequest(code, f"{cause_and_step}, or remove it all the same with --force")


def _some(paths: list[str]) -> str:
    more = len(paths) - _NAMED_IN_ERRORS
    return ", ".join(paths[:_NAMED_IN_ERRORS]) + (f" and {more} more" if more > 0 else "")
