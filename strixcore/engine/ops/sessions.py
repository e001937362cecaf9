"""Starting, resizing and ending sessions."""

from __future__ import annotations

import signal
from typing import Literal

from strixcore.errors import BadRequest
from strixcore.limits import TERMINAL_COLS, TERMINAL_ROWS
from strixcore.results.sessions import Killed, Pruned, SessionView

from .. import tasks
from ..dispatch import Access, Call, OnMachine, OnSession, Origin, arg, operation
from ..dispatch.directory import EVENTS_SINCE
from ..dispatch.nodes import Node, NodeOffline
from ..sessions.archive import stored_bytes
from ..sessions.session import Session
from ..sessions.starting import COLS, ROWS, Wanted, cwd_required, start_shell
from ..sessions.status import Dismissed
from ..sessions.view import describe, fresh_view


@operation("sessions_spawn", access=Access.WRITE)
class Spawn(OnMachine[SessionView]):
    """Start a terminal with the user's shell, for servers, REPLs, TUIs and other agents.

    To run one command and get its output, use sessions_run.
    """

    kind: Literal["term"] = arg("", default="term")
    cwd: str | None = arg(
        "Absolute, or from ~. Required locally; on a node, default ~.", default=None
    )
    exec_cmd: str = arg(
        "Runs at once, and the session ends with it. With a trailing space it is only typed.",
        default="",
    )
    keep_open: bool = arg("Keep the shell after execCmd.", default=False)
    name: str | None = arg("Usable in place of the uuid.", default=None)
    env: dict[str, str] | None = arg("Extra variables.", default=None, private=True)
    shell: str | None = arg("Default: the user's.", default=None)
    cols: int = arg("", default=COLS, low=1, high=TERMINAL_COLS)
    rows: int = arg("", default=ROWS, low=1, high=TERMINAL_ROWS)

    async def run(self, call: Call) -> SessionView:
        is_remote = call.caller.front_end.is_link
        if not is_remote and not (self.cwd or "").startswith(("/", "~")):
            raise cwd_required(f"{self.cwd[:200]!r} is not absolute" if self.cwd else "none given")
        wanted = Wanted(
            cwd=self.cwd or "~",
            name=self.name,
            env=self.env,
            shell=self.shell,
            cols=self.cols,
            rows=self.rows,
        )
        session = await start_shell(
            call.sessions, call.caller, wanted, self.exec_cmd, keep_open=self.keep_open
        )
        return describe(session)

    def received(self, result: SessionView, origin: Origin) -> SessionView:
        origin.owns(result.uuid, self.name)
        return origin.vouch(result)


@operation("sessions_get", access=Access.READ, tool=False)
class Get(OnSession[SessionView]):
    """One session as it is now."""

    async def run(self, call: Call, session: Session) -> SessionView:
        return await fresh_view(session)

    def unreachable(self, node: Node, error: NodeOffline) -> SessionView:
        return SessionView(uuid=self.uuid, node_id=node.node_id, liveness="unreachable")


@operation("sessions_resize", access=Access.WRITE)
class Resize(OnSession[SessionView]):
    """Change a terminal's size. Its program is told, and redraws."""

    cols: int = arg("", low=1, high=TERMINAL_COLS)
    rows: int = arg("", low=1, high=TERMINAL_ROWS)

    async def run(self, call: Call, session: Session) -> SessionView:
        await session.resize(self.cols, self.rows)
        return await fresh_view(session)


@operation(
    "sessions_dismiss",
    access=Access.WRITE,
    despite_adoption=True,
    omit_nulls=True,
    since=EVENTS_SINCE,
)
class Dismiss(OnSession[SessionView]):
    """Clear a session's attention, once it has been seen."""

    only_result: bool = arg("Leave a question standing.", default=False, tool=False)

    async def run(self, call: Call, session: Session) -> SessionView:
        await session.observer.refresh()
        session.observer.observe(Dismissed(self.only_result))
        return describe(session)


@operation("sessions_rename", access=Access.WRITE, despite_adoption=True, tool=False, since="0.2.0")
class Rename(OnSession[SessionView]):
    """Give a session another name."""

    name: str = arg("No other live session on its machine may have it.")

    async def run(self, call: Call, session: Session) -> SessionView:
        call.sessions.rename(session, self.name)
        return describe(session)

    def received(self, result: SessionView, origin: Origin) -> SessionView:
        result = origin.vouch(result)
        origin.directory.rename(result.uuid, self.name)
        return result


@operation("sessions_kill", access=Access.WRITE, despite_adoption=True)
class Kill(OnSession[Killed]):
    """End a session and all its processes. Its output stays readable."""

    signal: str | None = arg("Only send this, such as INT, to the program in front.", default=None)

    async def run(self, call: Call, session: Session) -> Killed:
        if self.signal:
            await session.signal(signal_number(self.signal))
        else:
            await tasks.shield(call.sessions.kill(session))
        return Killed()


@operation("sessions_prune", access=Access.WRITE, tool=False)
class Prune(OnMachine[Pruned]):
    """Remove the sessions that have ended, with their output."""

    async def run(self, call: Call) -> Pruned:
        try:
            ended = await call.sessions.archive.prune()
        finally:
            call.sessions.changed.fire()
        return Pruned(removed=len(ended), bytes=sum(map(stored_bytes, ended)))


def signal_number(given: str) -> int:
    name = given.strip().lstrip("-").upper()
    for known in signal.Signals:
        if name in (known.name, known.name.removeprefix("SIG"), str(known.value)):
            return known.value
    raise BadRequest("unknown_signal", f"{given[:40]!r} is not a signal; try INT, TERM or KILL")
