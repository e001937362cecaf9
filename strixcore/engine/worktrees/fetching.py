"""Bringing an agent's branch into a repository on the hub's machine. The other end is untrusted."""

from __future__ import annotations

import dataclasses

from strixcore.errors import BadRequest, NotFound, Unavailable
from strixcore.limits import UNCOMMITTED_NAMED
from strixcore.results.worktrees import Fetched, WorktreeView

from .. import tasks
from ..dispatch import Access, Call, OnMachine, arg, operation
from .finishing import OpenWorktree
from .git import OBJECT_ID, Branch, Git, GitFailed, Repository
from .packs import crossing, newest_commits, quarantine, receive_pack, send_pack
from .records import Worktrees
from .starting import SINCE, fetched_ref


@dataclasses.dataclass(frozen=True, kw_only=True)
class Progress:
    """How far the work in a worktree is."""

    tip: str
    base: str
    committed: bool = False
    uncommitted: list[str] = dataclasses.field(default_factory=list)
    uncommitted_count: int = 0
    commits_elsewhere: int = 0
    """Those that HEAD has and the branch lacks."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Noted:
    pass


@operation("worktrees_progress", access=Access.WRITE, tool=False, since=SINCE)
class Inspect(OnMachine[Progress]):
    """A worktree's newest commit, and what is not in it."""

    id: str = arg("")
    commit: str | None = arg("Commit what is loose first, with this message.", default=None)

    async def run(self, call: Call) -> Progress:
        worktree = await open_worktree(call, self.id)
        base, checkout = worktree.record.base, await worktree.checkout()
        if checkout is None:
            return Progress(tip=await worktree.tip(), base=base)
        committed = False
        if self.commit:
            committed = await tasks.shield(worktree.commit_all(checkout, self.commit))
        tip, loose = await worktree.tip(), await worktree.uncommitted(checkout)
        return Progress(
            tip=tip,
            base=base,
            committed=committed,
            uncommitted=loose[:UNCOMMITTED_NAMED],
            uncommitted_count=len(loose),
            commits_elsewhere=await checkout.git.count("HEAD", "--not", tip, base),
        )


@operation("worktrees_send", access=Access.WRITE, streams=True, changes=False, since=SINCE)
class Send(OnMachine[None]):
    """Send a commit of a worktree's repository as a pack."""

    id: str = arg("")
    commit: str = arg("")
    known: list[str] = arg("Commits that the caller has.")

    async def run(self, call: Call) -> None:
        worktree = await open_worktree(call, self.id)
        await send_pack(worktree.git, _checked(self.commit), self.known, call.channel)
        await call.channel.leave()


@operation("worktrees_fetched", access=Access.WRITE, tool=False, since=SINCE)
class NoteFetched(OnMachine[Noted]):
    """The hub has this commit now, so a removal need not refuse for it."""

    id: str = arg("")
    commit: str = arg("")

    async def run(self, call: Call) -> Noted:
        worktree = await open_worktree(call, self.id)
        ref = fetched_ref(worktree.record.branch)
        await worktree.git.text("update-ref", ref, _checked(self.commit))
        return Noted()


async def open_worktree(call: Call, key: str) -> OpenWorktree:
    if record := call.service(Worktrees).local.find(key):
        return await OpenWorktree.of(call, record)
    raise NotFound("worktree_not_found", "that worktree is gone; see `strix agents list`")


async def fetch(
    call: Call, view: WorktreeView, repository: Repository, name: str, message: str | None
) -> Fetched:
    """Move the branch `name` forward to the agent's. A `message` commits loose work first."""
    git = repository.git
    await git.branch(name)
    progress = await call.invoke(Inspect(node_id=view.node_id, id=view.id, commit=message))
    if not (OBJECT_ID.fullmatch(tip := progress.tip) and OBJECT_ID.fullmatch(progress.base)):
        raise Unavailable("bad_reply", f"node {view.node} named no commit; update it")
    async with quarantine(repository) as incoming:
        if not await _is_whole(git, tip):
            await _receive(call, view, incoming, tip, [progress.base, *await newest_commits(git)])
        await _check_fits(incoming, tip, name, await git.branch(name))
    gained = await tasks.shield(_move_forward(call, repository, name, progress))
    if view.node_id:
        await call.invoke(NoteFetched(node_id=view.node_id, id=view.id, commit=tip))
    return Fetched(
        branch=name,
        commit=tip,
        commits=gained,
        committed=progress.committed,
        uncommitted=progress.uncommitted[:UNCOMMITTED_NAMED],
        hint=_hint(progress, view),
    )


async def _is_whole(git: Git, commit: str) -> bool:
    """Whether it is a commit, with all its files and history."""
    try:
        await git.offline().text("rev-list", "--objects", "--quiet", commit, "--not", "--all", "--")
        return await git.offline().commit_of(commit) == commit
    except GitFailed:
        return False


async def _receive(call: Call, view: WorktreeView, git: Git, tip: str, known: list[str]) -> None:
    if not await _is_whole(git, known[0]):
        known = known[1:]
    with crossing(view.node or "the agent"):
        channel = await call.open(Send(node_id=view.node_id, id=view.id, commit=tip, known=known))
        try:
            await receive_pack(git, channel, "--strict")
        except GitFailed as error:
            raise Unavailable(
                "bad_objects", f"git refused the agent's commits, and kept none: {error.said}"
            ) from None
        finally:
            channel.stream.close()
    if not await _is_whole(git, tip):
        raise Unavailable("bad_objects", "the agent's commit came with parts missing")


async def _check_fits(git: Git, tip: str, name: str, branch: Branch | None) -> None:
    if branch:
        if not (await git.is_within(branch.commit, tip) or await git.is_within(tip, branch.commit)):
            raise _diverged(name)
    elif await git.count("-n1", "--all") and (
        await git.count(tip) == await git.count(tip, "--not", "--all")
    ):
        raise BadRequest(
            "unrelated_repository",
            f"{git.folder} has no commit in common with the agent's branch; fetch in the "
            "repository that it works on",
        )


async def _move_forward(call: Call, repository: Repository, name: str, progress: Progress) -> int:
    git, tip = repository.git, progress.tip
    async with call.service(Worktrees).lock(repository.shared):
        branch = await git.branch(name)
        if branch and await git.is_within(tip, branch.commit):
            return 0
        if branch and not await git.is_within(branch.commit, tip):
            raise _diverged(name)
        gained = await git.count(tip, "--not", branch.commit if branch else progress.base)
        if await git.current_branch() == name and repository.top:
            await _merge(git, name, tip)
        elif branch and branch.checked_out_in:
            raise BadRequest(
                "branch_in_use",
                f"{name} is checked out in {branch.checked_out_in}; fetch there, or give --branch",
            )
        else:
            ref, old = f"refs/heads/{name}", branch.commit if branch else ""
            await git.text("update-ref", "-m", "strix: fetch", ref, tip, old)
    return gained


async def _merge(git: Git, name: str, tip: str) -> None:
    """Hooks stay off: in a repository that tracks its own, the node has just written them."""
    careful = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--quiet")
    try:
        await git.having({f"branch.{name}.mergeOptions": ""}).text("merge", *careful, tip)
    except GitFailed as error:
        raise BadRequest(
            "cannot_fast_forward",
            f"{name} is checked out here, and stays as it was. Mend this, or give --branch: "
            f"{error.said}",
        ) from None


def _diverged(name: str) -> BadRequest:
    return BadRequest(
        "not_fast_forward",
        f"{name} has commits here that the agent's lacks, and stays as it was; fetch with "
        "--branch under another name, and merge the two",
    )


def _hint(progress: Progress, view: WorktreeView) -> str | None:
    hints = []
    if count := progress.uncommitted_count:
        hints.append(f"{count} uncommitted {'file' if count == 1 else 'files'} stayed behind")
    if progress.commits_elsewhere:
        hints.append(
            f"the agent has left {view.branch} and committed elsewhere; have it merge that "
            "into its branch, and fetch again"
        )
    return "; ".join(hints) or None


def _checked(commit: str) -> str:
    if not OBJECT_ID.fullmatch(commit):
        raise BadRequest("bad_argument", "commit must be a whole commit id")
    return commit
