"""A session's status, and the observations that change it. `judge` has the rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from strixcore.formats.keeper_protocol import Probe
from strixcore.results.events import EventKind
from strixcore.results.sessions import Attention, ProgramStatus, State

from ..terminal.last_lines import LastLines
from ..terminal.scanner import Finding, Mark, Notice

_NEVER = float("-inf")


class Printed(NamedTuple):
    end: int


class Typing(NamedTuple):
    """Input is on its way. The answer may be scanned before `Typed` says where it went."""

    submits: bool


class Typed(NamedTuple):
    inputs: int
    cursor: int
    """Where the output ended when it was sent."""
    submits: bool
    """It has an Enter, or ends in Ctrl-C or Ctrl-D."""
    submit_cursor: int


class Probed(NamedTuple):
    probe: Probe
    end: int
    overtaken: bool = False
    """Output or input came during the probe."""
    unwritten: bool = False
    asked_us: bool = False
    """The program has put a query to the terminal, so it waits for us and not for a person."""
    starting: bool = False
    """Held input or the session's command is due at the first prompt."""
    lines: Callable[[], LastLines] = LastLines


class Located(NamedTuple):
    branch: str | None


class Recognised(NamedTuple):
    agent: str | None


class Stated(NamedTuple):
    """What an agent that sends no report would report, going by its hooks."""

    status: ProgramStatus | None
    is_news: bool


class Dismissed(NamedTuple):
    only_result: bool = False


class Killed(NamedTuple):
    pass


class Ended(NamedTuple):
    exit_code: int | None
    """None if it is lost."""


Observation = (
    Printed
    | Finding
    | Typing
    | Typed
    | Probed
    | Located
    | Recognised
    | Stated
    | Dismissed
    | Killed
    | Ended
)


class Change(NamedTuple):
    """An event, before the log gives it a number, a time and its session."""

    kind: EventKind
    message: str | None = None
    exit_code: int | None = None


class Stop(NamedTuple):
    """Where a program came to wait. It stays the same for as long as that is no news."""

    end: int
    inputs: int
    redraws: int = 0

    def event_name(self, reason: str) -> str:
        """What a caller passes back as `seen`."""
        return f"{reason}:{self.end}:{self.inputs}"


class Status(NamedTuple):
    """A field or property that `SessionView` has too is shown to callers under that name."""

    interactive: bool = False
    """It is a shell that will prompt."""
    marked: bool = False

    state: State = "running"
    guessed: bool = False
    current: bool = False
    """The state is the one that all input and output so far have led to."""
    stop: Stop | None = None
    foreground: str | None = None
    title: str | None = None
    current_dir: str | None = None
    branch: str | None = None
    last_exit_code: int | None = None
    agent: str | None = None
    report: ProgramStatus | None = None
    stated: bool = False
    """The report is not the program's own."""
    question: str | None = None
    """What is being asked, also once that has been dismissed."""
    last_notice: Notice | None = None

    request: Literal["blocked", "question"] | None = None
    result: Literal["done", "failed", "notice"] | None = None
    result_offset: int = 0
    told: int = 0
    prompted: int = -1
    """The number of inputs at the last `prompt` event."""
    budget: float = 0
    budget_at: float = _NEVER
    untold: Change | None = None

    end: int = 0
    output_at: float = _NEVER
    mark: Mark | None = None
    marked_at: float = _NEVER
    prompt_end: int | None = 0
    """Where output ended when the last mark's prompt was first seen. None until then."""
    report_end: int = 0
    sender: str | None = None
    """What first listened to the terminal after the report, or "" once a prompt has followed it."""

    inputs: int = 0
    input_at: float = _NEVER
    input_cursor: int = 0
    submit_cursor: int = -1
    unsubmitted: bool = False
    killed_at: float = _NEVER

    probe: Probe = Probe()
    probed_at: float = _NEVER
    worked_at: float = _NEVER
    """When a probe last found that the processor had been used, where only that can be seen."""
    unprobed: bool = True
    """There has been input or output since the last probe."""
    probes: int = 0
    """Those that input or output has called for, since the last input, mark or report."""
    all_read: bool = True
    ready: bool = False
    """The shell is at the prompt that held input or its command has waited for."""
    unsure_since: float | None = None
    restarts: int = 0
    """How often it has got going by itself since the last input."""

    @property
    def attention(self) -> Attention | None:
        return self.request or self.result

    @property
    def status(self) -> ProgramStatus | None:
        return self.report

    @property
    def notice(self) -> str | None:
        """A bell or notification since the last input."""
        notice = self.last_notice
        return notice.text if notice and notice.offset >= self.input_cursor else None

    @property
    def settled(self) -> bool:
        """A shell at its marked prompt does nothing more without input or output."""
        return self.state == "prompt" and self.current and not self.guessed

    @property
    def submitted(self) -> bool:
        """An Enter was sent since the last mark."""
        return self.submit_cursor >= (self.mark.end if self.mark else 0)

    @property
    def reporting(self) -> str | None:
        """The state in the report, while its sender may still be there."""
        return self.report.state if self.report and self.sender != "" else None

    @property
    def awaits_approval(self) -> bool:
        """A known agent shows a dialog in which any Enter may be a yes."""
        kind = self.report.kind if self.report else None
        return bool(self.agent) and self.reporting == "blocked" and kind == "permission"

    @property
    def active_at(self) -> float:
        return max(self.output_at, self.input_at)
