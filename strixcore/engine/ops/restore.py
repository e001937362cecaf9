"""Restoring sessions: one by name, or all that were lost. `agents.restoring` has the rules."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil

from strixcore.errors import StrixError
from strixcore.results.restoring import (
    LostSession,
    LostSessions,
    MissedNode,
    Restored,
    RestoredAll,
)

from .. import tasks
from ..agents.restoring import Restorer, has_agent, lost_sessions
from ..agents.table import Agents
from ..dispatch import Access, Call, OnHub, OnMachine, OnSession, Origin, arg, operation
from ..dispatch.nodes import LOCAL, Node, predates, too_old
from ..sessions.session import Session
from ..sessions.view import describe
from ..worktrees.changes import BASELINE_FOLDER
from ..worktrees.records import Worktrees

_SINCE = "0.2.0"
_COMMAND_CHARS = 200


@operation("sessions_restore_here", access=Access.WRITE, tool=False, since=_SINCE)
class RestoreHere(OnSession[Restored]):
    """The part of a restore that runs on the session's machine. It is safe to repeat."""

    cwd: str | None = arg("", default=None)
    env: dict[str, str] | None = arg("", default=None, private=True)

    async def run(self, call: Call, session: Session) -> Restored:
        return await tasks.shield(self._restore(call, session))

    async def _restore(self, call: Call, old: Session) -> Restored:
        restorer = Restorer(call.sessions, call.service(Agents), call.caller, self.cwd, self.env)
        outcome = await restorer.restore(old)
        new, record = outcome.session, outcome.session.record
        assert record.restored_from is not None
        await _hand_over_work(call, new)
        return Restored(
            **vars(describe(new)),
            restored_from=record.restored_from,
            started=outcome.started,
            conversation=record.agent.conversation if record.agent and has_agent(record) else None,
            missing_variables=outcome.missing,
            hint="; ".join(outcome.hints) or None,
        )

    def received(self, result: Restored, origin: Origin) -> Restored:
        # The name is the one that this hub gave, never one that the node says.
        old = origin.directory.bindings.get(result.restored_from)
        origin.owns(result.uuid, old.name if old and old.node_id == origin.node_id else None)
        return origin.vouch(result)


@operation("sessions_restore", access=Access.WRITE, omit_nulls=True)
class Restore(OnHub[Restored]):
    """Start a lost or ended session again, as a new uuid.

    An agent resumes its conversation. A command runs again.
    """

    uuid: str = arg("")
    cwd: str | None = arg("Default: where it was.", default=None)
    env: dict[str, str] | None = arg("", default=None, private=True)
    node_id: str | None = arg("Only look on this node.", default=None, tool=False)
    node: str | None = arg("", default=None, tool=False)

    async def run(self, call: Call) -> Restored:
        asked = RestoreHere(
            uuid=self.uuid, node_id=self.node_id or self.node, cwd=self.cwd, env=self.env
        )
        node, routed = await call.route(asked)
        _check_version(node)
        restored = await call.carry_out(node, routed)
        records = call.service(Worktrees).remote
        noted = records.find(restored.restored_from)
        if node and noted and noted.node_id == node.node_id:
            noted.uuid = restored.uuid
            await records.save(noted)
        return dataclasses.replace(restored, node=node.name if node else LOCAL)


@operation("sessions_lost", access=Access.READ, tool=False, since=_SINCE)
class ListLost(OnMachine[LostSessions]):
    """A machine's lost sessions that have not been restored, oldest first."""

    async def run(self, call: Call) -> LostSessions:
        return LostSessions(
            sessions=[
                LostSession(
                    uuid=session.uuid,
                    name=session.name,
                    exec_cmd=(session.record.exec_cmd or "")[:_COMMAND_CHARS] or None,
                    reason=reason,
                )
                for session, reason in lost_sessions(call.sessions)
            ]
        )

    def received(self, result: LostSessions, origin: Origin) -> LostSessions:
        own = [origin.vouch(each) for each in result.sessions if origin.owns(each.uuid)]
        return LostSessions(sessions=own)


@operation("sessions_restore_all", access=Access.WRITE, tool=False)
class RestoreAll(OnHub[RestoredAll]):
    """Restore the shells and agents that were lost, on every machine. Commands are only listed."""

    node_id: str | None = arg("Only on this machine.", default=None)

    async def run(self, call: Call) -> RestoredAll:
        reaches, result = call.caller.grant.reaches, RestoredAll()
        machines = [None] * reaches(None) + [n for n in call.nodes() if reaches(n.node_id)]
        if self.node_id:
            machines = [call.machine(self.node_id)]
        await tasks.gather(_restore_lost(call, node, result) for node in machines)
        return result


async def _restore_lost(call: Call, node: Node | None, result: RestoredAll) -> None:
    node_id, name = (node.node_id, node.name) if node else (None, LOCAL)
    try:
        if node:
            node.ask_for()
        _check_version(node)
        lost = await call.invoke(ListLost(node_id=node_id))
    except StrixError as error:
        result.missed_nodes.append(MissedNode(node=name, node_id=node_id, reason=error.message))
        return
    for each in lost.sessions:
        session = dataclasses.replace(each, node=name)
        if session.reason:
            result.skipped.append(session)
            continue
        try:
            restore = Restore(uuid=session.uuid, node_id=node_id or LOCAL)
            result.restored.append(await call.invoke(restore))
        except StrixError as error:
            result.failed.append(dataclasses.replace(session, reason=error.message))


def _check_version(node: Node | None) -> None:
    if node and node.online and predates(node, _SINCE):
        raise too_old(node, Restore.spec.name)


async def _hand_over_work(call: Call, new: Session) -> None:
    """Diffs, fetches and removals go on from where the first session began."""
    # An earlier restore may have been cut short before this step.
    earlier, uuid = list[str](), new.record.restored_from
    while uuid and uuid not in earlier:
        earlier.append(uuid)
        uuid = call.sessions.find(uuid).record.restored_from if uuid in call.sessions else None
    records = call.service(Worktrees).local
    if worktree := next(filter(None, map(records.find, earlier)), None):
        worktree.uuid = new.uuid
        await records.save(worktree)

    def link() -> None:
        for each in earlier:
            with contextlib.suppress(OSError):
                source = new.folder.with_name(each) / BASELINE_FOLDER
                shutil.copytree(source, new.folder / BASELINE_FOLDER, copy_function=os.link)

    if new.record.agent:
        await tasks.offload(link)
