"""Which sessions are listed, in what order, and which is selected. It knows no terminal.

The selection stays on its session, and for a moment after each key the rows keep their places.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from strixcore.results.sessions import SessionView
from strixcore.results.watching import Machine

HOLD_SECONDS = 2.0


def needs_person(view: SessionView) -> bool:
    return bool(view.attention) and view.liveness != "unreachable"


def program(view: SessionView) -> str:
    return view.agent or (view.status and view.status.app) or view.foreground or ""


def label(view: SessionView) -> str:
    return view.name or view.uuid[:8]


def from_home(folder: str) -> str:
    home = os.path.expanduser("~")
    return "~" + folder[len(home) :] if f"{folder}/".startswith(f"{home}/") else folder


def folder_of(view: SessionView) -> str:
    folder = view.current_dir or view.cwd or ""
    return folder if view.node_id else from_home(folder)


def state(view: SessionView) -> str:
    if view.liveness == "unreachable":
        return "offline"
    if view.liveness == "lost":
        return "lost"
    if view.attention:
        return view.attention
    if view.exited:
        return "exited"
    if view.status and view.status.state in ("working", "blocked"):
        return view.status.state
    return "running" if view.state == "running" else "idle"


def summary(view: SessionView) -> str:
    """What it asks or says, or else what it is."""
    said = view.question or (view.status and view.status.message)
    if view.attention == "notice":
        said = view.notice or said
    what = folder_of(view) if view.state == "prompt" else view.exec_cmd or program(view)
    return " ".join((said or view.title or what).split())


class Listing:
    def __init__(self) -> None:
        self.machines: dict[str | None, Machine] = {}
        self.sessions: list[SessionView] = []
        self.rows: list[SessionView] = []
        """The sessions that pass the filter."""
        self.position = 0
        self.filter = ""
        self.held_until = 0.0

    @property
    def selected(self) -> SessionView | None:
        return self.rows[self.position] if self.rows else None

    def machine_name(self, view: SessionView) -> str:
        machine = self.machines.get(view.node_id)
        return machine.name if machine else ""

    def hold(self, now: float) -> None:
        self.held_until = now + HOLD_SECONDS

    def take(self, machines: Sequence[Machine], ranked: Sequence[SessionView], now: float) -> None:
        self.machines = {machine.node_id: machine for machine in machines}
        places = {view.uuid: at for at, view in enumerate(self.sessions)}
        self.sessions = list(ranked)
        if now < self.held_until:
            self.sessions.sort(key=lambda view: places.get(view.uuid, len(places)))
        self.set_filter(self.filter, self.position)

    def set_filter(self, text: str, fallback: int = 0) -> None:
        """`fallback` is the row to select if the selected session is no longer listed."""
        before, words = self.selected, text.casefold().split()
        self.filter = text
        self.rows = [view for view in self.sessions if self._matches(view, words)]
        if not (before and self.select(before.uuid)):
            self.move_to(fallback)

    def select(self, uuid: str) -> bool:
        for at, view in enumerate(self.rows):
            if view.uuid == uuid:
                self.position = at
                return True
        return False

    def move_to(self, position: int) -> None:
        self.position = max(0, min(position, len(self.rows) - 1))

    def select_needy(self, start: int, other_than: str) -> bool:
        """The first that needs a person from row `start` on, going round."""
        for view in self.rows[start:] + self.rows[:start]:
            if needs_person(view) and view.uuid != other_than:
                return self.select(view.uuid)
        return False

    def _matches(self, view: SessionView, words: list[str]) -> bool:
        if not words:
            return True
        facts = label(view), self.machine_name(view), state(view), view.branch, program(view)
        text = " ".join(filter(None, (*facts, summary(view)))).casefold()
        return all(word in text for word in words)
