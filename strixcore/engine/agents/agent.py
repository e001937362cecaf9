"""One session's agent. It feeds `turns` with hooks and reports, and stores the outcome."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from strixcore.errors import StrixError
from strixcore.formats import stored
from strixcore.results.agents import RequestKind
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from .. import tasks
from ..sessions.record import AgentRecord
from ..sessions.session import Session
from ..sessions.status import Recognised, Stated
from .adapter import DECISIONS, Asked, Began, Conversation, Ended, Fact, Place, screen_text
from .adapters import adapters
from .hooks import Hook, Hooks
from .turns import FACT_S, STILL_S, UNTAKEN_S, Seen, Turns
from .unreported import DialogWatch

TURNS_FILE = "agent.json"

# How soon to look again for what no event announces: a transcript's line, or a dialog's picture.
_AGAIN_S = 0.05
# The dialog's details have followed its report by then.
_DETAILS_S = 1.5
# An answered dialog that is half off the screen reads as another.
_CLOSING_S = 1.0
# An agent takes its report back for a moment as it starts, and for good as it exits.
_CLEARED_S = 3.0

_log = logging.getLogger(__name__)


class Agent:
    """Whoever reads or changes `turns` holds `lock`, and has called `catch_up`."""

    def __init__(self, session: Session, turns: Turns, hooks: Hooks) -> None:
        self.session, self.turns = session, turns
        known = session.record.agent
        homes = known.homes if known and (known.key or session.ended) else None
        place = Place(session.folder, session.record.shell_pid, homes)
        self.adapter = adapters()[turns.agent](turns.memo, place)
        self.lock = tasks.Lock()
        self.changed = tasks.Signal()
        """Fires when `turns` has changed."""
        self.stirred = tasks.Signal()
        """Fires when a hook has come."""
        self.answered_at = tasks.now()
        self._hooks = hooks
        self._watch = DialogWatch(session, turns, self.adapter)
        self._own = Seen(None, 0)
        self._saved: Turns | None = None
        self._noticed: object = None
        self._standing: tuple[object, float] = None, 0.0
        self._stated: tuple[ProgramStatus | None, int] | None = None
        self._reads_until = 0.0
        self._candidate: tuple[object, float] = None, 0.0

    async def catch_up(self) -> float | None:
        """Take in all that the agent has said. Gives the time to do so again, even with no news."""
        session, turns = self.session, self.turns
        if not turns.present:
            return None
        with contextlib.suppress(StrixError):
            await session.scanned()
        # A hook that a report follows is on disk by now.
        status, own = session.status, self._own_report()
        for hook in self._hooks.waiting(session.uuid):
            self._hear(hook)
        if (noticed := (status.title, own.at, session.input.count)) != self._noticed:
            self._noticed, self._reads_until = noticed, tasks.now() + FACT_S
            self._learn(lambda: self.adapter.notice(status))
        pauses = [await self._read(own)]
        pauses.append(await self._watch.look(own.report, self.answered_at))
        own, running = own._replace(seconds=tasks.now() - self._standing[1]), turns.running
        if not (running and self.adapter.in_dialog) or running.outcome or running.final:
            pauses.append(turns.follow(own, session.input.count))
        if self.adapter.apps and turns.running and not turns.reports:
            pauses.append(await self._go_by_screen())
        self._state()
        if error := self._departure(own):
            turns.follow(own._replace(seconds=FACT_S), session.input.count)
            turns.leave(session.end, error)
            self._state()
        elif turns.reports and own.report is None and own.seconds < _CLEARED_S:
            pauses.append(_CLEARED_S - own.seconds)
        pauses.append(await self._find_request(own))
        self._state()
        await self.store()
        due = [pause for pause in pauses if pause is not None]
        return tasks.now() + min(due) if due else None

    def outline(self) -> object:
        """It differs whenever the session has changed in a way that `catch_up` looks at."""
        status = self.session.status
        # Spinners turn in titles too.
        title = None if self.turns.reports else status.title
        place = status.state, status.mark, status.current
        return status.report_end, status.reporting, status.inputs, place, title

    @property
    def is_occupied(self) -> bool:
        """It takes no prompt now."""
        reporting = self.session.status.reporting
        is_working = reporting == "working" and not self.turns.in_background
        is_blocked = reporting == "blocked" and not self._start_up_dialog
        return bool(self.turns.running) or is_working or is_blocked

    @property
    def _start_up_dialog(self) -> Asked | None:
        """One that only the screen shows. `delivery` finds it, and looks until it has gone."""
        turns, showing = self.turns, self.turns.showing
        if self.adapter.apps or turns.reports or turns.ready or not showing:
            return None
        return showing.asked if showing.asked.kind in ("trust", "auth") else None

    async def screen(self) -> Screen:
        return await self.session.terminal.screen()

    async def screen_text(self) -> str:
        try:
            return screen_text(await self.screen())
        except StrixError:
            return ""

    def answer(self, number: int) -> str | None:
        if (unsaved := self.turns.unsaved.get(str(number))) is not None:
            return unsaved
        try:
            return self.answer_path(number).read_bytes().decode(errors="replace")
        except OSError:
            return None

    async def store(self) -> None:
        """As `save`, once each ending that has no answer has been given the screen."""
        turns, known = self.turns, self._saved.number if self._saved else 0
        for ending in turns.endings:
            is_new = ending.source == "screen" and ending.number > known
            if is_new and self.answer(ending.number) is None:
                turns.unsaved[str(ending.number)] = await self.screen_text()
        # On a full disk the agent goes on, with what is in memory.
        with contextlib.suppress(StrixError):
            self.save()

    def save(self) -> None:
        turns = self.turns
        if turns == self._saved:
            return
        self.changed.fire()
        for number, answer in list(turns.unsaved.items()):
            data = answer.encode(errors="replace")
            stored.write_file(self.answer_path(int(number)), data, sync=False)
            del turns.unsaved[number]
        stored.save(self.session.folder / TURNS_FILE, turns, sync=False)
        kept = {ending.number for ending in turns.endings}
        for ending in self._saved.endings if self._saved else ():
            if ending.number not in kept:
                self.answer_path(ending.number).unlink(missing_ok=True)
        self._saved = copy.deepcopy(turns)

    @property
    def _is_the_program(self) -> bool:
        """The session was started for it, and ends with it."""
        record = self.session.record.agent
        return bool(record and record.key)

    def answer_path(self, number: int) -> Path:
        return self.session.folder / f"answer-{number}"

    def _own_report(self) -> Seen:
        status = self.session.status
        if not status.stated:
            # An outcome outlasts its sender, and may be all that a daemon finds after a restart.
            is_left = status.sender == "" and not self.turns.running
            self._own = Seen(None if is_left else status.report, status.report_end)
        elif not self.turns.reports:
            self._own = Seen(None, status.report_end)
        report, at, _ = self._own
        if (standing := (at, report and report.state)) != self._standing[0]:
            self._standing = standing, tasks.now()
        return Seen(report, at, tasks.now() - self._standing[1])

    def _hear(self, hook: Hook) -> None:
        # The last daemon may have died between storing a hook's facts and removing its file.
        if hook.agent == self.turns.agent and hook.mark != self.turns.last_hook:
            self.turns.heard = True
            self._learn(lambda: self._facts_of(hook))
            self.turns.last_hook, self._reads_until = hook.mark, tasks.now() + FACT_S
            with contextlib.suppress(StrixError):
                self.save()
        hook.remove()

    def _facts_of(self, hook: Hook) -> Sequence[Fact]:
        payload, variables = hook.read()
        facts = self.adapter.hear(payload)
        if facts and not self._is_the_program:
            homes = self.adapter.home_variables
            self._note(homes={name: variables[name] for name in homes if name in variables})
        return facts

    def _learn(self, source: Callable[[], Sequence[Fact]]) -> None:
        try:
            facts = source()
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            # Its words may hold a prompt, so they stay out of the log.
            _log.warning("%s said something unknown (%s)", self.turns.agent, type(error).__name__)
            return
        session = self.session
        for fact in facts:
            if isinstance(fact, Conversation):
                self._note(conversation=fact.id)
                if fact.homes is not None and not self._is_the_program:
                    self._note(homes=dict(fact.homes))
            else:
                if isinstance(fact, Began | Ended):
                    self._standing = self._standing[0], tasks.now()
                self.turns.learn(fact, Seen(None, session.status.report_end), session.input.count)

    async def _read(self, own: Seen) -> float | None:
        turns, status = self.turns, self.session.status
        if not self.adapter.reads_files:
            return None
        reading = tasks.Task(tasks.offload(lambda: self.adapter.read(status)), watched=True)
        await tasks.wait(reading.done)
        self._learn(reading.result)
        is_working = own.report is not None and own.report.state == "working"
        is_due = turns.prompt or (turns.running and not (is_working and turns.running.prompted))
        return _AGAIN_S if is_due and tasks.now() < self._reads_until else None

    def _note(self, **facts: Any) -> None:
        record = self.session.record
        noted = dataclasses.replace(record.agent or AgentRecord(name=self.turns.agent), **facts)
        if noted != record.agent:
            record.agent = noted
            self.session.save_record()

    async def _go_by_screen(self) -> float | None:
        """Its reports are switched off, and no hook says that a dialog or a turn was closed."""
        turns, status = self.turns, self.session.status
        assert turns.running is not None
        if turns.running.final:
            turns.end("done", status.end, answer=turns.running.answer)
        elif self.adapter.draft(await self.screen()) is not None:
            if turns.showing:
                turns.asked = []
            quiet = tasks.now() - max(status.active_at, self._standing[1])
            if quiet < STILL_S:
                return STILL_S - quiet if not turns.asked else _AGAIN_S
            if not turns.running.is_in_background:
                turns.end("interrupted", status.end)
        elif status.input_at + STILL_S > tasks.now():
            return _AGAIN_S * 2
        return None

    def _state(self) -> None:
        """Tell the observer what the agent is doing, where its reports do not."""
        turns, observer = self.turns, self.session.observer
        agent = turns.agent if turns.present or self._is_the_program else None
        if observer.status.agent != agent:
            observer.observe(Recognised(agent))
        dialog = turns.unreported.asked if turns.unreported and turns.running else None
        dialog = dialog or self._start_up_dialog
        stated = turns.blocked_by(dialog) if dialog else turns.stated()
        # Two turns in a row, or two requests, may look the same.
        news = stated, turns.endings[-1].number if turns.endings else 0
        own = self._own_report().report if turns.reports and turns.present else None
        is_stated = observer.status.stated
        if stated and (news != self._stated or (dialog and not is_stated)):
            was_told = self._stated is None and self._saved == turns
            observer.observe(Stated(stated, is_news=not was_told))
        elif not stated and is_stated and observer.status.report != own:
            # Its own last report stands again.
            observer.observe(Stated(own, is_news=True))
        self._stated = news

    def restored(self) -> None:
        """`turns` is as the last daemon stored it."""
        self._saved = copy.deepcopy(self.turns)
        if self.turns.present:
            self._state()

    def _departure(self, own: Seen) -> str | None:
        session, status, title = self.session, self.session.status, self.adapter.title
        if session.ended:
            code = session.exit_code
            return f"{title} is lost" if code is None else f"{title} exited with {code}"
        mark = status.mark
        if mark and mark.letter in "DE" and mark.end > self.turns.since:
            return f"{title} exited with {mark.status}"
        is_cleared = self.turns.reports and self.turns.ready and own.report is None
        if self._is_the_program:
            return None
        at_prompt = status.state == "prompt" and status.current
        return (
            f"{title} exited" if at_prompt or (is_cleared and own.seconds >= _CLEARED_S) else None
        )

    async def _find_request(self, own: Seen) -> float | None:
        turns, inputs = self.turns, self.session.input.count
        report = own.report if turns.reports else turns.stated()
        showing = turns.showing
        if not (turns.present and report and report.state == "blocked"):
            # One that the agent never reported lasts until whoever found it finds it gone.
            if not turns.unreported:
                turns.showing = None
            return None
        at = own.at if turns.reports else 0
        is_untouched = showing and showing.inputs == inputs and not showing.answered_by
        if showing and is_untouched and turns.reports and showing.reported_at == at:
            return None
        asked = self.adapter.request(report, turns.asked, await self.screen())
        if showing and is_untouched and asked == showing.asked:
            # The screen may have shown it before it was reported. Its id still holds.
            showing.reported_at = at
        elif showing and showing.reported_at != at:
            turns.showing = showing = None
        if asked is None and showing is None:
            if self._age_of((at, turns.number)) < _DETAILS_S:
                return _AGAIN_S
            asked = await self._as_reported(report) if turns.reports else turns.asked[-1]
        elif asked and not (showing and asked == showing.asked):
            # Whoever is told of it may press a key at once.
            closing = _CLOSING_S if showing and showing.answered_by else 0
            deaf = max(self.adapter.deaf_seconds, closing)
            if (left := deaf - self._age_of((at, turns.number, asked))) > 0:
                return left
        untaken = tasks.now() - self.answered_at >= UNTAKEN_S
        if showing and asked in (None, showing.asked) and not (showing.answered_by and untaken):
            if self.session.status.current:
                showing.inputs = inputs
            return _AGAIN_S * 2 if showing.answered_by or showing.inputs != inputs else None
        turns.show(asked or await self._as_reported(report), at, inputs)
        return None

    def _age_of(self, candidate: object) -> float:
        if candidate != self._candidate[0]:
            self._candidate = candidate, tasks.now()
        return tasks.now() - self._candidate[1]

    async def _as_reported(self, report: ProgramStatus) -> Asked:
        kinds: dict[str | None, RequestKind] = {"permission": "permission", "auth": "auth"}
        kind = kinds.get(report.kind, "question")
        message = (report.kind and report.message) or await self.screen_text()
        return Asked(kind, message, DECISIONS if kind == "permission" else [])
