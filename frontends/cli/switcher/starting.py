"""The forms that start a shell or an agent. After an error a form comes back as it was."""

from __future__ import annotations

import contextlib
import os
from typing import get_args

from strixcore.errors import StrixError
from strixcore.results.agents import AgentName

from ..attach import colour_variables, window_size
from .background import Result
from .dialogs import Field, Form
from .listing import from_home
from .loop import Switcher


class _Place:
    """The fields that say where. There is a choice of machine only if a node is online."""

    def __init__(self, switcher: Switcher) -> None:
        self._machines = [each for each in switcher.listing.machines.values() if each.online]
        self._machine = Field("Machine", choices=[each.name for each in self._machines])
        self._folder = Field("Folder", lambda: "~" if self._node_id() else _own_folder())
        self._name = Field("Name", lambda: "none")
        self.fields = [self._name, *[self._machine] * (len(self._machines) > 1), self._folder]

    def arguments(self) -> dict[str, object]:
        folder = self._folder.value or self._folder.placeholder()
        if not self._node_id():
            folder = os.path.join(os.path.expanduser(_own_folder()), os.path.expanduser(folder))
        return {"nodeId": self._node_id(), "cwd": folder, "name": self._name.value or None}

    def _node_id(self) -> str | None:
        return self._machines[self._machine.chosen].node_id if self._machines else None


def _own_folder() -> str:
    with contextlib.suppress(FileNotFoundError):
        return from_home(os.getcwd())
    return "~"


def _reopen(switcher: Switcher, form: Form, error: StrixError) -> None:
    form.is_closed = False
    switcher.screen.dialog = switcher.screen.dialog or form
    switcher.report(error)


def start_shell(switcher: Switcher) -> None:
    def spawn() -> None:
        # Off the list's screen, so that what is typed ahead reaches the shell.
        wanted = {**place.arguments(), **window_size(), "env": colour_variables()}
        try:
            uuid = switcher.background.call_now("sessions_spawn", wanted)["uuid"]
        except StrixError as error:
            _reopen(switcher, form, error)
        else:
            switcher.attach(uuid)

    place = _Place(switcher)
    form = switcher.screen.dialog = Form("New shell", place.fields, lambda: switcher.leave(spawn))


def start_agent(switcher: Switcher) -> None:
    def start() -> None:
        presses = switcher.presses

        def started(turn: Result) -> None:
            switcher.screen.say(f"Started {agent.value}")
            if presses == switcher.presses:
                switcher.listing.set_filter("")
                switcher.select_when_listed(turn["uuid"])

        def failed(error: StrixError) -> None:
            _reopen(switcher, form, error)

        what = {"agent": agent.value, "prompt": prompt.value or None}
        wanted = {**what, **place.arguments(), "worktree": worktree.value or None, "timeoutMs": 0}
        switcher.screen.say(f"Starting {agent.value}…")
        switcher.background.call("agents_start", wanted, started, failed)

    place, agent = _Place(switcher), Field("Agent", choices=get_args(AgentName))
    prompt = Field("Prompt", lambda: "none")
    worktree = Field("Worktree", lambda: "none; or name a new branch for it to work on")
    fields = [agent, prompt, *place.fields, worktree]
    form = switcher.screen.dialog = Form("New agent", fields, start)
