"""What a daemon and a keeper say to each other. Both ends use these types.

A request is `{do, id?, ...}`, followed by a data frame if `withData` is set. One with an id gets
`{id, result}` or `{id, failure}`. News is `{grown, ended}`, and comes unasked.

Keepers of every release may be running, so the protocol only grows: a new field has a default,
and each end skips the fields that it does not know.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from .shapes import JsonObject, members

R = TypeVar("R")
Notes = dict[str, Any]
"""What a daemon wants the next one to know about a session. The keeper only stores them."""

SHELL_NAMES = frozenset(
    {"ash", "bash", "csh", "dash", "fish", "ksh", "mksh", "nu", "sh", "tcsh", "yash", "zsh"}
)
BIRTHMARK = "STRIX_SHELL"
"""Holds the shell's path as it starts. Our start-up script unsets it, so `exec` loses it."""


class Probe(NamedTuple):
    """What the kernel shows of the programs on a terminal."""

    foreground: str | None = None
    """The name of the program in front."""
    canonical: bool = True
    echo: bool = True
    unread_input: bool = False
    unread_output: bool = False
    """The keeper has yet to store some output, which may hold a mark or a question."""
    waiting: str = "unknown"
    """`read`: for the terminal alone. `poll`: for it, among other events. `no`: not for it.
    `unknown`: the kernel won't say. `hidden`: nor do the modes, which are a relay's.
    `unseen`: this kernel never says."""
    busy: bool = False
    """Something in front is using the processor or the disk."""
    line_editor: bool = False
    """The terminal is set up as readline, zle and fish do it, and as `read -n 1` does not."""
    read_size: int = 0
    shell: str | None = None
    """In front is the shell that we started (`own`), or an interactive one it led to (`other`)."""
    in_transit: bool = False
    """Input or output may be on its way through something that we cannot look into."""
    networked: bool = False
    """What waits for the terminal waits for a TCP socket too, perhaps in another thread."""
    cwd: str | None = None
    """The folder of the program in front, or of the shell if the kernel hides that."""
    cpu_seconds: float = 0
    """What is in front has used so much. This and the rest are given only with `unseen`."""
    childless: bool = False
    own_shell: str | None = None
    """The name of the shell that we started, if the program in front is in its group."""


LAST_PROBE_FILE = "last-probe.json"


@dataclass(frozen=True)
class LastProbe:
    """In a session's folder, if the keeper has seen it since any daemon did."""

    cwd: str | None
    foreground: str | None
    at_shell: bool


@dataclass
class News:
    grown: dict[str, int] = field(default_factory=dict)
    """Where each session's output now ends."""
    ended: list[str] = field(default_factory=list)


@dataclass
class Done:
    pass


@dataclass
class LiveTerminal:
    pid: int
    size: tuple[int, int]
    held: int
    """Bytes of input that wait for a release."""
    notes: Notes
    program: int | None = None


@dataclass
class Listed:
    sessions: dict[str, LiveTerminal]


@dataclass
class Spawned:
    pid: int
    """The leader of the terminal's session."""
    program: int | None = None
    """The program's pid, if it runs under a leader."""


@dataclass
class Killed:
    left: int
    """Processes that survived, such as another user's."""


@dataclass
class Written:
    cursor: int
    """Where the output ended just before the input."""
    hidden: bool = False
    """It will leave no echo, as at a password prompt."""


@dataclass
class Probed:
    probe: Probe
    end: int
    grew: bool
    """Output came during the probe."""
    unwritten: int
    """Bytes of input that the terminal has yet to take."""


class Request(Generic[R]):
    """`R` is what the keeper answers with."""

    do: ClassVar[str]
    answer: ClassVar[type] = Done


@dataclass
class ListTerminals(Request[Listed]):
    do, answer = "list", Listed


@dataclass(kw_only=True)
class Spawn(Request[Spawned]):
    do, answer = "spawn", Spawned

    uuid: str
    folder: str
    argv: list[str]
    env: dict[str, str]
    cwd: str
    cols: int
    rows: int
    capacity: int
    notes: Notes
    file_limit: int
    """The soft limit on open files, unless `limits` has one."""
    umask: int | None = None
    limits: dict[str, int] | None = None
    """Soft limits, by their names in `resource`, such as `RLIMIT_CORE`."""
    led: bool = False
    """Run it under `shells/leader.py`."""


@dataclass
class Kill(Request[Killed]):
    """End every process of the terminal session that `pid` led."""

    do, answer = "kill", Killed

    pid: int
    started_before: float | None
    """When the session ended, if it has. Its number may have been given out again since."""


@dataclass
class OnTerminal(Request[R]):
    """These are answered at once and in order, with `NotFound` if the session has ended."""

    uuid: str


@dataclass
class WriteInput(OnTerminal[Written]):
    """The notes are stored in the same step, so that a daemon's death cannot part them."""

    do, answer = "input", Written

    data: bytes
    notes: Notes = field(default_factory=dict)
    note_cursor_as: list[str] = field(default_factory=list)
    """Notes to set to the answer's cursor."""
    hold: bool = False
    """Keep it from the terminal until a release."""
    release: bool = False
    """First write what is held."""


@dataclass
class ProbeTerminal(OnTerminal[Probed]):
    do, answer = "probe", Probed


@dataclass
class Resize(OnTerminal[Done]):
    do = "resize"

    cols: int
    rows: int


@dataclass
class SendSignal(OnTerminal[Done]):
    """To the processes in front."""

    do = "signal"

    signal: int


@dataclass
class StoreNotes(OnTerminal[Done]):
    do = "note"

    notes: Notes


REQUESTS: dict[str, type[Request[Any]]] = {
    "list": ListTerminals,
    "spawn": Spawn,
    "kill": Kill,
    "input": WriteInput,
    "probe": ProbeTerminal,
    "resize": Resize,
    "signal": SendSignal,
    "note": StoreNotes,
}


def encode(value: object) -> JsonObject:
    """The fields of a request, an answer or news. An input's `data` stays bytes."""
    fields = {key: getattr(value, each.name) for key, each in members(type(value)).items()}
    if isinstance(value, Probed):
        fields["probe"] = value.probe._asdict()
    elif isinstance(value, Listed):
        fields["sessions"] = {uuid: encode(each) for uuid, each in value.sessions.items()}
    return fields


def decode(shape: type[R], fields: JsonObject) -> R:
    """Both ends are ours and run as one user, so values go unchecked."""
    given = {each.name: fields[key] for key, each in members(shape).items() if key in fields}
    if shape is Probed:
        given["probe"] = Probe._make(map(given["probe"].get, Probe._fields, Probe()))
    elif shape is Listed:
        listed = given["sessions"].items()
        given["sessions"] = {uuid: decode(LiveTerminal, each) for uuid, each in listed}
    return shape(**given)
