"""The parts of the main screen, as lines: the heading, the list, and the keys."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from urwid import AttrSpec

from strixcore.results.sessions import SessionView

from .lines import BOLD, CYAN, FAINT, GREEN, PLAIN, RED, SELECTED, URGENT, Line, fit, rule, width
from .listing import Listing, folder_of, label, needs_person, program, state, summary

# The signs tell the states apart where there is no colour.
_LOOKS = {
    "blocked": ("●", URGENT),
    "question": ("●", URGENT),
    "done": ("✓", GREEN),
    "failed": ("✗", RED),
    "lost": ("✗", RED),
    "notice": ("•", URGENT),
    "working": (" ", CYAN),
    "running": (" ", CYAN),
}
_STATE_COLS = len("question")
_GAP = "  "
_WIDE = 110


class Hint(NamedTuple):
    key: str
    text: str


def heading(listing: Listing, trouble: str, cols: int) -> Line:
    needy, total = sum(map(needs_person, listing.sessions)), len(listing.sessions)
    count = f"{total} session{'s' * (total != 1)}"
    if listing.filter:
        count = f"{len(listing.rows)} of {count} match {fit(listing.filter, 20).strip()}"
    line = [(BOLD, " Strix  ")]
    if needy:
        line += [(URGENT, f"{needy} need{'s' * (needy == 1)} you"), (FAINT, " · ")]
    line.append((FAINT, count))
    away = [each for each in listing.machines.values() if each.last_error or not each.online]
    if away and not trouble:
        trouble = f"{away[0].name} is offline" if len(away) == 1 else f"{len(away)} nodes offline"
    room = cols - sum(width(text) for _, text in line) - 1
    if trouble and room > 4:
        trouble = fit(trouble, room - 2).rstrip()
        line.append((RED, " " * (room - width(trouble)) + trouble))
    return line


def table(listing: Listing, rows: range, cols: int) -> list[Line]:
    """The columns' names, and those rows. A column is left out if it would tell nothing."""
    every = listing.sessions
    machines = [each.name for each in listing.machines.values()]
    widths = {
        "NAME": _widest("NAME", [label(view) for view in every], cols // 5),
        "MACHINE": _widest("MACHINE", machines if machines[1:] else [], cols // 9),
        "STATE": _STATE_COLS,
        "PROGRAM": _widest("PROGRAM", [program(view) for view in every], 10 * (cols >= _WIDE)),
        "BRANCH": _widest("BRANCH", [view.branch or "" for view in every], cols // 6),
    }
    widths = {name: size for name, size in widths.items() if size}
    rest = max(cols - 4 - sum(size + len(_GAP) for size in widths.values()), 1)
    names = _GAP.join(fit(name, size) for name, size in widths.items())
    lines = [[(FAINT, f"   {names}")]]
    for at in rows:
        view = listing.rows[at]
        sign, style = _LOOKS.get(state(view), (" ", FAINT))
        is_needy, is_live = needs_person(view), view.liveness == "live"
        cells = {
            "NAME": (BOLD if is_needy else PLAIN if is_live else FAINT, label(view)),
            "MACHINE": (FAINT, listing.machine_name(view)),
            "STATE": (style, state(view)),
            "PROGRAM": (FAINT, program(view)),
            "BRANCH": (FAINT, view.branch or ""),
        }
        line = [(style, f" {sign if is_needy else ' '} ")]
        line += [(cells[name][0], fit(cells[name][1], n) + _GAP) for name, n in widths.items()]
        line.append((PLAIN if is_needy else FAINT, fit(summary(view), rest) + " "))
        lines.append([(SELECTED, text) for _, text in line] if at == listing.position else line)
    return lines


def _widest(name: str, texts: Sequence[str], most: int) -> int:
    widest = max((width(text[:most]) for text in texts), default=0)
    return widest and min(max(widest, len(name)), most)


def caption(listing: Listing, view: SessionView, place: str, cols: int) -> Line:
    """The rule above a session's preview."""
    folder = folder_of(view)
    if len(folder) > (most := cols // 2):
        folder = "…" + folder[-most:]
    where = f"{listing.machine_name(view)}:{folder}" if view.node_id else folder
    what = program(view)
    if view.liveness == "exited":
        what = f"exited with {view.signal or view.exit_code}"
    parts: list[tuple[AttrSpec, str]] = [(BOLD, label(view)), (PLAIN, what), (FAINT, where)]
    return rule(cols, [(FAINT, place), *parts, (URGENT, "adopted" if view.writer else "")])


def key_line(hints: Sequence[Hint]) -> Line:
    line = [(PLAIN, " ")]
    for hint in hints:
        line += [(BOLD, hint.key), (FAINT, f" {hint.text}{_GAP}")]
    return line


def hints_width(hints: Sequence[Hint]) -> int:
    return sum(width(text) for _, text in key_line(hints))


def hint_at(hints: Sequence[Hint], col: int) -> Hint | None:
    return next((h for at, h in enumerate(hints, 1) if col < hints_width(hints[:at]) - 1), None)
