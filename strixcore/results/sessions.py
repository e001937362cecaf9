"""Results about sessions."""

import math
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal

from .. import codec
from ..errors import StrixError
from .text import Omitted

State = Literal["running", "prompt", "needs_input", "exited"]
Liveness = Literal["live", "exited", "unreachable", "lost"]
Reason = Literal[
    "matched",
    "exited",
    "lost",
    "prompt",
    "notified",
    "needs_input",
    "idle",
    "unreachable",
    "timeout",
]
Attention = Literal["blocked", "question", "done", "failed", "notice"]
ProgramState = Literal["idle", "working", "blocked", "done", "error"]

ENDED = "ended"
"""A wait's `event` once the session is over."""
NOTHING_SEEN = "none"
"""A wait's `event` while there has been none that a cursor cannot show."""
FROM_LAST_INPUT = -(10**15)
"""The `next_cursor` of a wait that was given no cursor and could not reach the session."""


@dataclass(frozen=True, kw_only=True)
class ProgramStatus:
    """What a program reports of itself."""

    state: ProgramState
    kind: str | None = None
    """What it is blocked on: `permission`, `question` or `auth`."""
    message: str | None = None
    app: str | None = None
    progress: int | None = None


@dataclass(frozen=True, kw_only=True)
class SessionView:
    uuid: str
    name: str | None = None
    kind: str = "term"
    node_id: str | None = None
    cwd: str | None = None
    exec_cmd: str | None = None
    shell_pid: int | None = None
    cols: int = 0
    rows: int = 0
    created_at: str | None = None
    last_output_at: str | None = None
    ended_at: str | None = None
    end_cursor: int = 0
    input_cursor: int = 0
    """Where the last input was sent, which is where a wait starts by default."""
    exited: bool = False
    exit_code: int | None = None
    signal: str | None = None
    liveness: Liveness
    process_alive: bool | None = None
    state: State | None = None
    guessed: bool = False
    """Neither a shell's mark nor a blocked read vouches for `state`."""
    foreground: str | None = None
    writer: str | None = None
    notice: str | None = None
    status: ProgramStatus | None = None
    attention: Attention | None = None
    """Why a person is wanted."""
    question: str | None = None
    """The line that asks, while a question stands."""
    last_exit_code: int | None = None
    """Of the last command that ended in it."""
    title: str | None = None
    current_dir: str | None = None
    branch: str | None = None
    agent: str | None = None
    """The known agent that runs in it, or that it was started for."""
    restored_as: str | None = None
    """The uuid of the session that has taken its place."""

    def ended_time(self) -> float:
        """For ordering: a session that may still be live ends last."""
        return datetime.fromisoformat(self.ended_at).timestamp() if self.ended_at else math.inf


@dataclass(frozen=True, kw_only=True)
class SessionList:
    sessions: list[SessionView]
    next: str | None = None
    """Pass it as `after` for the next page."""


@dataclass(frozen=True, kw_only=True)
class NodeSessions:
    node_id: str | None
    name: str
    node_online: bool
    sessions: list[SessionView] = field(default_factory=list)
    next: str | None = None


@dataclass(frozen=True, kw_only=True)
class FleetSessions:
    nodes: list[NodeSessions]


@dataclass(frozen=True, kw_only=True)
class BriefView:
    uuid: str
    name: str | None = None
    state: str | None = None
    """As in `SessionView`, or `lost`."""
    attention: Attention | None = None
    program: str | None = None
    """What is in front, or the start of the command that has ended."""
    message: str | None = None
    """The start of its question, report or notice."""
    exit_code: int | None = None
    branch: str | None = None


@dataclass(frozen=True, kw_only=True)
class BriefList:
    sessions: list[BriefView]
    next: str | None = None


@dataclass(frozen=True, kw_only=True)
class BriefNode:
    node_id: str | None
    node: str
    node_online: bool
    sessions: list[BriefView]
    next: str | None = None


@dataclass(frozen=True, kw_only=True)
class BriefFleet:
    nodes: list[BriefNode]


@dataclass(frozen=True, kw_only=True)
class Frame:
    cursor: int
    data_base64: str
    dropped_before: int


@dataclass(frozen=True, kw_only=True)
class Output:
    frames: list[Frame] = field(default_factory=list)
    next_cursor: int
    exited: bool = False
    exit_code: int | None = None
    liveness: Liveness
    process_alive: bool | None = None
    state: State | None = None
    last_exit_code: int | None = None
    hint: str | None = None

    @property
    def data(self) -> bytes:
        return b"".join(codec.decode(frame.data_base64) for frame in self.frames)


@dataclass(frozen=True, kw_only=True)
class Waited:
    uuid: str
    reason: Reason
    match: str | None = None
    text: str = ""
    omitted: Omitted | None = None
    dropped_before: int = 0
    """Bytes of the text's range that the ring no longer had."""
    next_cursor: int
    cursors: dict[str, int] = field(default_factory=dict)
    state: State | None = None
    guessed: bool = False
    status: ProgramStatus | None = None
    exit_code: int | None = None
    notice: str | None = None
    event: str | None = None
    """Pass it back as `seen`, and a question or an exit is not given twice."""
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Sent:
    sent: int
    cursor: int


@dataclass(frozen=True, kw_only=True)
class SentAndWaited(Waited, Sent):
    pass


@dataclass(frozen=True, kw_only=True)
class Encoded:
    data_base64: str
    byte_len: int


@dataclass(frozen=True, kw_only=True)
class ScriptSent:
    sent: int
    cursor: int
    method: Literal["temp_file", "chunked_paste"]
    path: str | None = None


@dataclass(frozen=True)
class Killed:
    killed: bool = True


@dataclass(frozen=True, kw_only=True)
class Pruned:
    removed: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class RunResult:
    node_id: str | None = None
    node: str | None = None
    """The machine's name."""
    uuid: str | None = None
    state: State | None = None
    guessed: bool = False
    exit_code: int | None = None
    text: str = ""
    omitted: Omitted | None = None
    dropped_before: int = 0
    """Bytes of the text's range that the ring no longer had."""
    next_cursor: int = 0
    duration_ms: int = 0
    error: str | None = None
    error_kind: str | None = None
    error_code: str | None = None
    """The parts of `error`, as a `StrixError` has them."""
    since: int | None = None
    """For a command in a shell, the cursor from before it."""
    event: str | None = None
    hint: str | None = None

    def with_error(self, error: StrixError) -> "RunResult":
        return replace(self, error=str(error), error_kind=error.kind, error_code=error.code)

    @property
    def finished(self) -> bool:
        return self.exit_code is not None

    @property
    def goes_on(self) -> bool:
        """It has begun, and is running or out of sight."""
        return self.state == "running" or (self.state is None and self.event == "unreachable")


@dataclass(frozen=True, kw_only=True)
class RunResults:
    results: list[RunResult]
