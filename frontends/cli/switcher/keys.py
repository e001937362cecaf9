"""What each key does. A new key is one entry in `KEYS`, which the screen and the help follow."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from strixcore.errors import StrixError
from strixcore.formats.shapes import from_json
from strixcore.results.reading import Screen
from strixcore.results.restoring import Restored
from strixcore.results.sessions import SessionView
from strixcore.results.worktrees import Diff

from .approval import Shown
from .background import Result
from .dialogs import Pager, Prompt, Question, step_of
from .layout import Hint
from .lines import BOLD, FAINT, PLAIN, Line, diff_lines, wrapped
from .listing import label, needs_person
from .loop import Key, Switcher
from .screen import own_uuid
from .starting import start_agent, start_shell

_HISTORY_ROWS = 1000
_DIFF_CHARS = 500_000
_ALWAYS = {
    "↑ ↓ j k": "Move. So do PgUp, PgDn, g, G and the wheel.",
    "click": "Select a session, or press a key. A double click attaches.",
    "esc": "Close what is open, or clear the filter",
}


def _open(switcher: Switcher, view: SessionView) -> None:
    if view.uuid == own_uuid():
        switcher.screen.say("You are in that session. Press q to go back to it.")
    else:
        switcher.leave(lambda: switcher.attach(view.uuid))


def _read(switcher: Switcher, view: SessionView) -> None:
    def pager(result: Result) -> Pager:
        screen = from_json(Screen, result)
        text = "\n".join(screen.history + screen.lines).rstrip()
        return Pager(label(view), lambda cols: wrapped(text, cols, at="any"), at_end=True)

    _page(switcher, "sessions_screen", {"uuid": view.uuid, "scrollback": _HISTORY_ROWS}, pager)
    if view.attention:
        _dismiss(switcher, view)


def _diff(switcher: Switcher, view: SessionView) -> None:
    def pager(result: Result) -> Pager:
        diff = from_json(Diff, result)
        return Pager(f"{label(view)}: changes", lambda cols: _changes(diff, cols))

    _page(switcher, "agents_diff", {"uuid": view.uuid, "maxChars": _DIFF_CHARS}, pager)


def _changes(diff: Diff, cols: int) -> list[Line]:
    lines = [] if diff.files else wrapped("Nothing has changed since it started.", cols)
    for file in diff.files:
        counts = "binary" if file.added is None else f"+{file.added} -{file.removed}"
        lines += wrapped(f"{file.change:<9}{file.path}  {counts}", cols)
    if diff.truncated:
        lines += wrapped("The patch is cut short; `strix agents diff` has all.", cols, FAINT)
    return lines + diff_lines(diff.text or "", cols)


def _page(
    switcher: Switcher,
    operation: str,
    arguments: dict[str, object],
    pager: Callable[[Result], Pager],
) -> None:
    """A late answer is dropped if the person has gone on to something else."""
    presses = switcher.presses

    def show(result: Result) -> None:
        if presses == switcher.presses:
            switcher.screen.say("")
            switcher.screen.dialog = pager(result)

    switcher.screen.say("Reading…")
    switcher.call(operation, arguments, show)


def _can_decide(switcher: Switcher, view: SessionView) -> bool:
    shown = switcher.screen.approval.shown
    return shown is not None and shown.uuid == view.uuid and shown.takes_decision


def _decide(switcher: Switcher, view: SessionView, decision: Literal["allow", "deny"]) -> None:
    shown = switcher.screen.approval.shown
    assert shown is not None
    if shown.is_too_new:
        switcher.screen.say("That request has only just appeared. Read it, then press again.")
    elif decision == "allow" and not shown.is_whole:
        switcher.screen.dialog = _LongRequest(switcher, view, shown)
    else:
        _answer(switcher, view, shown, decision)


def _answer(switcher: Switcher, view: SessionView, shown: Shown, decision: str) -> None:
    def failed(error: StrixError) -> None:
        switcher.screen.approval.refresh()
        if error.code == "stale_request":
            switcher.screen.say(f"{label(view)} no longer asks that. Nothing was sent.")
        else:
            switcher.report(error)

    def done(turn: Result) -> None:
        switcher.screen.approval.refresh()
        switcher.screen.say(f"{'Allowed' if decision == 'allow' else 'Denied'}: {label(view)}")

    answer = {"uuid": shown.uuid, "requestId": shown.request.id, "decision": decision}
    switcher.background.call("agents_answer", {**answer, "timeoutMs": 0}, done, failed)


class _LongRequest(Pager):
    """It can be allowed once its end has been on the screen."""

    hints = (*Pager.hints, Hint("y", "allow"), Hint("n", "deny"))

    def __init__(self, switcher: Switcher, view: SessionView, shown: Shown) -> None:
        super().__init__(f"{label(view)} asks", lambda c: wrapped(shown.request.message, c))
        self._switcher, self._view = switcher, view
        self._shown = Shown(shown.uuid, shown.request, time.monotonic())

    def press(self, key: str) -> None:
        if key == "y" and (self._shown.is_too_new or not self.has_shown_end):
            self._switcher.screen.say("Read it to its end first.")
        elif key in ("y", "n"):
            self.is_closed = True
            _answer(self._switcher, self._view, self._shown, "allow" if key == "y" else "deny")
        else:
            super().press(key)


def _dismiss(switcher: Switcher, view: SessionView) -> None:
    switcher.call("sessions_dismiss", {"uuid": view.uuid}, lambda result: None)


def _rename(switcher: Switcher, view: SessionView) -> None:
    def rename(name: str) -> None:
        if name:
            switcher.call("sessions_rename", {"uuid": view.uuid, "name": name}, lambda result: None)

    switcher.screen.dialog = Prompt(f"Rename {label(view)} to:", "", rename)


def _kill(switcher: Switcher, view: SessionView) -> None:
    def kill() -> None:
        say = switcher.screen.say
        say(f"Killing {label(view)}…")
        switcher.call("sessions_kill", {"uuid": view.uuid}, lambda _: say(f"Killed {label(view)}"))

    where = f" on {switcher.listing.machine_name(view)}" if view.node_id else ""
    question = f"Kill {label(view)}{where}, with all its processes?"
    switcher.screen.dialog = Question(question, "kill", kill)


def _restore(switcher: Switcher, view: SessionView) -> None:
    def done(result: Result) -> None:
        new = from_json(Restored, result)
        switcher.screen.say(f"Restored {label(new)}" + (f": {new.hint}" if new.hint else ""))

    def restore() -> None:
        switcher.screen.say(f"Restoring {label(view)}…")
        switcher.call("sessions_restore", {"uuid": view.uuid}, done)

    if view.exec_cmd and not view.agent:
        question = f"Restore {label(view)}? That may run this again: {view.exec_cmd}"
        switcher.screen.dialog = Question(question, "restore", restore)
    else:
        restore()


def _next(switcher: Switcher) -> None:
    listing = switcher.listing
    if not listing.select_needy(listing.position + 1, other_than=own_uuid()):
        switcher.screen.say("Nobody needs you.")


class _Filter(Prompt):
    """The list follows each key."""

    hints = (Hint("enter", "attach"), Hint("tab", "keep the filter"), Hint("esc", "clear it"))

    def __init__(self, switcher: Switcher) -> None:
        super().__init__("Filter:", switcher.listing.filter, lambda text: switcher.act("enter"))
        self._listing = switcher.listing

    def press(self, key: str) -> None:
        if key == "tab":
            self.is_closed = True
        elif key in ("up", "down", "ctrl p", "ctrl n"):
            self._listing.move_to(self._listing.position + step_of(key, 0, 0))
        else:
            super().press(key)
            self._listing.set_filter(self.edit.edit_text)

    def paste(self, text: str) -> None:
        super().paste(text)
        self._listing.set_filter(self.edit.edit_text)

    def cancel(self) -> None:
        super().cancel()
        self._listing.set_filter("")


def _filter(switcher: Switcher) -> None:
    switcher.screen.dialog = _Filter(switcher)


def _help(switcher: Switcher) -> None:
    entries = [*((key.key, key.help) for key in switcher.keys), *_ALWAYS.items()]
    lines = [[(BOLD, f" {key:<9}"), (PLAIN, text)] for key, text in entries]
    switcher.screen.dialog = Pager("Keys", lambda cols: lines)


def _is_live(switcher: Switcher, view: SessionView) -> bool:
    return view.liveness == "live"


def _is_in_reach(switcher: Switcher, view: SessionView) -> bool:
    return view.liveness != "unreachable"


def _has_ended(switcher: Switcher, view: SessionView) -> bool:
    return view.exited


def _is_lost(switcher: Switcher, view: SessionView) -> bool:
    return view.liveness == "lost" and not view.restored_as


def _is_agent(switcher: Switcher, view: SessionView) -> bool:
    return _is_in_reach(switcher, view) and bool(view.agent)


KEYS = (
    Key("enter", "attach", "Attach. Ctrl-] comes back here.", _open, _is_live),
    Key("enter", "read", "Read the output of a session that has ended", _read, _has_ended),
    Key("y", "allow", "Allow the request, once", partial(_decide, decision="allow"), _can_decide),
    Key("n", "deny", "Deny the request", partial(_decide, decision="deny"), _can_decide),
    Key("u", "restore", "Start a lost session again", _restore, _is_lost),
    Key("d", "diff", "Show what an agent has changed", _diff, _is_agent),
    Key("m", "dismiss", "Mark it as seen", _dismiss, lambda _, view: needs_person(view)),
    Key("r", "rename", "Rename it", _rename, _is_in_reach),
    Key("x", "kill", "Kill it, after a question", _kill, _is_live),
    Key("tab", "next", "Go to the next session that needs you", _next),
    Key("/", "filter", "Filter by name, machine, state, program, branch or question", _filter),
    Key("s", "shell", "Start a shell, and attach", start_shell),
    Key("a", "agent", "Start an agent", start_agent),
    Key("?", "help", "Show this", _help),
    Key("q", "quit", "Quit. Sessions go on.", lambda switcher: switcher.leave()),
)
