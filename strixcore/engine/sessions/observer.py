"""The one writer of a session's status. It feeds `judge`, stores the events, and sends probes.

Everything else reads `status`, and may ask for a newer one with `refresh`.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator

from strixcore.errors import StrixError
from strixcore.formats.clock import iso
from strixcore.formats.shapes import JsonObject, from_json, to_json
from strixcore.limits import EVENT_BACKLOG, EVENT_MESSAGE_CHARS
from strixcore.results.events import Event
from strixcore.results.sessions import ProgramStatus

from .. import tasks
from ..tasks.scheduler import Timer
from .branches import Branches
from .events import EventLog
from .judge import judge, next_probe
from .launch_records import LaunchRecords
from .record import Record
from .status import Change, Located, Observation, Printed, Probed, Status, Typed, Typing

Prober = Callable[[], tasks.Work[Probed | None]]
"""Asks the keeper. None once the session has ended."""

# What the next daemon cannot find again in the ring or in the keeper's notes.
_STORED = ("request", "result", "result_offset", "question", "prompted", "current_dir")
_STORED_AT_THE_END = ("title", "branch", "last_exit_code")
_PATIENCE_SECONDS = 1.4
_RETRY_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class Shared:
    """What all of a daemon's observers have in common."""

    log: EventLog
    branches: Branches = dataclasses.field(default_factory=Branches)
    launches: LaunchRecords = dataclasses.field(default_factory=LaunchRecords)
    reporters: list[Callable[[str], None]] = dataclasses.field(default_factory=list)
    """Told the uuid of a session in which a program that is no known agent yet has reported."""


class Observer:
    __slots__ = (
        "_due",
        "_located",
        "_prober",
        "_probes_begun",
        "_probes_ended",
        "_record",
        "_shared",
        "_stored",
        "_timer",
        "_uuid",
        "_wanted",
        "_watchers",
        "changed",
        "end_number",
        "status",
    )

    def __init__(self, uuid: str, record: Record, shared: Shared) -> None:
        self.status = Status(record.interactive, record.marked, current_dir=record.cwd or None)
        if record.agent and record.agent.key:
            self.status = self.status._replace(agent=record.agent.name)
        self.changed = tasks.Signal()
        """Fires at each observation but those of `observe_quietly`."""
        self.end_number = 0
        """The number of its last event, once it has ended. Unlike a time, that never goes back."""
        self._uuid, self._record, self._shared = uuid, record, shared
        self._prober: Prober | None = None
        self._timer: Timer | None = None
        self._due = 0.0
        self._watchers = self._probes_begun = self._probes_ended = self._wanted = 0
        self._stored: object = None
        self._located: object = None

    def restore(self) -> bool:
        """Go on from what the last daemon stored. False if it stored nothing."""
        note = self._shared.log.note(self._uuid)
        if note is None:
            return False
        self.end_number, report = note.pop("endNumber", 0), note.pop("report", None)
        known = {name: value for name, value in note.items() if name in Status._fields}
        self.status = self.status._replace(**known, budget=EVENT_BACKLOG)
        if report:
            self.status = self.status._replace(report=from_json(ProgramStatus, report), sender="")
        if self.end_number:
            self.status = self.status._replace(state="exited", current=True)
        self._stored = self._worth_storing()
        return True

    def announce(self) -> None:
        """It is a new session."""
        self._store([Change("started")])

    def adopt(self, end: int, *, ended: bool) -> None:
        """It is older than the log, so what it has done up to the offset `end` is no news."""
        self.status = self.status._replace(told=end, prompted=0)
        if ended:
            self.status = self.status._replace(state="exited", current=True)
        self._store([])

    def start(self, prober: Prober, typed: Typed | None) -> None:
        """`typed` is the last input, if that was sent under an earlier daemon."""
        self._prober = prober
        before = self.status = self.status._replace(marked=self._record.marked)
        if typed:
            self.status, _ = judge(before, typed, -math.inf)
        if typed and typed.inputs == before.inputs:
            # What was stored has taken that input into account.
            kept = {name: getattr(before, name) for name in (*_STORED, "report")}
            self.status = self.status._replace(**kept)
        # A daemon that could not reach its keeper may have taken it for lost.
        self.end_number = 0
        self.status = self.status._replace(state="running", current=False, output_at=tasks.now())
        self._schedule()

    def observe(self, *observations: Observation) -> None:
        now, changes, report = tasks.now(), [], self.status.report
        for observation in observations:
            self.status, more = judge(self.status, observation, now)
            changes += more
        if changes or self._worth_storing() != self._stored:
            self._store(changes)
        self._schedule()
        self.changed.fire()
        if self.status.report != report and not self.status.agent:
            for reporter in self._shared.reporters:
                tasks.call_later(0, functools.partial(reporter, self._uuid))

    def observe_quietly(self, observation: Printed | Typing) -> None:
        """As `observe`, for those that come hundreds of times a second and wake nobody."""
        self.status, changes = judge(self.status, observation, tasks.now())
        if changes:
            self._store(changes)
        self._schedule()

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Someone waits for a change during this block, so probes come sooner."""
        self._watchers += 1
        self._schedule()
        try:
            yield
        finally:
            self._watchers -= 1

    async def refresh(self) -> Status:
        """The status after a probe that begins now. A keeper that is stuck is not waited for."""
        if self.status.settled or self.end_number:
            return self.status
        self._wanted = wanted = self._probes_begun + 1
        self._schedule()
        deadline = tasks.now() + _PATIENCE_SECONDS
        while self._probes_ended < wanted and not self.end_number:
            if not await tasks.wait(self.changed, deadline=deadline):
                break
        return self.status

    async def refresh_branch(self) -> None:
        """Another session may have changed it."""
        with contextlib.suppress(TimeoutError), tasks.timeout(_PATIENCE_SECONDS / 4):
            await self._locate()

    def forget(self) -> None:
        self._shared.log.forget(self._uuid)

    def _schedule(self) -> None:
        if self._prober is None or self._probes_begun > self._probes_ended:
            return None
        if self._wanted > self._probes_begun:
            return self._begin_probe()
        due = next_probe(self.status, watched=self._watchers > 0)
        # A timer that is too early is left to go off, since output would move it all the time.
        if self._timer and due is not None and due >= self._due:
            return None
        self._stop_timer()
        if self.status.state == "exited":
            self._prober = None
        elif due is not None and due <= tasks.now():
            self._begin_probe()
        elif due is not None:
            self._due, self._timer = due, tasks.call_later(due - tasks.now(), self._when_due)
        return None

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _when_due(self) -> None:
        self._timer = None
        self._schedule()

    def _begin_probe(self) -> None:
        assert self._prober is not None
        self._stop_timer()
        self._probes_begun += 1
        tasks.Task(self._probe(self._prober))

    async def _probe(self, prober: Prober) -> None:
        try:
            probed = await prober()
        except StrixError:
            # The keeper is stuck, or the output is damaged. Readers of either hear of that.
            await tasks.sleep(_RETRY_SECONDS)
            self._probes_ended += 1
            return self.observe()
        self._probes_ended += 1
        if probed is None:
            self._prober = None
            return None
        self.observe(probed)
        status = self.status
        place = status.current_dir, status.mark, status.report_end
        if place != self._located:
            self._located = place
            tasks.Task(self._locate())
        return None

    async def _locate(self) -> None:
        if (folder := self.status.current_dir) and self.status.state != "exited":
            branch = await self._shared.branches.of(folder)
            if folder == self.status.current_dir and branch != self.status.branch:
                self.observe(Located(branch))

    def _worth_storing(self) -> object:
        status = self.status
        outcome = status.report if status.sender == "" else None
        return [getattr(status, name) for name in _STORED], outcome, status.state == "exited"

    def _store(self, changes: list[Change]) -> None:
        log, status = self._shared.log, self.status
        self._stored, ended = self._worth_storing(), status.state == "exited"
        names = ("told", "inputs", *_STORED, *(_STORED_AT_THE_END if ended else ()))
        note: JsonObject = {n: value for n in names if (value := getattr(status, n)) is not None}
        if status.sender == "" and status.report:
            note["report"] = to_json(status.report)
        if ended:
            # One that was over before there was a log comes before all that are in it.
            self.end_number = self.end_number or (log.last + len(changes) if changes else -1)
            note["endNumber"] = self.end_number
        now = iso(time.time()) if changes else ""
        events = [
            Event(
                kind=kind,
                time=now,
                uuid=self._uuid,
                name=self._record.name,
                message=message and message[:EVENT_MESSAGE_CHARS],
                exit_code=exit_code,
            )
            for kind, message, exit_code in changes
        ]
        log.append(self._uuid, note, events)
