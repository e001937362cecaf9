"""This machine's agents: starting them, noticing those started by hand, and following each."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import shlex
import shutil
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from strixcore.errors import BadRequest, NotFound, StrixError
from strixcore.formats import stored
from strixcore.results.sessions import ProgramStatus

from .. import tasks
from ..caller import Caller
from ..sessions.launch_records import last_probe
from ..sessions.record import AgentRecord
from ..sessions.session import Session
from ..sessions.starting import Program, Wanted, start_program
from ..sessions.table import SessionTable
from .adapter import HOOKS_VARIABLE
from .adapters import adapters
from .agent import TURNS_FILE, Agent
from .arguments import typed_below
from .delivery import Delivery, checked_text
from .hooks import Hooks
from .turns import Turns

_log = logging.getLogger(__name__)


class Agents:
    """One for each daemon."""

    def __init__(self, sessions: SessionTable, folder: Path) -> None:
        self.hooks = Hooks(folder)
        self._sessions = sessions
        self._followed: dict[str, tuple[Agent, Delivery]] = {}
        self._starting: dict[str, tasks.Latch] = {}
        sessions.added_variables = self._variables
        for adapter in adapters().values():
            sessions.file_variables.update(adapter.file_variables)
        sessions.reporters.append(self._note_report)

    def open(self) -> None:
        """Go on with the agents that the last daemon left."""
        for uuid, session in self._sessions.live.items():
            self._agent_in(session)
            self._note_report(uuid)
        self.hear()

    def hear(self) -> None:
        """Some hook has run."""
        for hook in self.hooks.waiting():
            ended = self._sessions.archive.ended.get(hook.uuid)
            session = ended or self._sessions.live.get(hook.uuid)
            if ended:
                # It may have answered and exited while no daemon ran.
                self._agent_in(ended)
            if hook.uuid in self._followed:
                self._followed[hook.uuid][0].stirred.fire()
            elif session and hook.agent in adapters() and _may_be_in_front(session):
                self._appear(session, hook.agent)
            else:
                hook.remove()

    def find(self, session: Session) -> Agent:
        if agent := self._agent_in(session):
            return agent
        raise BadRequest(
            "not_an_agent",
            f"no known agent has run in {session.name or session.uuid}; start one with "
            "agents_start (`strix agents start`). One that was started by hand may need "
            "`strix register`",
        )

    async def last_words(self, session: Session) -> Agent | None:
        """An ended session's agent, once all that it said has been taken in."""
        record = session.record
        if _may_be_in_front(session):
            if record.agent is None or record.agent.left:
                with contextlib.suppress(StrixError):
                    await session.scanned()
                    self._appear_by(session, session.terminal.reports.status())
        elif record.agent and last_probe(session.folder, record):
            record.agent = dataclasses.replace(record.agent, left=True)
        if agent := self._agent_in(session):
            async with agent.lock:
                await agent.catch_up()
        return agent

    @contextlib.asynccontextmanager
    async def typing_into(self, session: Session) -> AsyncIterator[Delivery]:
        agent = self.find(session)
        delivery = self._followed[session.uuid][1] if agent.turns.present else Delivery(agent)
        async with session.turn, agent.lock:
            await agent.catch_up()
            try:
                yield delivery
            finally:
                agent.stirred.fire()

    async def ask(
        self, session: Session, caller: Caller, key: str, prompt: str | None, **how: bool
    ) -> None:
        """As `Delivery.ask`. A prompt that is held goes if the caller's token does."""
        async with self.typing_into(session) as delivery:
            await delivery.ask(key, prompt and checked_text(prompt), **how)
        tasks.Task(self._hold(self.find(session), delivery, caller, key))

    async def _hold(self, agent: Agent, delivery: Delivery, caller: Caller, key: str) -> None:
        while (prompt := agent.turns.prompt) and prompt.key == key and prompt.typed_at is None:
            if caller.revoked.fired:
                async with agent.lock:
                    delivery.withdraw(key)
                    await agent.store()
            else:
                await tasks.wait(agent.changed, caller.revoked)

    @contextlib.asynccontextmanager
    async def starting(self, key: str) -> AsyncIterator[Session | None]:
        """What this key has started already, if anything. If not, the block is to start it."""
        while key in self._starting:
            await tasks.wait(self._starting[key])
        done = self._starting[key] = tasks.Latch()
        try:
            agents = ((each, each.record.agent) for each in self._sessions.all())
            yield next((session for session, agent in agents if agent and agent.key == key), None)
        finally:
            del self._starting[key]
            done.fire()

    async def start(
        self, caller: Caller, wanted: Wanted, name: str, args: list[str], key: str
    ) -> tuple[Session, str | None]:
        """Gives the session, and what the user should know of its start."""
        if (adapter := adapters().get(name)) is None:
            raise BadRequest("unknown_agent", f"give one of {', '.join(adapters())}")
        if any("\0" in each for each in args):
            raise BadRequest("bad_argument", "an argument cannot hold a NUL")
        notes = []

        def find(env: Mapping[str, str]) -> Program:
            if (path := shutil.which(name, path=env.get("PATH", ""))) is None:
                raise NotFound(
                    "agent_not_found",
                    f"{name} is not on the PATH of that machine's login; install it there with "
                    f"`{adapter.install}`, or give its folder in env's PATH",
                )
            command = adapter.command(self.hooks.folder / name, list(args), env)
            notes.append(command.note)
            homes = {each: env[each] for each in adapter.home_variables if each in env}
            record = AgentRecord(name=name, args=list(args), homes=homes, key=key)
            if wanted.agent:
                record = dataclasses.replace(wanted.agent, homes=homes, key=key)
            return Program([path, *command.args], command.env, shlex.join([name, *args]), record)

        session = await start_program(self._sessions, caller, wanted, find)
        self._agent_in(session)
        return session, notes[0]

    def _variables(self, env: Mapping[str, str]) -> dict[str, str]:
        added = {HOOKS_VARIABLE: str(self.hooks.folder)}
        for name, adapter in adapters().items():
            added |= adapter.variables(self.hooks.folder / name, env)
        return added

    def _note_report(self, uuid: str) -> None:
        session = self._sessions.live.get(uuid)
        if session and uuid not in self._followed and session.status.reporting:
            self._appear_by(session, session.status.report)

    def _appear_by(self, session: Session, report: ProgramStatus | None) -> None:
        for name, adapter in adapters().items():
            if report and report.app in adapter.apps:
                self._appear(session, name)

    def _appear(self, session: Session, name: str) -> None:
        known = self._agent_in(session)
        if known and known.turns.present:
            return
        mark, record = session.status.mark, session.record
        since = max(mark.end if mark else 0, known.turns.since if known else 0)
        record.agent = AgentRecord(name=name)
        session.save_record()
        self._follow(
            Agent(session, (known.turns if known else Turns()).appear(name, since), self.hooks)
        )

    def _agent_in(self, session: Session) -> Agent | None:
        """One that has exited is read from its file each time, so that it takes no memory."""
        if followed := self._followed.get(session.uuid):
            return followed[0]
        record = session.record.agent
        if record is None or record.name not in adapters():
            return None
        try:
            turns = stored.load(session.folder / TURNS_FILE, Turns)
        except StrixError as error:
            _log.warning("an agent's turns are lost: %s", error.message)
            turns = None
            with contextlib.suppress(OSError):
                (session.folder / TURNS_FILE).rename(session.folder / f"{TURNS_FILE}.unread")
        agent = Agent(session, turns or Turns(record.name), self.hooks)
        if turns:
            agent.restored()
        if agent.turns.present:
            self._follow(agent)
        return agent

    def _follow(self, agent: Agent) -> None:
        delivery = Delivery(agent)
        self._followed[agent.session.uuid] = agent, delivery
        tasks.Task(self._keep_up(agent, delivery))

    async def _keep_up(self, agent: Agent, delivery: Delivery) -> None:
        session, has_looked = agent.session, False
        try:
            while agent.turns.present:
                news, times, outline = tasks.Latch(), [], agent.outline()
                for signal in agent.stirred, agent.changed:
                    signal.listen(news.fire)
                async with agent.lock:
                    # The session may end, or its disk fill, in the middle of a step.
                    with contextlib.suppress(StrixError):
                        times.append(await agent.catch_up())
                        times.append(await delivery.go_on())
                # One that we started may change its folder as it gets ready.
                known = session.record.agent
                if known and not has_looked and (agent.turns.ready or not known.key):
                    has_looked = True
                    tasks.Task(_look_at_process(session, known))
                due = min(filter(None, times), default=None)
                while agent.turns.present and not news.fired and agent.outline() == outline:
                    if not await tasks.wait(news, session.observer.changed, deadline=due):
                        break
                for signal in agent.stirred, agent.changed:
                    signal.ignore(news.fire)
        finally:
            del self._followed[session.uuid]
        if (record := session.record.agent) and not (record.key or session.ended):
            session.record.agent = dataclasses.replace(record, left=True)
            session.save_record()
        self._note_report(session.uuid)
        self.hear()


async def _look_at_process(session: Session, known: AgentRecord) -> None:
    """Note what a restore needs."""
    if known.cwd or session.ended or not (pid := session.record.shell_pid):
        return
    typed = await tasks.offload(lambda: typed_below(pid, known.name), may_hang=True)
    if typed and (now := session.record.agent) and now.name == known.name:
        args = now.args if now.key else typed.args
        session.record.agent = dataclasses.replace(now, args=args, cwd=typed.cwd)
        session.save_record()


def _may_be_in_front(session: Session) -> bool:
    """A multiplexer's panes share its variables, and what we type may go to another."""
    program, at_shell = session.status.foreground, session.status.state == "prompt"
    if session.ended:
        # Only one that began while no daemon ran can be news.
        if not (seen := last_probe(session.folder, session.record)):
            return False
        program, at_shell = seen.foreground, seen.at_shell
    return not (at_shell or (program or "").startswith(("tmux", "screen", "zellij")))
