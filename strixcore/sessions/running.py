"""One command and its own output, in a terminal of its own or in a shell that is waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import tasks
from ..dispatch.caller import Caller
from ..errors import BadRequest
from ..keys import ENTER
from ..results.sessions import RunResult
from ..shells.launch import prepare_line
from ..shells.variables import PAGERS_OFF
from ..stored import cannot_write
from ..terminal.text import read_text
from .sampling import Sampler
from .session import Session, Sighting
from .starting import check_env, expanded

if TYPE_CHECKING:
    from ..terminal.scanner import Mark

# Most commands are over by then, and a look at the kernel would only slow them.
_FIRST_LOOK_SECONDS = 0.02
# One that has printed nothing is unlikely to be asking anything.
_SILENT_FIRST_LOOK_SECONDS = 0.1
_BUSY_GRACE_SECONDS = 0.3
_PROMPT_GRACE_SECONDS = 10


async def enter_command(
    session: Session, caller: Caller, command: str, cwd: str | None, env: dict[str, str] | None
) -> int:
    """Have a waiting shell run `command`, and give the cursor from before it."""
    check_env(env)
    async with session.turn:
        session.input.check(caller)
        sighting = await at_prompt(session)
        session.input.check(caller)
        if sighting.state != "prompt":
            doing = "waiting for input" if sighting.state == "needs_input" else "running"
            raise BadRequest(
                "session_busy",
                f"{sighting.foreground or 'a program'} is {doing} there; use sessions_wait or "
                "sessions_send_input, or leave uuid out to get a new terminal",
            )
        shell, nonce = session.shell_in_front(sighting.foreground), session.record.nonce
        env = {**PAGERS_OFF, **(env or {})}
        folder = cwd and expanded(cwd)
        try:
            line = prepare_line(session.folder, shell, nonce, command, folder, env)
        except OSError as error:
            raise cannot_write(session.folder, error) from None
        return await session.input.send(line + ENTER, caller)


async def collect(session: Session, since: int | None, timeout_ms: int, most: int) -> RunResult:
    """Wait for the command that was entered at `since`, or that is the whole session."""
    deadline = tasks.now() + timeout_ms / 1000
    if since is None:
        await _give_time_to_end(session, deadline)
    sampler = Sampler(session, follows_text=False)
    while True:
        sighting = await session.look()
        start, end = await _bounds(session, since)
        stopped = sighting.state != "running" and sighting.consumed
        if stopped or tasks.now() >= deadline:
            break
        await sampler.pause(deadline, sighting)
    first = start.end if start else 0 if since is None else sighting.end if not stopped else since
    last = end.start if end else max(first, sighting.end)
    text = await read_text(
        session.ring,
        first,
        last,
        size=session.size,
        max_chars=most,
        final=session.ended or bool(end),
        deadline=deadline,
    )
    at_rest = stopped and sighting.state == "prompt" and since is not None
    refused = at_rest and not (start or end)
    asks = sighting.state == "needs_input" and not end
    return RunResult(
        uuid=session.uuid,
        state=sighting.state,
        exit_code=end.status if end else session.exit_code,
        text=text.text,
        omitted=text.omitted,
        dropped_before=text.dropped_before,
        next_cursor=sighting.end if stopped else text.next_cursor,
        since=since,
        event=sighting.event_name("needs_input") if asks else None,
        guessed=sighting.guessed,
        hint=_NO_END if at_rest and start and not end else None,
        error=_LOST if session.liveness == "lost" else _NO_START if refused else None,
    )


_LOST = 'Unavailable("session_lost: its machine or keeper went down; the output so far is here")'
_NO_START = (
    'Unavailable("not_started: the shell did not take the command, and text has what it said; '
    'type it with sessions_send_input, or leave uuid out to get a new terminal")'
)
_NO_END = (
    "no exit code: the command has started another shell, where sessions_run works too; or, in a "
    "shell with no marks, it was interrupted or is reading a line"
)


async def _give_time_to_end(session: Session, deadline: float) -> None:
    began = tasks.now()
    while not session.ended:
        patience = _FIRST_LOOK_SECONDS if session.end else _SILENT_FIRST_LOOK_SECONDS
        if not await tasks.wait(session.changed, deadline=min(deadline, began + patience)):
            return


async def _bounds(session: Session, since: int | None) -> tuple[Mark | None, Mark | None]:
    """The marks around the command's output. After Ctrl-C the next prompt's is the end."""
    if since is None:
        return None, None
    await session.scanned()
    marks = [mark for mark in session.terminal.marks if mark.start >= since]
    start = next((mark for mark in marks if mark.letter == "S"), None)
    after = (mark for mark in marks if mark.start >= (start.end if start else since))
    return start, next((mark for mark in after if mark.letter in ("ED" if start else "E")), None)


async def at_prompt(session: Session) -> Sighting:
    """Give a shell that is starting, or has just ended a command, time to prompt."""
    began, sampler = tasks.now(), Sampler(session)
    while True:
        sighting = await session.look()
        marks = session.terminal.marks
        between = session.input.starting or (
            bool(marks) and marks[-1].letter in "DE" and session.input.submit_cursor < marks[-1].end
        )
        patient = between and session.record.interactive and sighting.state != "needs_input"
        deadline = began + (_PROMPT_GRACE_SECONDS if patient else _BUSY_GRACE_SECONDS)
        if sighting.state == "prompt" and sighting.consumed:
            return sighting
        if session.ended or tasks.now() >= deadline:
            return sighting
        await sampler.pause(deadline, sighting)
