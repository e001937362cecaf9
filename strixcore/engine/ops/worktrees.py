"""What an agent has changed, and its worktree: listing, fetching and removing."""

from __future__ import annotations

import dataclasses
import os
import time

from strixcore.errors import BadRequest, NotFound, StrixError
from strixcore.limits import DIFF_CHARS, ID_PREFIX_CHARS, TEXT_CHARS
from strixcore.results.sessions import SessionView
from strixcore.results.worktrees import Diff, Fetched, Removed, WorktreeList, WorktreeView

from .. import tasks
from ..dispatch import Access, Call, OnHub, OnMachine, Origin, arg, operation
from ..dispatch.nodes import LOCAL, Node
from ..dispatch.retry import GLANCE_SECONDS
from ..sessions.session import Session
from ..worktrees import changes
from ..worktrees.fetching import fetch, open_worktree
from ..worktrees.git import Git, Repository
from ..worktrees.records import Record, Worktrees
from ..worktrees.scratch import Scratch
from ..worktrees.starting import SINCE

_WHICH = "Agent's uuid or name."
_KEY = "A worktree's id, or a session's uuid."
# A start may take this long to make the worktree that the hub has noted.
_START_SECONDS = 86_400


@operation("worktrees_here", access=Access.READ, tool=False, since=SINCE)
class ListHere(OnMachine[WorktreeList]):
    """One machine's worktrees, oldest first."""

    async def run(self, call: Call) -> WorktreeList:
        views = []
        for record in call.service(Worktrees).local.by_id.values():
            session = call.sessions.live.get(record.uuid or "")
            name = session.name if session else record.name
            view = _view(record)
            views.append(dataclasses.replace(view, name=name, path=record.path, live=bool(session)))
        return WorktreeList(worktrees=views)

    def received(self, result: WorktreeList, origin: Origin) -> WorktreeList:
        own = [view for view in result.worktrees if not view.uuid or origin.owns(view.uuid)]
        return WorktreeList(worktrees=[origin.vouch(view) for view in own])


@operation("worktrees_list", access=Access.READ, tool=False)
class List(OnHub[WorktreeList]):
    """The worktrees of every machine, also those whose sessions are gone."""

    async def run(self, call: Call) -> WorktreeList:
        reaches = call.caller.grant.reaches
        machines = [None] * reaches(None) + [n for n in call.nodes() if reaches(n.node_id)]
        lists = await tasks.gather(_glance_at(call, node) for node in machines)
        return WorktreeList(worktrees=[view for views in lists for view in views])


@operation("worktrees_diff", access=Access.WRITE, tool=False, changes=False, since=SINCE)
class DiffHere(OnMachine[Diff]):
    """The diff of a worktree or a session of this machine."""

    key: str = arg(_KEY)
    path: str | None = arg("", default=None)
    max_chars: int | None = arg("Without it, no text.", default=None, low=0, high=DIFF_CHARS)

    async def run(self, call: Call) -> Diff:
        worktrees, objects = call.service(Worktrees), []
        if record := worktrees.local.find(self.key):
            repository = await (await open_worktree(call, record.id)).checkout()
            if repository is None:
                raise NotFound(
                    "worktree_not_found",
                    f"{record.path} has been deleted; its commits are on {record.branch}",
                )
            baseline = changes.Baseline(top=record.path, commit=record.base)
        else:
            session = call.sessions.find(self.key)
            repository, baseline = await _baseline_of(call, session)
            objects = [str(session.folder / changes.BASELINE_FOLDER / "objects")]
        async with worktrees.scratch_folder() as folder:
            return await changes.diff(
                Scratch(repository, folder, *(objects if baseline.tree else ())),
                baseline,
                left_out=record.included if record else (),
                path=self.path,
                max_chars=self.max_chars,
            )


# It needs more than a read-only token, which must not come to read files.
@operation("agents_diff", access=Access.WRITE, changes=False, omit_nulls=True)
class DiffOfAgent(OnHub[Diff]):
    """All that an agent changed in its git repository since it started, committed or not."""

    uuid: str = arg("")
    stat: bool = arg("Only list the files.", default=False)
    path: str | None = arg("", default=None)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)
    node_id: str | None = arg("Only look on this node.", default=None, tool=False)
    exact: bool = arg("Keep bytes that are not UTF-8, as surrogates.", default=False, tool=False)

    async def run(self, call: Call) -> Diff:
        found = await _find(call, self.uuid, self.node_id, ended_sessions_first=True)
        asked = DiffHere(
            node_id=found.node_id,
            key=_key(found),
            path=self.path,
            max_chars=None if self.stat else min(self.max_chars, DIFF_CHARS),
        )
        diff = await call.invoke(asked)
        return diff if self.exact else _as_unicode(diff)


@operation("agents_fetch", access=Access.WRITE, tool=False)
class Fetch(OnHub[Fetched]):
    """Bring an agent's branch into a repository on this machine, by fast-forward only."""

    uuid: str = arg(_WHICH)
    node_id: str | None = arg("Only look on this node.", default=None)
    repo: str | None = arg("Default: the one that was sent to it, else cwd.", default=None)
    cwd: str | None = arg("The caller's folder.", default=None)
    branch: str | None = arg("The branch to move. Default: the agent's.", default=None)
    commit: bool = arg("First commit what is loose.", default=False)
    message: str | None = arg("For that commit.", default=None)

    async def run(self, call: Call) -> Fetched:
        call.caller.check_machine(None)
        view = await _find(call, self.uuid, self.node_id)
        if not isinstance(view, WorktreeView):
            raise BadRequest(
                "no_worktree",
                f"{self.uuid} has no worktree of its own, so there is no branch to fetch; "
                "`strix agents diff` shows what it changed",
            )
        noted = call.service(Worktrees).remote.by_id.get(view.id) if view.node_id else None
        noted = noted if noted and noted.node_id == view.node_id else None
        if view.node_id and not (noted or self.branch):
            raise BadRequest(
                "branch_required",
                "this hub did not start that agent, and a node may not choose which branch "
                f"moves here; give --branch (it says {view.branch[:80]!r})",
            )
        if not (folder := self.repo or (noted and noted.repo) or self.cwd):
            raise BadRequest("bad_argument", "give repo, the repository to fetch into")
        repository = await Repository.around(await Git.find(call), folder)
        message = self.message or f"Work of the agent {view.name or view.agent}"
        branch = self.branch or view.branch
        return await fetch(call, view, repository, branch, message if self.commit else None)


@operation("worktrees_remove", access=Access.WRITE, tool=False, since=SINCE)
class RemoveHere(OnMachine[Removed]):
    """End an agent of this machine, and remove its worktree if it has one."""

    key: str = arg(_KEY)
    force: bool = arg("", default=False)

    async def run(self, call: Call) -> Removed:
        return await tasks.shield(self._remove(call))

    async def _remove(self, call: Call) -> Removed:
        if record := call.service(Worktrees).local.find(self.key):
            worktree, uuid = await open_worktree(call, record.id), record.uuid or ""
            removed = await worktree.remove(force=self.force)
        else:
            removed, uuid = Removed(), self.key
            await call.sessions.kill(call.sessions.find(uuid))
        # Its output stays readable, but it is no longer listed as an agent.
        if uuid in call.sessions and (agent := (session := call.sessions.find(uuid)).record.agent):
            session.record.agent = dataclasses.replace(agent, left=True)
            session.save_record()
        return removed


@operation("agents_remove", access=Access.WRITE, tool=False)
class Remove(OnHub[Removed]):
    """End an agent and remove its worktree, unless work would be lost. Its branch stays."""

    uuid: str = arg(_WHICH)
    node_id: str | None = arg("Only look on this node.", default=None)
    force: bool = arg("Also if work would be lost.", default=False)

    async def run(self, call: Call) -> Removed:
        found = await _find(call, self.uuid, self.node_id)
        asked = RemoveHere(node_id=found.node_id, key=_key(found), force=self.force)
        removed = await call.invoke(asked)
        records = call.service(Worktrees).remote
        if (noted := records.by_id.get(asked.key)) and noted.node_id == found.node_id:
            records.forget(noted)
        return removed


def _as_unicode(diff: Diff) -> Diff:
    """Most JSON parsers refuse a lone surrogate."""

    def mended(text: str) -> str:
        return text.encode(errors="surrogateescape").decode(errors="replace")

    files = [
        dataclasses.replace(f, path=mended(f.path), old_path=f.old_path and mended(f.old_path))
        for f in diff.files
    ]
    return dataclasses.replace(diff, files=files, text=diff.text and mended(diff.text))


async def _baseline_of(call: Call, session: Session) -> tuple[Repository, changes.Baseline]:
    git = await Git.find(call)
    folder = session.folder / changes.BASELINE_FOLDER
    if baseline := await tasks.offload(lambda: changes.load_baseline(folder)):
        return await Repository.around(git, baseline.top), baseline
    cwd = session.status.current_dir or session.record.cwd
    if not await tasks.offload(lambda: os.path.isdir(cwd)):
        raise NotFound("worktree_not_found", f"{cwd}, where it worked, has been removed")
    repository = await Repository.around(git, cwd)
    if repository.top is None:
        raise BadRequest("not_a_repository", f"{cwd} is in no working tree, so it has no diff")
    # Git's log of HEAD may still know where that stood.
    commit = await repository.git.commit_of("HEAD")
    if commit:
        began = session.record.first_created_at or session.record.created_at
        commit = await repository.git.commit_of(f"HEAD@{{{began:.0f}}}") or commit
    hint = "its start was not seen, so this may include work from before it"
    return repository, changes.Baseline(top=repository.top, commit=commit, hint=hint)


async def _find(
    call: Call, reference: str, node: str | None, *, ended_sessions_first: bool = False
) -> WorktreeView | SessionView:
    """A session's worktree, a session that has none, or a worktree that has outlived its own."""
    session, missing = None, None
    try:
        session = await call.view_of(reference, node)
    except (NotFound, BadRequest) as error:
        if error.code not in ("session_not_found", "ambiguous_session"):
            raise
        missing = error
    found = session and await _worktree_or_itself(call, session)
    # A name such as `a` is also the start of some other session's uuid.
    exact = session and reference in (session.uuid, session.name)
    if session and found and exact and (found is not session or not session.exited):
        return found
    if found and exact and ended_sessions_first:
        return found
    views = await _on(call, call.machine(node)) if node else (await call.invoke(List())).worktrees
    matches = [view for view in views if reference in (view.id, view.uuid, view.name)]
    matches = matches or [view for view in views if reference == view.branch and not exact]
    if not matches and not found and len(reference) >= ID_PREFIX_CHARS:
        matches = [view for view in views if (view.uuid or view.id).startswith(reference)]
    if len(matches) > 1:
        which = ", ".join(f"{v.uuid or v.id} ({v.branch} on {v.node})" for v in matches[:5])
        raise BadRequest("ambiguous_session", f"{reference!r} fits {which}; give one's uuid")
    # If its session is live, then the name was refused for fitting another live one too.
    if missing and missing.code == "ambiguous_session" and any(view.live for view in matches):
        raise missing
    if chosen := (matches[0] if matches else found):
        return chosen
    assert missing is not None
    raise missing


async def _worktree_or_itself(call: Call, session: SessionView) -> WorktreeView | SessionView:
    views = await _on(call, call.machine(session.node_id))
    return next((view for view in views if view.uuid == session.uuid), session)


async def _on(call: Call, node: Node | None) -> list[WorktreeView]:
    """A machine's worktrees. Of those that the hub asked for, its own record names the branch."""
    views = (await call.invoke(ListHere(node_id=node.node_id if node else None))).worktrees
    if node is None:
        return [dataclasses.replace(view, node=LOCAL) for view in views]
    records, listed = call.service(Worktrees).remote, {view.id for view in views}
    noted = {key: each for key, each in records.by_id.items() if each.node_id == node.node_id}
    for record in noted.values():
        if record.id not in listed and record.created_at < time.time() - _START_SECONDS:
            records.forget(record)
    return [
        dataclasses.replace(view, node=node.name, branch=noted.get(view.id, view).branch)
        for view in views
    ]


async def _glance_at(call: Call, node: Node | None) -> list[WorktreeView]:
    if node is None:
        return await _on(call, None)
    try:
        with tasks.timeout(GLANCE_SECONDS):
            return await _on(call, node)
    except (TimeoutError, StrixError):
        return [
            dataclasses.replace(_view(record), node=node.name, node_id=node.node_id)
            for record in call.service(Worktrees).remote.by_id.values()
            if record.node_id == node.node_id and record.uuid
        ]


def _key(found: WorktreeView | SessionView) -> str:
    return found.id if isinstance(found, WorktreeView) else found.uuid


def _view(record: Record) -> WorktreeView:
    return WorktreeView(
        id=record.id, uuid=record.uuid, name=record.name, agent=record.agent, branch=record.branch
    )
