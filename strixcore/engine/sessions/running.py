"""One command and its own output, in a terminal of its own or in a shell that is waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING

from strixcore.errors import BadRequest, Unavailable
from strixcore.formats.stored import cannot_write
from strixcore.keys import ENTER
from strixcore.results.sessions import RunResult

from .. import tasks
from ..caller import Caller
from ..shells.launch import prepare_line
from ..shells.variables import PAGERS_OFF
from ..terminal.text import read_text
from .session import Session
from .starting import check_env, expanded
from .status import Status

if TYPE_CHECKING:
    from ..terminal.scanner import Mark

# Most commands are over by then, and eager probes would only slow them.
_UNWATCHED_SECONDS = 0.02
_BUSY_GRACE_SECONDS = 0.3
_PROMPT_GRACE_SECONDS = 10


async def enter_command(
    session: Session, caller: Caller, command: str, cwd: str | None, env: dict[str, str] | None
) -> int:
    """Have a waiting shell run `command`, and give the cursor from before it."""
    check_env(env)
    async with session.turn:
        status = await at_prompt(session)
        session.input.check_live()
        if status.state != "prompt":
            doing = "waiting for input" if status.state == "needs_input" else "running"
            raise BadRequest(
                "session_busy",
                f"{status.foreground or 'a program'} is {doing} there; use sessions_wait or "
                "sessions_send_input, or leave uuid out to get a new terminal",
            )
        shell, nonce = session.shell_in_front(status.foreground), session.record.nonce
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
    status = await _until_stopped(session, since, deadline)
    start, end = await _bounds(session, since, status.end)
    stopped = _has_stopped(status)
    if end or status.state == "exited":
        await session.dismiss_end()
    first = start.end if start else 0 if since is None else status.end if not stopped else since
    last = end.start if end else max(first, status.end)
    text = await read_text(
        session.ring,
        first,
        last,
        size=session.size,
        max_chars=most,
        final=session.ended or bool(end),
        deadline=deadline,
    )
    at_rest = stopped and status.state == "prompt" and since is not None
    refused = at_rest and not (start or end)
    asks = status.state == "needs_input" and not end
    result = RunResult(
        uuid=session.uuid,
        state=status.state,
        exit_code=end.status if end else session.exit_code,
        text=text.text,
        omitted=text.omitted,
        dropped_before=text.dropped_before,
        next_cursor=status.end if stopped else text.next_cursor,
        since=since,
        event=status.stop.event_name("needs_input") if asks and status.stop else None,
        guessed=status.guessed,
        hint=_NO_END if at_rest and start and not end else None,
    )
    if session.liveness == "lost":
        return result.with_error(Unavailable("session_lost", _LOST))
    return result.with_error(Unavailable("not_started", _NO_START)) if refused else result


_LOST = "its machine or keeper went down; the output so far is here"
_NO_START = (
    "the shell did not take the command, and text has what it said; type it with "
    "sessions_send_input, or leave uuid out to get a new terminal"
)
_NO_END = (
    "no exit code: the command has started another shell, where sessions_run works too; or, in a "
    "shell with no marks, it was interrupted or is reading a line"
)


async def _until_stopped(session: Session, since: int | None, deadline: float) -> Status:
    observer = session.observer

    async def wait_until(latest: float) -> bool:
        while not _has_stopped(session.status):
            if not await tasks.wait(observer.changed, deadline=latest):
                return False
        return True

    if since is None and await wait_until(min(deadline, tasks.now() + _UNWATCHED_SECONDS)):
        return session.status
    # One that has printed nothing is unlikely to be asking anything.
    if since is None and not session.end:
        await wait_until(min(deadline, tasks.now() + 4 * _UNWATCHED_SECONDS))
    with observer.watched():
        if not await wait_until(deadline):
            await observer.refresh()
    return session.status


def _has_stopped(status: Status) -> bool:
    return status.state != "running" and status.current


async def _bounds(
    session: Session, since: int | None, until: int
) -> tuple[Mark | None, Mark | None]:
    """The marks around the command's output. After Ctrl-C the next prompt's is the end."""
    if since is None:
        return None, None
    await session.scanned()
    marks = [mark for mark in session.terminal.marks if since <= mark.start < until]
    start = next((mark for mark in marks if mark.letter == "S"), None)
    after = (mark for mark in marks if mark.start >= (start.end if start else since))
    return start, next((mark for mark in after if mark.letter in ("ED" if start else "E")), None)


async def at_prompt(session: Session) -> Status:
    """Give a shell that is starting, or has just ended a command, time to prompt."""
    began = tasks.now()
    await session.observer.refresh()
    with session.observer.watched():
        while True:
            status = session.status
            just_ended = status.mark and status.mark.letter in "DE" and not status.submitted
            between = session.input.starting or just_ended
            patient = between and session.record.interactive and status.state != "needs_input"
            deadline = began + (_PROMPT_GRACE_SECONDS if patient else _BUSY_GRACE_SECONDS)
            if (status.state == "prompt" and status.current) or session.ended:
                return status
            if not await tasks.wait(session.observer.changed, deadline=deadline):
                return status
