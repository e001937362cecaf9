"""What a program's last lines say: whether they ask something, and in which words."""

from __future__ import annotations

import re

from strixcore.formats.keeper_protocol import SHELL_NAMES

from ..terminal.last_lines import LastLines
from .status import Status

REPL_PROMPT = re.compile(r"(>>>|\.\.\.|[\w.()-]+>|\(\w+\)|In \[\d+\]:) ?")
PROMPT_END = re.compile(r"[>$#%\u03bb\u276f\u203a\u279c] ?$|^(>>>|>|\u279c) |^:$|^--More--")
# Unlike the prompt for a line that goes on.
SHELL_PROMPT = re.compile(r"[$#%\u03bb\u276f] $")
QUESTION_END = re.compile(r"^\s*\? |(\?|[\w\])'\"]:|[\[(]y(es)?/no?[\])]:?) ?$", re.IGNORECASE)
MENU_POINTER = re.compile(r"\s*(\u2502\s*)?[>\u276f\u203a\u25cf\u25c9\u25b8] ")
PROGRESS = re.compile(r"[.\u2026] *$|\d ?%|[#=]{3}")
INVITATION = re.compile(r"\b(press|hit)\b|\?\.\.\. ?$", re.IGNORECASE)
_QUESTION_CHARS = 200


def is_full_screen(status: Status, lines: LastLines) -> bool:
    return not status.probe.canonical and (lines.takes_screen or lines.painted)


def is_question(status: Status, lines: LastLines) -> bool:
    probe, line = status.probe, lines.last
    if probe.foreground in SHELL_NAMES:
        is_open_line = status.mark is not None and status.mark.letter == "D" and probe.line_editor
        return not (is_open_line and probe.shell == "own")
    if probe.canonical:
        return not REPL_PROMPT.fullmatch(line)
    if lines.takes_screen:
        return False
    if not lines.cursor_hidden and (REPL_PROMPT.fullmatch(line) or PROMPT_END.search(line)):
        return False
    if QUESTION_END.search(line) and not (lines.painted and lines.cursor_hidden):
        return True
    if lines.painted or (probe.networked and probe.waiting != "read"):
        return False
    is_menu = lines.cursor_hidden or any(map(MENU_POINTER.match, lines.lines))
    return is_menu or probe.waiting == "read" or bool(line.strip())


def wording(lines: LastLines) -> str:
    """The line that the cursor is on; but in a menu, or after a line's end, the question above."""
    said = [line.strip() for line in lines.lines if line.strip()]
    if lines.cursor_hidden or not lines.last.strip() or MENU_POINTER.match(lines.last):
        said = [line for line in said if "?" in line] or said
    return said[-1][-_QUESTION_CHARS:] if said else ""


def is_same(old: str, new: str, lines: LastLines, by_itself: bool) -> bool:
    """A countdown, a move in a menu and another job's lines make no new question."""
    if lines.cursor_hidden:
        return new == old or "?" not in new
    if not by_itself:
        return not lines.new_line
    return not lines.last.strip() or re.sub(r"\d+", "", new) == re.sub(r"\d+", "", old)
