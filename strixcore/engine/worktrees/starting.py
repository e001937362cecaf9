"""From `cwd`, `worktree`, `base` and `repo` to the folder that an agent starts in."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import itertools
import logging
import os
import re
from collections.abc import AsyncIterator
from pathlib import Path

from strixcore.errors import BadRequest, StrixError, Unavailable
from strixcore.formats import stored

from .. import tasks
from ..dispatch import Call
from ..sessions.session import Session
from ..sessions.starting import cwd_required, existing_folder, expanded
from .changes import BASELINE_FOLDER, note_baseline
from .git import OBJECT_ID, Branch, Git, Repository
from .included import copy_included
from .records import Worktree, Worktrees, id_for, make_folder

SINCE = "0.2.0"

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sent:
    """A commit that a hub has put on this node."""

    repository: str
    commit: str
    subfolder: str = ""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Where:
    key: str
    """The start's own."""
    cwd: str | None = None
    worktree: str | None = None
    base: str | None = None
    repo: str | None = None
    sent: Sent | None = None


@dataclasses.dataclass
class Workplace:
    cwd: str
    session: Session | None = None
    """Set this once the agent has started."""


@contextlib.asynccontextmanager
async def workplace(
    call: Call, where: Where, agent: str, name: str | None
) -> AsyncIterator[Workplace]:
    """Start the agent in this block, under a shield. If that fails, a new worktree is undone."""
    if where.base and not where.worktree:
        raise BadRequest("bad_argument", "base is where a new branch starts; give worktree too")
    if not where.worktree:
        async with _in_place(call, await start_folder(where)) as place:
            yield place
        return
    worktrees, git = call.service(Worktrees), await Git.find(call)
    folder = (
        str(sent_repository(worktrees, where.sent)) if where.sent else await start_folder(where)
    )
    making = _Making(worktrees, await Repository.around(git, folder), where, where.worktree)
    place = Workplace("")
    try:
        record = await making.make(agent, name)
        place.cwd = await making.start_folder(record)
        yield place
    finally:
        if place.session is None:
            await making.undo()
    if place.session:
        record.uuid = place.session.uuid
        await worktrees.local.save(record)


def worktree_of(call: Call, uuid: str) -> Worktree | None:
    return call.service(Worktrees).local.find(uuid)


async def start_folder(where: Where) -> str:
    """With `repo`, a `cwd` counts only if it is a folder in there."""
    if not where.repo:
        if not where.cwd:
            raise cwd_required("none given")
        return await existing_folder(where.cwd)
    repo = await existing_folder(where.repo)
    inner = os.path.normpath(os.path.join(repo, expanded(where.cwd or ".")))
    return await existing_folder(inner) if Path(inner).is_relative_to(repo) else repo


async def commit_for_branch(
    repository: Repository, name: str, base: str | None, *, anywhere: bool = False
) -> tuple[str, Branch | None]:
    """A branch that exists goes on from where it is. `anywhere`: also if it is checked out."""
    branch = await repository.git.branch(name)
    if branch and not anywhere:
        _check_free(name, branch)
    if branch and not base:
        return branch.commit, branch
    commit = await repository.starting_commit(base)
    if branch and branch.commit != commit:
        raise _exists(name, repository)
    return commit, branch


def sent_repository(worktrees: Worktrees, sent: Sent) -> Path:
    if not (re.fullmatch(r"\w[\w.-]*", sent.repository) and OBJECT_ID.fullmatch(sent.commit)):
        raise BadRequest("bad_argument", "sent does not name a repository and a commit")
    return worktrees.repositories / f"{sent.repository}.git"


def fetched_ref(branch: str) -> str:
    """It marks the branch's last commit that a hub has. Hashed, so `a` cannot clash with `a/b`."""
    return f"refs/strix/fetched/{hashlib.sha256(os.fsencode(branch)).hexdigest()[:16]}"


def folder_name(text: str) -> str:
    """It also suits a branch."""
    return re.sub(r"\W+", "-", text, flags=re.ASCII)[:60].strip("-") or "work"


@contextlib.asynccontextmanager
async def _in_place(call: Call, folder: str) -> AsyncIterator[Workplace]:
    async with call.service(Worktrees).scratch_folder() as baseline:
        # An agent needs neither git nor a repository. A diff will say what is missing.
        with contextlib.suppress(StrixError):
            await note_baseline(await Repository.around(await Git.find(call), folder), baseline)
        yield (place := Workplace(folder))
        if place.session:
            with contextlib.suppress(OSError):
                baseline.rename(place.session.folder / BASELINE_FOLDER)


class _Making:
    """One new worktree, and what has been done for it so far."""

    def __init__(self, worktrees: Worktrees, repository: Repository, where: Where, branch: str):
        self._worktrees, self._repository, self._where = worktrees, repository, where
        self._git, self._branch = repository.git, branch
        self._record: Worktree | None = None
        self._branch_is_new = False

    async def make(self, agent: str, name: str | None) -> Worktree:
        repository, where, records = self._repository, self._where, self._worktrees.local
        if earlier := records.by_id.get(id_for(where.key)):
            raise Unavailable(
                "start_cut_short",
                f"this start was cut short once, and has left {earlier.path}; run "
                f"`strix agents remove {earlier.id}`, and start again",
            )
        async with self._worktrees.lock(repository.shared):
            commit, branch = await self._starting_point()
            record = self._record = Worktree(
                id=id_for(where.key),
                branch=self._branch,
                name=name,
                agent=agent,
                path=await tasks.offload(self._new_folder),
                repository=repository.shared,
                base=commit,
                sent=where.sent is not None,
            )
            # First, so that a crash leaves no worktree that is not listed.
            await records.save(record)
            if not branch or branch.commit != commit:
                ref, old = f"refs/heads/{self._branch}", branch.commit if branch else ""
                await self._git.text("update-ref", "-m", "strix: new worktree", ref, commit, old)
                self._branch_is_new = branch is None
            if where.sent and where.sent.commit == commit:
                await self._git.text("update-ref", fetched_ref(self._branch), commit)
            # What a hub sends has no server for Git LFS to ask.
            git = self._git.having(GIT_LFS_SKIP_SMUDGE="1") if where.sent else self._git
            await git.with_hooks().text("worktree", "add", "--quiet", record.path, self._branch)
        if repository.top:
            record.included = await copy_included(self._git, record.path)
        return record

    async def start_folder(self, record: Worktree) -> str:
        """The same subfolder as the caller named, if the commit has it."""
        subfolder = (self._where.sent or self._repository).subfolder
        folder = os.path.normpath(os.path.join(record.path, subfolder))
        return folder if await tasks.offload(lambda: os.path.isdir(folder)) else record.path

    async def undo(self) -> None:
        """No agent has run, so there is no work to lose."""
        if (record := self._record) is None:
            return
        try:
            async with self._worktrees.lock(record.repository):
                # The folder is empty or gone if git did not get as far as to know it.
                with contextlib.suppress(OSError):
                    os.rmdir(record.path)
                if os.path.exists(record.path):
                    await self._git.text("worktree", "remove", "--force", record.path)
                self._worktrees.local.forget(record)
                if self._branch_is_new:
                    ref = f"refs/heads/{record.branch}"
                    await self._git.text("update-ref", "-d", ref, record.base)
        except StrixError as error:
            _log.warning("a failed start has left %s: %s", record.path, error.message)

    async def _starting_point(self) -> tuple[str, Branch | None]:
        if (sent := self._where.sent) is None:
            return await commit_for_branch(self._repository, self._branch, self._where.base)
        if (branch := await self._git.branch(self._branch)) is None:
            return sent.commit, None
        _check_free(self._branch, branch)
        if not await self._git.count(
            branch.commit, "--not", sent.commit, fetched_ref(self._branch)
        ):
            return sent.commit, branch
        # A forced removal has left commits that are nowhere else.
        if self._where.base:
            raise _exists(self._branch, self._repository)
        return branch.commit, branch

    def _new_folder(self) -> str:
        parent = self._worktrees.folders / folder_name(self._repository.name)
        make_folder(parent)
        name = folder_name(self._branch)
        taken = {record.path for record in list(self._worktrees.local.by_id.values())}
        for number in itertools.count(1):
            folder = os.path.realpath(parent / (name if number == 1 else f"{name}-{number}"))
            try:
                if folder not in taken:
                    os.mkdir(folder)
                    break
            except FileExistsError:
                continue
            except OSError as error:
                raise stored.cannot_write(parent, error) from None
        return folder


def _check_free(name: str, branch: Branch) -> None:
    if branch.checked_out_in:
        raise BadRequest(
            "branch_in_use",
            f"the branch {name} is checked out in {branch.checked_out_in}; pick another, or "
            "remove that worktree",
        )


def _exists(name: str, repository: Repository) -> BadRequest:
    return BadRequest(
        "branch_exists",
        f"{repository.git.folder} already has a branch {name}, which is not at base; leave base "
        "out to go on with it, or pick another name",
    )
