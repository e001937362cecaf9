"""Starting a lost or ended session again. It becomes a new session, and the old one stays readable.

1. An agent that was still in it resumes its conversation, and is given no prompt.
2. Otherwise a shell comes back where it last was, and runs nothing.
3. Anything else is a command, which runs again where it first did.
4. The new session's record names the old one before anything is started. So a second restore
   finds it, also in another daemon.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from strixcore.errors import BadRequest, StrixError
from strixcore.formats import stored

from .. import tasks
from ..caller import Caller
from ..sessions.launch_records import last_probe
from ..sessions.record import AgentRecord, Record
from ..sessions.session import Session
from ..sessions.starting import (
    Wanted,
    command_environment,
    existing_folder,
    start_command,
    start_shell,
)
from ..sessions.status import Dismissed
from ..sessions.table import SessionTable
from ..shells.dialects import dialect_of
from ..shells.variables import user_shell
from .adapter import Adapter
from .adapters import adapters
from .agent import TURNS_FILE, Agent
from .table import Agents
from .turns import Turns

_NAMES_IN_A_HINT = 20
_PLAIN_WORD = re.compile(r"[\w./-]+", re.ASCII)


@dataclass
class Outcome:
    session: Session
    started: bool
    missing: list[str] = dataclasses.field(default_factory=list)
    hints: list[str] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class Restorer:
    """For one call. `cwd` and `env` are its arguments."""

    table: SessionTable
    agents: Agents
    caller: Caller
    cwd: str | None = None
    env: dict[str, str] | None = None

    async def restore(self, old: Session) -> Outcome:
        if not old.ended:
            if old.record.restored_from:
                return Outcome(old, started=False, hints=["it has been restored already"])
            raise BadRequest(
                "session_live", f"{_called(old)} has not ended; attach to it, or kill it first"
            )
        async with old.turn:
            new = next((s for s in self.table.all() if s.record.restored_from == old.uuid), None)
            if new is None:
                outcome = await self._start(old)
                _note_restored(old, outcome.session)
                await self.table.launches.sync()
                return outcome
            _note_restored(old, new)
        if new.liveness == "live" or (new.liveness == "lost" and not is_command(new.record)):
            return await self.restore(new)
        hint = f"it has been restored already, as {new.uuid}, which has ended; restore that one"
        return Outcome(new, started=False, hints=[hint])

    async def _start(self, old: Session) -> Outcome:
        earlier = await self.agents.last_words(old)
        record, hints = old.record, list[str]()
        _check(old)
        wanted = Wanted(
            cwd=await self._folder(old, hints),
            name=record.name,
            env=self.env,
            shell=await _shell_if_there(record, hints),
            cols=record.cols,
            rows=record.rows,
            restores=old,
        )
        caller, command = self.caller, record.exec_cmd or ""
        if has_agent(record):
            assert earlier is not None
            new = await self._resume(earlier, wanted, hints)
        elif record.interactive:
            new = await start_shell(self.table, caller, wanted, "", keep_open=False)
            hints += ["its command was not run again"] * bool(command.strip())
        elif record.bare:
            new = await start_command(self.table, caller, wanted, command)
        else:
            # With a space at its end it would only be typed.
            command += "\n" * command.endswith((" ", "\t"))
            new = await start_shell(self.table, caller, wanted, command, keep_open=False)
        missing = await self._missing(record, new.record, caller)
        if missing:
            more = len(missing) - _NAMES_IN_A_HINT
            names = ", ".join(missing[:_NAMES_IN_A_HINT]) + f" and {more} more" * (more > 0)
            hints.append(f"it had variables that it now lacks: {names}")
        elif record.variables is None:
            hints.append("an older Strix started it, and kept no note of its variables")
        return Outcome(new, True, missing, hints)

    async def _resume(self, earlier: Agent, wanted: Wanted, hints: list[str]) -> Session:
        record, adapter = earlier.session.record, earlier.adapter
        assert record.agent is not None
        agent = dataclasses.replace(record.agent, left=False, cwd=wanted.cwd)
        if agent.conversation:
            args = adapter.resume(agent.args, agent.conversation)
        else:
            args = adapter.options.lasting(agent.args)
            hints.append(f"{adapter.title} had no conversation to resume, so it starts a new one")
        caller = await self._caller_for(adapter, wanted.shell or user_shell())
        wanted = dataclasses.replace(wanted, furnish=functools.partial(_pass_on_turns, earlier))
        if agent.key:
            env, key = agent.homes | (self.env or {}), os.urandom(12).hex()
            wanted = dataclasses.replace(wanted, env=env, agent=agent)
            new, note = await self.agents.start(caller, wanted, agent.name, args, key)
            hints += filter(None, [note])
            return new
        if record.agent.cwd is None:
            hints.append("the arguments that it was started with are not known")
        line = await self._line(caller, wanted, agent, args)
        wanted = dataclasses.replace(wanted, agent=agent)
        new = await start_shell(self.table, caller, wanted, line, keep_open=record.interactive)
        self.agents.find(new)
        return new

    async def _caller_for(self, adapter: Adapter, shell: str) -> Caller:
        """No variable of this caller's, which may be a boot script, hides an agent or its files."""
        given = {n: v for n, v in self.caller.variables.items() if n not in adapter.home_variables}
        if "PATH" in given:
            nobody = dataclasses.replace(self.caller, variables={})
            login = await command_environment(self.table, shell, nobody, None)
            folders = f"{given['PATH']}:{login.env['PATH']}".split(":")
            given["PATH"] = ":".join(dict.fromkeys(filter(None, folders)))
        return dataclasses.replace(self.caller, variables=given)

    async def _line(
        self, caller: Caller, wanted: Wanted, agent: AgentRecord, args: list[str]
    ) -> str:
        """For a shell. It goes round an alias, whose arguments are in `args` already."""
        shell = wanted.shell or user_shell()
        login = await command_environment(self.table, shell, caller, self.env)
        found = await tasks.offload(lambda: shutil.which(agent.name, path=login.env.get("PATH")))
        dialect = dialect_of(shell)

        def quoted(word: str) -> str:
            return word if _PLAIN_WORD.fullmatch(word) else dialect.quote(word)

        homes = [f"{name}={quoted(value)}" for name, value in agent.homes.items()]
        return " ".join([*homes, *["command"] * bool(found), agent.name, *map(quoted, args)])

    async def _folder(self, old: Session, hints: list[str]) -> str:
        record = old.record
        if self.cwd:
            return self.cwd
        folder = record.cwd
        if has_agent(record) and record.agent and record.agent.cwd:
            folder = record.agent.cwd
        elif record.interactive:
            seen = last_probe(old.folder, record)
            folder = (seen and seen.cwd) or record.last_dir or folder
        for place in folder, *map(str, Path(folder).parents):
            try:
                await existing_folder(place)
            except StrixError:
                if has_agent(record) or not record.interactive:
                    break
            else:
                hints += [f"{folder} has gone, so it is in {place}"] * (place != folder)
                return place
        raise BadRequest(
            "folder_gone",
            f"{folder}, where {_called(old)} was, has gone; put it back, or give another as cwd",
        )

    async def _missing(self, old: Record, new: Record, caller: Caller) -> list[str]:
        had = set((old.variables or "").split()) - set((new.variables or "").split())
        had -= set(new.agent.homes if new.agent else ())
        if not had:
            return []
        login = await command_environment(self.table, new.shell, caller, None, pagers=True)
        return sorted(had - login.env.keys() - self.table.own_variables(login.env))


def has_agent(record: Record) -> bool:
    agent = record.agent
    if agent is None or agent.name not in adapters():
        return False
    # With neither, it ran somewhere else, as behind an `ssh` that someone typed.
    return bool(agent.key or (not agent.left and (agent.conversation or agent.cwd)))


def is_command(record: Record) -> bool:
    return not (record.interactive or has_agent(record))


def lost_sessions(table: SessionTable) -> list[tuple[Session, str | None]]:
    """Those that nobody has restored or removed, each with why it must be named, if it must."""
    sessions = sorted(table.all(), key=lambda session: session.record.created_at)
    restored = {session.record.restored_from for session in sessions}
    newest = {session.name: session for session in sessions if session.name}
    newest |= {session.name: session for session in table.live.values() if session.name}
    found: list[tuple[Session, str | None]] = []
    for session in sessions:
        record, reason = session.record, None
        is_removed = record.agent and record.agent.key and record.agent.left
        if session.liveness != "lost" or session.uuid in restored or is_removed:
            continue
        if refusal := _refusal(record):
            reason = refusal[1]
        elif is_command(record):
            reason = "it is a command, which runs again only if you name it"
        elif newest.get(session.name or "", session) is not session:
            reason = "another session has had its name since"
        found.append((session, reason))
    return found


def _check(old: Session) -> None:
    if refusal := _refusal(old.record):
        raise BadRequest(refusal[0], f"{_called(old)} cannot be restored: {refusal[1]}")


def _refusal(record: Record) -> tuple[str, str] | None:
    if not record.shell:
        return "record_lost", "its record cannot be read; start it anew"
    if is_command(record) and (record.is_abridged or not record.exec_cmd):
        return "command_abridged", "its command was too long to be kept whole; run it anew"
    return None


async def _shell_if_there(record: Record, hints: list[str]) -> str | None:
    """A command is written for its shell, so it gets no other."""
    if is_command(record) or await tasks.offload(lambda: os.access(record.shell, os.X_OK)):
        return record.shell
    hints.append(f"{record.shell} has gone, so it has your usual shell")
    return None


def _pass_on_turns(earlier: Agent, folder: Path) -> None:
    """Its answers can still be had under its name. A prompt that it had not taken stays behind."""
    endings = list(earlier.turns.endings)
    if endings and endings[-1].state == "exited":
        last = endings.pop()
        if last.delivered:
            endings.append(dataclasses.replace(last, state="interrupted", source=None))
    for ending in endings:
        with contextlib.suppress(OSError):
            os.link(path := earlier.answer_path(ending.number), folder / path.name)
    turns = Turns(earlier.turns.agent, number=earlier.turns.number, endings=endings)
    stored.save(folder / TURNS_FILE, turns, sync=False)


def _note_restored(old: Session, new: Session) -> None:
    if old.record.restored_as != new.uuid:
        old.record.restored_as = new.uuid
        old.save_record()
        old.observer.observe(Dismissed())


def _called(session: Session) -> str:
    return session.name or session.uuid[:8]
