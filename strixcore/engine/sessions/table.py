"""Every session of this machine: starting them, finding them, and following the keeper's news."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
import time
import uuid as uuids
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.formats import stored
from strixcore.formats.keeper_protocol import Kill, ListTerminals, News, Spawn
from strixcore.formats.settings import load_settings
from strixcore.limits import ID_PREFIX_CHARS, LIVE_SESSIONS
from strixcore.ring import Extent, NoDescriptor

from .. import tasks
from ..shells.environment import Environments
from ..shells.launch import Launch, forget_line
from .archive import Archive, remove_folder
from .events import EVENTS_FILE, EventLog
from .keeper_link import KeeperGone, KeeperLink, Keepers
from .launch_records import load_record
from .observer import Shared
from .record import Record
from .session import Session, extent_or_empty
from .status import Dismissed, Killed

_LONGEST_NAME = 100
_RETRY_SECONDS = 0.2
_log = logging.getLogger(__name__)


class SessionTable:
    def __init__(self, home: Path, folder: Path, keepers: Keepers, environments: Environments):
        self.live: dict[str, Session] = {}
        self.archive = Archive()
        self.environments = environments
        self.changed = tasks.Signal()
        """Fires when a session starts, ends or is renamed."""
        self.log = EventLog(folder.parent / EVENTS_FILE)
        self._shared = Shared(self.log)
        self.reporters, self.launches = self._shared.reporters, self._shared.launches
        self.added_variables: Callable[[Mapping[str, str]], dict[str, str]] = lambda env: {}
        """What every session gets, given the rest of its environment."""
        self.file_variables: dict[str, str] = {}
        """It also gets these, each as the path of that file in its own folder."""
        self._home = home
        self._folder = folder
        self._keepers = keepers
        self._followed: set[KeeperLink] = set()
        self._starting: dict[str, Session] = {}
        self._early_news: dict[str, bool] = {}

    def __contains__(self, uuid: str) -> bool:
        return uuid in self.live or uuid in self.archive.ended

    def all(self) -> list[Session]:
        """The live ones as they started, then the others as they ended."""
        return [*self.live.values(), *self.archive.ended.values()]

    def find(self, reference: str) -> Session:
        exact = self.live.get(reference) or self.archive.ended.get(reference)
        if session := exact or self.named(reference):
            if session.ended:
                self.archive.touch(session)
            return session
        found = self._with_prefix(reference.lower()) if len(reference) >= ID_PREFIX_CHARS else []
        if len(found) > 1:
            raise ambiguous_session(reference, [session.uuid for session in found])
        if not found:
            raise no_such_session(reference)
        return self.find(found[0].uuid)

    def named(self, name: str) -> Session | None:
        """The live session of that name, else the last that ended."""
        return _named(name, self.live.values()) or _named(
            name, reversed(self.archive.ended.values())
        )

    def _with_prefix(self, prefix: str) -> list[Session]:
        return [session for session in self.all() if session.uuid.startswith(prefix)]

    def own_variables(self, env: Mapping[str, str]) -> set[str]:
        """The names of those that every session gets."""
        return {*self.added_variables(env), *self.file_variables}

    async def open(self) -> None:
        """Read what earlier daemons left, and take over what still runs."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        folders = filter(Path.is_dir, self._folder.iterdir())
        found = (self._reopened(folder, load_record(folder)) for folder in folders)
        self._starting = {s.uuid: s for s in sorted(found, key=lambda s: s.record.created_at)}
        for keeper in await self._keepers.connect(self._hear):
            with contextlib.suppress(KeeperGone):
                await self._take_over(keeper)
        ended, self._starting = list(self._starting.values()), {}
        for session in sorted(ended, key=_order_of_end):
            was_live = not session.observer.end_number
            _conclude(session, extent_or_empty(session.ring))
            self.archive.add(session)
            if was_live:
                self.archive.touch(session)
        # The notes of sessions that have been removed. Other writers' names have a space.
        for writer in self.log.writers():
            if " " not in writer and writer not in self:
                self.log.forget(writer)

    async def spawn(
        self, record: Record, prepare: Callable[[Path], Launch], *, attended: bool = False
    ) -> Session:
        """Start what `prepare` gives for its folder. `attended`: a person is about to attach."""
        if record.name:
            self._check_name(record.name)
        if len(self.live) + len(self._starting) >= LIVE_SESSIONS:
            raise Unavailable(
                "too_many_sessions", f"{LIVE_SESSIONS} sessions are live here; kill some first"
            )
        session = Session(self._folder / str(uuids.uuid4()), record, self._shared)
        if attended:
            session.terminal.expect_person()
        self._starting[session.uuid] = session
        return await tasks.shield(self._spawn(session, prepare))

    def rename(self, session: Session, name: str) -> None:
        if name == session.name:
            return
        self._check_name(name)
        dataclasses.replace(session.record, name=name).save(session.folder)
        session.record.name = name
        session.save_record()
        session.changed.fire()
        self.changed.fire()

    async def kill(self, session: Session) -> None:
        """End its processes, also those that outlived its shell."""
        session.observer.observe(Killed(), Dismissed(only_result=True))
        if not (leader := session.record.leader_pid or session.record.shell_pid):
            return
        # A process that is younger than the session's end only has the same number.
        final, started_before = session.final, None
        if final is not None:
            started_before = final.ended_at or max(final.last_output_at, session.record.created_at)
        keeper = session.keeper or await self._keepers.current()
        outcome = await keeper.ask(Kill(leader, started_before))
        deadline = tasks.now() + 1
        while not session.ended and await tasks.wait(session.changed, deadline=deadline):
            pass
        if outcome.left and not session.ended:
            raise Unavailable(
                "not_killed",
                f"{outcome.left} of its processes survived SIGKILL: they are another user's, "
                "or stuck on a disk; end them with sudo, or wait",
            )

    def _check_name(self, name: str) -> None:
        if not (name.isprintable() and 0 < len(name) <= _LONGEST_NAME):
            raise BadRequest("invalid_name", f"a name is 1 to {_LONGEST_NAME} printable characters")
        if other := _named(name, [*self.live.values(), *self._starting.values()]):
            raise BadRequest(
                "name_taken",
                f"the live session {other.uuid} is called {name!r}; kill it, use it, or "
                "pick another name",
            )

    async def _spawn(self, session: Session, prepare: Callable[[Path], Launch]) -> Session:
        record = session.record
        try:
            capacity = load_settings(self._home).retained_bytes
            try:
                session.folder.mkdir(mode=0o700, parents=True)
                launch = prepare(session.folder)
                record.marked, record.created_at = launch.marked, time.time()
                record.save(session.folder)
            except OSError as error:
                raise stored.cannot_write(session.folder, error) from None
            notes = {"starting": record.interactive or record.marked, "owed": launch.owes_command}
            request = Spawn(
                uuid=session.uuid,
                folder=str(session.folder),
                argv=launch.argv,
                env=launch.env,
                cwd=record.cwd,
                cols=record.cols,
                rows=record.rows,
                capacity=capacity,
                notes=notes,
                file_limit=self.environments.file_limit,
                umask=launch.umask,
                limits=launch.limits,
                led=launch.led,
            )
            keeper = await self._keepers.current()
            spawned = await keeper.ask(request)
            record.shell_pid, record.leader_pid = spawned.program or spawned.pid, spawned.pid
        except BaseException:
            del self._starting[session.uuid]
            self._early_news.pop(session.uuid, None)
            remove_folder(session.folder)
            raise
        session.save_record()
        session.observer.announce()
        session.join(keeper, notes, held=False)
        self._admit(session, keeper)
        return session

    async def _take_over(self, keeper: KeeperLink) -> None:
        running = (await keeper.ask(ListTerminals())).sessions
        for uuid, about in running.items():
            if (session := self._starting.get(uuid)) is None:
                session = self._starting[uuid] = self._reopened(self._folder / uuid, Record())
            session.record.shell_pid = about.program or about.pid
            session.record.leader_pid = about.pid
            session.record.cols, session.record.rows = about.size
            if session.record.lost_at is not None:
                # An older daemon has run in between, and did not know of this keeper.
                session.record.lost_at = None
                session.save_record()
            self.launches.keep(session.folder, session.record)
            session.join(keeper, about.notes, held=bool(about.held))
            self._early_news.setdefault(uuid, False)
            self._admit(session, keeper)
        if keeper.outdated:
            keeper.drain(uuid for uuid in running if uuid in self.live)

    def _admit(self, session: Session, keeper: KeeperLink) -> None:
        self.live[session.uuid] = self._starting.pop(session.uuid)
        ended = self._early_news.pop(session.uuid, None)
        if ended or keeper.closed.fired:
            self._end(session)
        elif ended is not None:
            session.grown(extent_or_empty(session.ring).end)
        if keeper not in self._followed:
            self._followed.add(keeper)
            keeper.closed.listen(lambda: self._lose(keeper))
        self.changed.fire()

    def _hear(self, news: News) -> None:
        for uuid, end in news.grown.items():
            if session := self.live.get(uuid):
                session.grown(end)
            elif uuid in self._starting:
                self._early_news.setdefault(uuid, False)
        for uuid in news.ended:
            if session := self.live.get(uuid):
                self._end(session)
            elif uuid in self._starting:
                self._early_news[uuid] = True

    def _lose(self, keeper: KeeperLink) -> None:
        self._followed.remove(keeper)
        lost = [session for session in self.live.values() if session.keeper is keeper]
        if lost:
            _log.warning("%d live sessions are lost with their keeper", len(lost))
        for session in lost:
            self._end(session)

    def _end(self, session: Session) -> None:
        if session.ended:
            return
        try:
            final = session.ring.extent()
        except NoDescriptor:
            # Its exit code is in the ring. The kernel has no event for a descriptor coming free.
            tasks.call_later(_RETRY_SECONDS, lambda: self._end(session))
            return
        except StrixError:
            final = Extent(0)
        del self.live[session.uuid]
        _conclude(session, final)
        self.archive.add(session)
        self.archive.touch(session)
        self.changed.fire()

    def _reopened(self, folder: Path, record: Record) -> Session:
        session = Session(folder, record, self._shared)
        if session.observer.restore():
            return session
        if self.log.is_new:
            extent = extent_or_empty(session.ring)
            session.observer.adopt(extent.end, ended=bool(extent.ended_at or record.lost_at))
        else:
            # The last daemon died as it started this one.
            session.observer.announce()
        return session


def _order_of_end(session: Session) -> tuple[float, float]:
    """By the log's numbers, since a clock can step back."""
    if (number := session.observer.end_number) > 0:
        return number, 0
    ended_at = extent_or_empty(session.ring).ended_at or session.record.lost_at
    return number or math.inf, ended_at or math.inf


def _conclude(session: Session, final: Extent) -> None:
    if not final.ended_at and session.record.lost_at is None:
        session.record.lost_at = time.time()
        session.save_record()
    if session.record.interactive or session.record.marked:
        forget_line(session.folder)
    session.finish(final)


def _named(name: str, sessions: Iterable[Session]) -> Session | None:
    return next((session for session in sessions if session.record.name == name), None)


def no_such_session(reference: str) -> NotFound:
    return NotFound(
        "session_not_found",
        f"no session is called {reference[:80]!r}; list the sessions to see their names, and "
        "give the node too for a session that another hub started",
    )


def ambiguous_session(reference: str, uuids: list[str]) -> BadRequest:
    return BadRequest(
        "ambiguous_session", f"{reference!r} fits {', '.join(uuids[:5])}; give its uuid or its node"
    )
