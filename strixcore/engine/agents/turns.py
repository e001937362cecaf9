"""When an agent's turn begins and ends, and with what. Every rule for that is here, with no I/O.

1. A turn begins when the agent takes a prompt, or reports that it works.
2. A prompt of ours is delivered once the agent takes one after it was typed.
3. A turn ends when a fact says so, or when the agent reports anything but work or a dialog.
   A report that stood before the turn began ends nothing.
4. Facts and reports come by different ways, in either order. So a report that ends a turn waits a
   little for the answer or the error. If none comes, the screen stands in.
5. Each ending and each request has a number, which never goes back. Callers keep the last that
   they were given.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from strixcore.limits import KEPT_TURNS
from strixcore.results.agents import TurnState
from strixcore.results.sessions import ProgramStatus

from .adapter import Asked, Began, Ended, Fact, Outcome, Ready, Resumed, Said

# A fact has followed its report by then, or a report its fact, if it is going to.
FACT_S = 3.0
REPORT_S = 1.0
# Nothing says "interrupted" but an idle report. An outcome that is on its way arrives by then.
IDLE_S = 0.3
# An agent that has taken a prompt reports its work by then, unless it has dropped the prompt.
START_S = 10.0
# An agent that works draws something in this time.
STILL_S = 4.0
# An answer that has not closed its dialog by then was not taken.
UNTAKEN_S = 5.0
UNREPORTED = -1
"""The `reported_at` of a dialog that only the screen shows."""
_MOST_ASKED = 32


@dataclass
class Prompt:
    """One of ours that the agent has not acknowledged."""

    key: str
    text: str
    typed_at: int | None = None
    """The number of inputs before it. Once the session has had more, it has been typed."""

    @property
    def is_command(self) -> bool:
        """The agent's interface may carry it out, with no turn."""
        return self.text.startswith(("/", "!"))


@dataclass
class Running:
    key: str | None = None
    """Of our prompt, if that began it."""
    by_command: bool = False
    prompted: bool = False
    answer: str | None = None
    final: bool = False
    outcome: Outcome | None = None
    error: str | None = None
    """A fact has given these, and the report has yet to follow."""

    @property
    def is_in_background(self) -> bool:
        """It has replied, and only waits for work that it has started."""
        return self.answer is not None and not self.final


@dataclass
class Ending:
    number: int
    state: TurnState
    key: str | None = None
    delivered: bool = False
    error: str | None = None
    source: Literal["agent", "screen"] | None = None
    """Where its answer is from, if it has one."""
    by_command: bool = False
    """Our prompt was a command of the agent's interface."""


@dataclass
class Showing:
    number: int
    asked: Asked
    reported_at: int
    inputs: int
    answered_by: str | None = None
    """The key of the call that has answered it."""


class Seen(NamedTuple):
    """The program's own report, the offset at which it changed, and for how long it has stood.

    A fact that begins or ends a turn starts that time again.
    """

    report: ProgramStatus | None
    at: int
    seconds: float = 0.0


@dataclass
class Turns:
    """All that is stored about one session's agent, but for its answers."""

    agent: str = ""
    present: bool = True
    since: int = 0
    """The offset at which it appeared."""
    ready: bool = False
    """It has got past its start-up dialogs."""
    reports: bool = False
    heard: bool = False
    """Its hooks or transcript work."""
    has_box: bool = False
    """Its adapter has found its input box, so a screen without one shows something else."""
    in_background: bool = False
    """Its `working` stands for what an earlier turn has left running, and for no turn."""
    number: int = 0
    spent: int = 0
    """Reports up to this offset belong to turns that have ended."""
    prompt: Prompt | None = None
    running: Running | None = None
    asked: list[Asked] = field(default_factory=list)
    showing: Showing | None = None
    endings: list[Ending] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    """The keys of the last calls that answered a request or interrupted a turn."""
    erasable_at: int | None = None
    """While the session has had this many inputs, the box holds only what our Esc put back."""
    last_hook: str | None = None
    memo: dict[str, Any] = field(default_factory=dict)
    unsaved: dict[str, str] = field(default_factory=dict)
    """Answers by their endings' numbers, until each has a file."""

    @property
    def unreported(self) -> Showing | None:
        return self.showing if self.showing and self.showing.reported_at == UNREPORTED else None

    def learn(self, fact: Fact, seen: Seen, inputs: int) -> None:
        running = self.running
        if isinstance(fact, Began):
            self.heard = self.ready = True
            if running and (running.outcome or not fact.automatic):
                # A prompt that was queued, or typed while no daemon ran, follows with no report.
                self._end_as_told(self.spent)
            self._begin(inputs, prompted=not fact.automatic, ours=not fact.automatic)
        elif isinstance(fact, Ready):
            self.heard = True
        elif isinstance(fact, Asked):
            self.asked = [*self.asked, fact][-_MOST_ASKED:]
        elif isinstance(fact, Resumed):
            self.asked = [a for a in self.asked if fact.detail not in (None, a.detail)]
        elif isinstance(fact, Said) and running:
            running.answer, running.final = fact.text, fact.final
            if fact.final and self.in_background:
                self.end("done", seen.at, answer=fact.text)
        elif isinstance(fact, Ended) and running and not running.outcome:
            running.outcome = fact.outcome
            if fact.outcome != "done":
                running.error = fact.text
            elif fact.text is not None:
                running.answer = fact.text
            if self.in_background or not self.reports:
                self._end_as_told(seen.at)

    def follow(self, seen: Seen, inputs: int) -> float | None:
        """Go by the report. Gives the seconds after which to do so again, if a fact is due."""
        report = seen.report
        if self.running and self.running.outcome:
            # A caller who has the outcome must not find the session still working.
            if report and report.state in ("working", "blocked") and seen.seconds < REPORT_S:
                return REPORT_S - seen.seconds
            self._end_as_told(seen.at)
        if report is None:
            return None
        self.reports = True
        self.ready |= report.state in ("idle", "done", "error")
        self.in_background &= report.state in ("working", "blocked")
        if report.state == "blocked" or self.in_background or not self.ready:
            return None
        if seen.at <= self.spent:
            if self.running and report.state != "working":
                if seen.seconds < START_S:
                    return START_S - seen.seconds
                self.end("interrupted", seen.at)
            return None
        # With no hooks, a whole turn may have gone by between two looks.
        if not self.running and (report.state == "working" or self._is_unheard_end(report)):
            is_receipt = not self.heard or bool(self.prompt and self.prompt.is_command)
            self._begin(inputs, prompted=not self.heard, ours=is_receipt)
        if report.state == "working":
            return None
        if not self.running:
            self.spent = seen.at
            return None
        return self._conclude(self.running, report, seen)

    def end(
        self, state: TurnState, at: int, *, answer: str | None = None, error: str | None = None
    ) -> None:
        running = self.running or Running()
        self.running, self.showing, self.asked = None, None, []
        self.spent = max(self.spent, at)
        ending = self._add(state, running.key, error)
        ending.delivered = running.prompted or running.key is not None
        ending.by_command = running.by_command
        if answer is not None:
            ending.source, self.unsaved[str(ending.number)] = "agent", answer
        elif state in ("done", "idle", "exited"):
            ending.source = "screen"

    def leave_in_background(self, at: int) -> None:
        """Nothing stops what it waits for, so the turn ends without that."""
        self.end("interrupted", at, answer=self.running.answer if self.running else None)
        self.in_background = True

    def give_up(self, state: TurnState, error: str | None) -> None:
        """Our prompt will not be acknowledged."""
        if self.prompt:
            self._add(state, self.prompt.key, error).source = "screen"
            self.prompt = None

    def leave(self, at: int, error: str) -> None:
        """The agent has exited."""
        self._end_as_told(at)
        if self.prompt and not self.running:
            self.give_up("exited", error)
        else:
            self.end("exited", at, error=error)
        self.present, self.prompt, self.showing, self.asked = False, None, None, []

    def appear(self, agent: str, at: int) -> Turns:
        """Another agent in the same session, whose numbers go on from this one's."""
        return Turns(agent, since=at, spent=self.spent, number=self.number, endings=self.endings)

    def show(self, asked: Asked, at: int, inputs: int) -> None:
        self.number += 1
        self.showing = Showing(self.number, asked, at, inputs)

    def knows(self, key: str) -> bool:
        owners = [self.prompt, self.running, *self.endings]
        return key in self.replies or any(each and each.key == key for each in owners)

    def note_reply(self, key: str) -> None:
        self.replies = [*self.replies, key][-KEPT_TURNS:]

    def stated(self) -> ProgramStatus | None:
        """The status of an agent that sends no report."""
        if self.reports or not self.present:
            return None
        if self.asked:
            return self.blocked_by(self.showing.asked if self.showing else self.asked[0])
        if self.running:
            return ProgramStatus(state="working", app=self.agent)
        last = self.endings[-1] if self.endings and self.spent > self.since else None
        if last and last.delivered and last.state in ("done", "error"):
            error = last.error and " ".join(last.error.split())[:500]
            return ProgramStatus(state=last.state, message=error, app=self.agent)
        return ProgramStatus(state="idle", app=self.agent) if self.ready else None

    def blocked_by(self, asked: Asked) -> ProgramStatus:
        kind = "permission" if asked.kind == "trust" else asked.kind
        message = " ".join(asked.message.split())[:500]
        return ProgramStatus(state="blocked", kind=kind, message=message, app=self.agent)

    def _end_as_told(self, at: int) -> None:
        """If the facts say how."""
        if (running := self.running) and (running.outcome or running.final):
            outcome = running.outcome or "done"
            answer = running.answer if outcome == "done" else None
            self.end(outcome, at, answer=answer, error=running.error)

    def _is_unheard_end(self, report: ProgramStatus) -> bool:
        is_command = self.prompt and self.prompt.is_command
        return report.state != "idle" and bool(is_command or not self.heard)

    def _begin(self, inputs: int, *, prompted: bool, ours: bool) -> None:
        running = self.running = self.running or Running()
        running.prompted |= prompted
        running.answer, running.final = None, False
        prompt = self.prompt
        if ours and prompt and prompt.typed_at is not None and inputs > prompt.typed_at:
            running.key, self.prompt = running.key or prompt.key, None
            running.by_command = prompt.is_command

    def _conclude(self, running: Running, report: ProgramStatus, seen: Seen) -> float | None:
        if report.state == "done" and running.final:
            self.end("done", seen.at, answer=running.answer)
            return None
        patience = FACT_S if self.heard and running.prompted and report.state != "idle" else IDLE_S
        if seen.seconds < patience:
            return patience - seen.seconds
        if report.state == "error":
            self.end("error", seen.at, error=report.message or "the agent's turn failed")
        elif not (running.prompted or running.key or running.answer):
            # It was busy with something of its own.
            self.running, self.spent = None, seen.at
        elif report.state == "done":
            self.end("done", seen.at, answer=running.answer)
        else:
            self.end("interrupted" if running.prompted else "idle", seen.at)
        return None

    def _add(self, state: TurnState, key: str | None, error: str | None) -> Ending:
        self.number += 1
        self.endings = [*self.endings, Ending(self.number, state, key, error=error)][-KEPT_TURNS:]
        return self.endings[-1]
