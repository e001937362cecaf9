"""The one interface behind which agents differ.

An adapter turns what its agent says (hooks, a transcript, its title) into facts, and knows its
keys. It has no clock and decides nothing about turns: `turns` does, for all agents alike.

An agent that reports its state (OSC 7501) needs facts only for content. One that does not gets its
status from the facts, so its adapter must also give `Ready`, `Resumed` and every `Ended`.
"""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple, Protocol

from strixcore.formats.shapes import JsonObject
from strixcore.results.agents import Decision, RequestKind
from strixcore.results.reading import Screen
from strixcore.results.sessions import ProgramStatus

from ..sessions.status import Status
from .arguments import Options

HOOKS_VARIABLE = "STRIX_HOOKS"
"""In every session, the folder where hooks leave what they hear. See `hooks`."""
ADDITION = "strix-sessions"
"""The name of what we add among the user's own extensions or plugins."""
ESCAPE = b"\x1b"
DECISIONS = ["allow", "deny"]

Outcome = Literal["done", "interrupted", "error"]


class Conversation(NamedTuple):
    """The id by which the agent can resume what it is doing now."""

    id: str | None
    homes: dict[str, str] | None = None
    """Its `home_variables`, if no hook tells of them."""


class Ready(NamedTuple):
    """It has started. It takes a prompt once its input box shows."""


class Began(NamedTuple):
    """It has taken a prompt. This is the acknowledgement that makes a prompt `delivered`."""

    automatic: bool = False
    """The agent made the prompt up, to go on with the same turn."""


class Said(NamedTuple):
    """The answer, unless another follows before the turn ends."""

    text: str
    final: bool = True
    """False while work goes on in the background."""


@dataclass(frozen=True)
class Asked:
    """A dialog is showing, or is about to."""

    kind: RequestKind
    message: str
    options: list[str] = field(default_factory=list)
    detail: JsonObject = field(default_factory=dict)
    """Whatever the adapter needs to know it again, or to answer it."""

    @property
    def takes_several(self) -> bool:
        return bool(self.options and self.detail.get("several"))


class Resumed(NamedTuple):
    """A dialog has gone: the one with this `detail`, or else all."""

    detail: JsonObject | None = None


class Ended(NamedTuple):
    """The turn is over for certain. With no turn under way, it is ignored."""

    outcome: Outcome
    text: str | None = None
    """The error; or the answer, in place of the last `Said`."""


Fact = Conversation | Ready | Began | Said | Asked | Resumed | Ended


class Reply(NamedTuple):
    """Exactly one of these is set. Permissions and trust only ever get a decision."""

    decision: Decision | None = None
    choices: Sequence[int] = ()
    """Indexes into the request's options. There is one, unless it takes several."""
    text: str | None = None


class Command(NamedTuple):
    args: list[str]
    env: dict[str, str]
    """Variables to add."""
    note: str | None = None
    """What the user should know, such as that a file was added to their home."""


class Place(NamedTuple):
    """The session in which an agent runs."""

    folder: Path
    pid: int | None
    homes: Mapping[str, str] | None
    """The `home_variables` that we started it with. None if someone started it by hand."""


class Keyboard(Protocol):
    async def press(self, data: bytes) -> None:
        """Send it as one write, and return once the agent has read it."""

    async def screen(self) -> Screen: ...

    async def shows(self, pattern: str) -> bool:
        """Wait a few seconds at most for a regular expression to match the screen."""


class Adapter:
    """One is made for each agent that runs."""

    name: ClassVar[str]
    """Also the name of its program."""
    title: ClassVar[str]
    install: ClassVar[str]
    """The command that installs it."""
    apps: ClassVar[tuple[str, ...]] = ()
    """What it calls itself in reports."""
    home_variables: ClassVar[tuple[str, ...]] = ()
    """Those that say where it keeps its conversations. Their values are stored, for a resume."""
    options: ClassVar[Options] = Options("", "")
    """Those that a resume keeps."""
    file_variables: ClassVar[Sequence[tuple[str, str]]] = ()
    """Variables that every session gets, each with the name of a file in that session's folder."""
    interrupt_keys: ClassVar[Sequence[bytes]] = (ESCAPE,)
    """Each is a press of its own."""
    erase_keys: ClassVar[Sequence[bytes]] = (b"\x03",)
    """They are pressed only while the input box has text."""
    takes_enter_with_paste: ClassVar[bool] = False
    """If not, Enter waits until the box shows the paste."""
    deaf_seconds: ClassVar[float] = 0.0
    """For how long a dialog that has just been drawn ignores keys."""
    reads_files: ClassVar[bool] = False
    """Whether `read` is to be called."""
    in_dialog = False
    """Set while its screen shows a dialog that it has not told of. Silence then ends no turn."""

    def __init__(self, memo: JsonObject, place: Place) -> None:
        self.place = place
        self.memo = memo
        """The adapter's own state. It is stored in one step with the facts that it led to."""

    @classmethod
    def files(cls) -> dict[str, str]:
        """What to keep in this adapter's folder, in the daemon's home: each path with its text."""
        return {}

    @classmethod
    def additions(cls, env: Mapping[str, str]) -> dict[Path, str]:
        """What `strix register` writes in the user's folders, if `variables` cannot do the job."""
        return {}

    @classmethod
    def variables(cls, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
        """What every session gets besides `env`, so that an agent started by hand is heard too."""
        return {}

    @classmethod
    def command(cls, folder: Path, args: list[str], env: Mapping[str, str]) -> Command:
        """How `agents_start` runs it, given the user's arguments. It runs on a thread."""
        return Command(args, {})

    @classmethod
    def resume(cls, args: list[str], conversation: str) -> list[str]:
        """The user's arguments for going on with that conversation, given those that began it."""
        raise NotImplementedError

    def hear(self, payload: JsonObject) -> Sequence[Fact]:
        """What a hook was told. A payload of another shape may raise, and is skipped."""
        return ()

    def notice(self, status: Status) -> Sequence[Fact]:
        """Called after the hooks, whenever the session's title or report has changed."""
        return ()

    def read(self, status: Status) -> Sequence[Fact]:
        """What is new in its transcript. It runs on a thread, with no other call beside it.

        It is called after each hook, report and input, and again for a while if a fact is due.
        """
        return ()

    def request(
        self, report: ProgramStatus | None, asked: list[Asked], screen: Screen
    ) -> Asked | None:
        """Which dialog is showing, of those `asked` in this turn. None if that is not clear yet.

        With no `report` that says blocked, only a dialog that the agent never reports counts.
        That is looked for before a prompt is typed and during a turn, when `draft` finds no box.
        """
        return asked[0] if report and asked else None

    def draft(self, screen: Screen) -> str | None:
        """What the input box holds, less any placeholder. None if the box is not showing."""
        raise NotImplementedError

    def paste(self, prompt: str) -> bytes:
        """The input that puts a prompt in the box, and does not submit it."""
        raise NotImplementedError

    async def answer(self, keyboard: Keyboard, asked: Asked, reply: Reply) -> None:
        """Answer the dialog, for this once. Raise `BadRequest` before any key if that cannot be."""
        raise NotImplementedError


def hook_command(agent: str) -> str:
    """A line for any shell, which hands its stdin to `hear`. Outside Strix it does nothing."""
    script = f'[ -z "${HOOKS_VARIABLE}" ] || . "${HOOKS_VARIABLE}/hook"'
    return shlex.join(["/bin/sh", "-c", script, "sh", agent])


def user_folder(env: Mapping[str, str], variable: str, default: str = "") -> Path:
    """The folder that a variable names, or else that one in the user's home."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default)).absolute()


def screen_text(screen: Screen) -> str:
    return "\n".join(line.rstrip() for line in screen.lines).strip("\n")


def typed_text(screen: Screen, row: int, col: int) -> str:
    """A row from that column on, less what is dim, as placeholders and suggestions are."""
    ends = [each.col for each in screen.highlights if each.row == row and each.style == "dim"]
    end = min((each for each in ends if each >= col), default=None)
    return screen.lines[row][col:end]
