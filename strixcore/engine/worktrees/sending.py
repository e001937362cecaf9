"""The hub's step before an agent starts on a node: it notes the branch, and sends `repo`'s commit.

The node keeps what it is sent in a bare repository of its own, so later starts send only news.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import os
import socket
from pathlib import Path

from strixcore.errors import Unavailable
from strixcore.formats import stored
from strixcore.formats.shapes import from_json, to_json

from .. import tasks
from ..dispatch import Access, Call, OnMachine, arg, operation
from ..dispatch.nodes import Node
from .git import Git, Repository
from .packs import MOST_KNOWN, crossing, newest_commits, quarantine, receive_pack, send_pack
from .records import RemoteWorktree, Worktrees, id_for, make_folder
from .starting import (
    SINCE,
    Sent,
    Where,
    commit_for_branch,
    folder_name,
    sent_repository,
    start_folder,
)

# So that an agent can commit on a node where git has never been set up.
_AUTHOR = {"user.name", "user.email"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Holdings:
    commits: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Offer:
    shallow: list[str]
    """The commits at which a shallow clone's history ends."""
    author: dict[str, str]


@operation("worktrees_receive", access=Access.WRITE, streams=True, changes=False, since=SINCE)
class Receive(OnMachine[None]):
    """Take a commit from the hub into a bare repository, which is made if need be."""

    sent: Sent = arg("")
    hash_name: str = arg("")

    async def run(self, call: Call) -> None:
        worktrees, channel = call.service(Worktrees), call.channel
        folder = sent_repository(worktrees, self.sent)
        git = (await Git.find(call)).at(str(folder))
        async with worktrees.lock(f"receiving {folder}"):
            make_folder(folder)
            await git.text("init", "--bare", "--template=", f"--object-format={self.hash_name}")
            channel.send(to_json(_Holdings(commits=await newest_commits(git))))
            offer = from_json(_Offer, await channel.receive())
            if offer.shallow:
                stored.write_file(folder / "shallow", "\n".join([*offer.shallow, ""]).encode())
            async with quarantine(await Repository.around(git, git.folder)) as incoming:
                await receive_pack(incoming, channel)
            await git.text("update-ref", "refs/strix/sent", self.sent.commit)
            for key in _AUTHOR & offer.author.keys():
                await git.text("config", "--", key, offer.author[key])
        channel.send_result({})
        await channel.leave()


async def send_repo(
    call: Call, node: Node | None, where: Where, agent: str, name: str | None
) -> Where:
    """Gives what the agent's machine is to be asked for."""
    if node is None or not (where.worktree or where.repo):
        return where
    records, new_id = call.service(Worktrees).remote, id_for(where.key)
    branch = where.worktree or f"strix/{folder_name(name or agent)}-{new_id[:4]}"
    record = records.by_id.get(new_id) or RemoteWorktree(
        id=new_id, node_id=node.node_id, branch=branch, name=name, agent=agent
    )
    where = dataclasses.replace(where, worktree=branch)
    if where.repo:
        # A token for one node must not read the hub's repositories by sending them there.
        call.caller.check_machine(None)
        repository = await Repository.around(await Git.find(call), await start_folder(where))
        commit, _ = await commit_for_branch(repository, branch, where.base, anywhere=True)
        shallow = await tasks.offload(lambda: _shallow_commits(repository))
        sent = Sent(
            repository=_name_on_nodes(repository, shallow),
            commit=commit,
            subfolder=repository.subfolder,
        )
        await _send_once(call, node, repository, sent, shallow)
        record.repo = repository.git.folder
        where = dataclasses.replace(where, cwd=None, repo=None, sent=sent)
    await records.save(record)
    return where


async def note_start(call: Call, where: Where, uuid: str) -> None:
    """The agent that `send_repo` prepared for has started."""
    records = call.service(Worktrees).remote
    if record := records.by_id.get(id_for(where.key)):
        record.uuid = uuid
        await records.save(record)


async def _send_once(
    call: Call, node: Node, repository: Repository, sent: Sent, shallow: list[str]
) -> None:
    """Starts from the same commit share a transfer, which outlasts a call that runs out of time."""
    running, key = call.service(Worktrees).sending, (node.node_id, sent.repository, sent.commit)
    if (task := running.get(key)) is None:
        work = _send(call, node, repository, sent, shallow)
        task = running[key] = tasks.Task(work, watched=True)
        task.done.listen(lambda: running.pop(key))
    if not await tasks.wait(task.done, deadline=call.deadline(None)):
        raise Unavailable(
            "still_sending",
            f"the commit is on its way to {node.name}, and no agent has started; make the same "
            "call again",
        )
    task.result()


async def _send(
    call: Call, node: Node, repository: Repository, sent: Sent, shallow: list[str]
) -> None:
    git = repository.git
    author = {key: value for key in _AUTHOR if (value := await git.maybe("config", key))}
    node.ask_for()
    with crossing(node.name), tasks.unless(call.caller.revoked):
        receiving = Receive(node_id=node.node_id, sent=sent, hash_name=repository.hash_name)
        channel = await call.open(receiving)
        try:
            held = from_json(_Holdings, await channel.receive())
            channel.send(to_json(_Offer(shallow=shallow, author=author)))
            # A node that stops reading says why.
            with contextlib.suppress(BrokenPipeError):
                await send_pack(git, sent.commit, held.commits[:MOST_KNOWN], channel)
            await channel.receive()
        finally:
            channel.stream.close()


def _shallow_commits(repository: Repository) -> list[str]:
    try:
        return Path(repository.shared, "shallow").read_text().split()
    except OSError:
        return []


def _name_on_nodes(repository: Repository, shallow: list[str]) -> str:
    """A clone that has been deepened gets a new one: the old lacks what it would seem to have."""
    identity = "\0".join([socket.gethostname(), repository.shared, repository.hash_name, *shallow])
    return f"{folder_name(repository.name)}-{hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]}"
