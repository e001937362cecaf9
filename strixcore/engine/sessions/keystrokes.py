"""Typing as the program in front expects it: its cursor keys, its pastes, and an Enter it takes."""

from __future__ import annotations

import re
from collections.abc import Sequence

from strixcore.errors import BadRequest
from strixcore.formats.keeper_protocol import SHELL_NAMES
from strixcore.keys import ENTER, bracket_paste, encode_input
from strixcore.results.sessions import Sent

from .. import tasks
from ..caller import Caller
from ..terminal.modes import Modes
from .session import Session

# Agents' interfaces take a burst for a paste, and an Enter inside it for a new line.
_BURST_SECONDS = 0.15
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# Such as `:wq`, for an editor that leaves the cursor keys alone.
_EDITOR_COMMAND = re.compile(rb":[a-z%\d]")
# Line editors that need no pause before Enter.
_READS_LINES = re.compile(r"[Pp]ython[\d.]*|pdb[\d.]*|gdb|lldb|psql|mysql|sqlite3|irb|bc")


async def type_into(
    session: Session,
    caller: Caller,
    data: bytes,
    keys: Sequence[str] | None,
    *,
    is_text: bool,
    submit: bool,
    paste: bool | None,
) -> Sent:
    async with session.turn:
        await session.scanned()
        if submit or (is_text and len(data.decode(errors="replace")) > 1):
            _refuse_if_approving(session, "nothing was typed")
        modes = session.terminal.modes
        if keys:
            data += encode_input(keys=keys, application_cursor=modes.application_cursor)
        separately = False
        if is_text and data and submit and not session.input.starting:
            status = session.status
            if not status.current or status.guessed:
                status = await session.observer.refresh()
            program = status.foreground or ""
            reads_lines = (
                status.probe.canonical or status.state == "prompt" or program in SHELL_NAMES
            )
            separately = not (reads_lines or _is_repl(program, modes))
            if paste is None:
                paste = _is_for_pasting(data, modes, reads_lines=reads_lines)
        if paste and data:
            data = bracket_paste(data)
        if not separately:
            data += ENTER * submit
            cursor = await session.input.send(data, caller)
            return Sent(sent=len(data), cursor=cursor)
        return await tasks.shield(_text_then_enter(session, caller, data))


def _refuse_if_approving(session: Session, outcome: str) -> None:
    if session.status.awaits_approval:
        raise BadRequest(
            "blocked",
            f"{session.status.agent} is asking for a permission, and might take text or Enter for "
            f"a yes, so {outcome}; use agents_answer (`strix agents allow|deny`), or send keys",
        )


def _is_for_pasting(text: bytes, modes: Modes, *, reads_lines: bool) -> bool:
    if not modes.bracketed_paste or _CONTROL.search(text):
        return False
    if b"\n" in text.rstrip(b"\n") or b"\t" in text:
        return True
    return not (reads_lines or _takes_commands(modes) or _EDITOR_COMMAND.match(text))


def _takes_commands(modes: Modes) -> bool:
    """Editors, pagers and tmux switch the cursor keys, as terminfo says to. Agents do not."""
    return modes.application_cursor


def _is_repl(program: str, modes: Modes) -> bool:
    is_python = program.lower().startswith("python")  # A Mac's is `Python`.
    # Agents are written in Python too. Its REPL asks for pastes only along with the cursor keys.
    if is_python and modes.bracketed_paste and not _takes_commands(modes):
        return False
    return bool(_READS_LINES.fullmatch(program))


async def _text_then_enter(session: Session, caller: Caller, data: bytes) -> Sent:
    cursor = await session.input.send(data, caller)
    give_up = tasks.now() + 2
    while not (await session.observer.refresh()).all_read and tasks.now() < give_up:
        await tasks.sleep(0.01)
    await tasks.sleep(_BURST_SECONDS)
    if session.ended:
        return Sent(sent=len(data), cursor=cursor)
    await session.scanned()
    _refuse_if_approving(session, "the text was typed and Enter was not pressed")
    await session.input.send(ENTER, None, goes_on=True)
    return Sent(sent=len(data) + 1, cursor=cursor)
