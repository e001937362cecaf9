"""A person's terminal joined to a session, and who may type into it."""

from __future__ import annotations

import contextlib

from strixcore.formats import frames
from strixcore.limits import PAGE_RELOAD_SECONDS, TERMINAL_COLS, TERMINAL_ROWS
from strixcore.results.sessions import SessionView

from .. import tasks
from ..dispatch import Access, Call, OnSession, arg, operation
from ..sessions.attachment import Keyboard, Viewer
from ..sessions.session import Session
from ..sessions.status import Dismissed
from ..sessions.view import fresh_view


@operation("sessions_attach", access=Access.WRITE, despite_adoption=True, streams=True)
class Attach(OnSession[None]):
    """Pass keys and output between a terminal and a session, until the session ends."""

    cursor: int | None = arg("Go on from here. Default: paint the screen.", default=None, low=0)
    unbroken: bool = arg("Never skip output to catch up, and never paint.", default=False)
    adopt: bool = arg("Keep others from typing meanwhile.", default=False)
    read_only: bool = arg("Neither type nor resize.", default=False)
    cols: int | None = arg("", default=None, low=1, high=TERMINAL_COLS)
    rows: int | None = arg("", default=None, low=1, high=TERMINAL_ROWS)

    async def run(self, call: Call, session: Session) -> None:
        viewer = Viewer(session, call.caller, call.channel, unbroken=self.unbroken)
        keyboard = Keyboard(
            session,
            call.caller,
            call.channel,
            viewer,
            call.sessions.environments.ssh_agents,
            read_only=self.read_only,
        )
        adopts = self.adopt and not session.ended
        if adopts:
            session.input.check_writer(call.caller)
        with session.adoption.held(call.caller) if adopts else contextlib.nullcontext():
            # A terminal that comes back with its cursor may have been left attached for days.
            if self.cursor is None:
                session.observer.observe(Dismissed(only_result=True))
            await keyboard.fit(self.cols, self.rows)
            await tasks.race(viewer.show(self.cursor), keyboard.listen())
        if self.unbroken:  # It is a run's terminal, and a run returns the result.
            await session.dismiss_end()
        call.channel.send_result({"exitCode": session.exit_code})
        await call.channel.leave()


@operation("sessions_adopt", access=Access.WRITE, streams=True)
class Adopt(OnSession[None]):
    """Keep others from typing. `{adopted}` says that it holds, and `{result}` that it has ended.

    After `{linger: true}` it outlasts the stream a little, as a tab needs that may be reloading.
    """

    async def run(self, call: Call, session: Session) -> None:
        channel = call.channel

        async def listen() -> None:
            while frame := await channel.receive_frame():
                if frames.parse_message(frame[1]).get("linger") is True:
                    hold.linger = PAGE_RELOAD_SECONDS

        async def await_release() -> None:
            while session.adoption.lasts(hold) and not session.ended:
                await tasks.wait(session.changed)

        with session.adoption.held(call.caller) as hold:
            channel.send({"adopted": True, "resumed": hold.resumed})
            await tasks.race(listen(), await_release())
        channel.send_result({})


@operation("sessions_release", access=Access.WRITE, despite_adoption=True, tool=False)
class Release(OnSession[SessionView]):
    """Let everyone type again, whoever had adopted the session."""

    async def run(self, call: Call, session: Session) -> SessionView:
        session.adoption.release()
        return await fresh_view(session)
