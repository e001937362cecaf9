"""Streams for a live viewer, which send one result after another."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import NoReturn

from strixcore.errors import BadRequest
from strixcore.formats.shapes import ShapeError, from_json, to_json
from strixcore.limits import TERMINAL_ROWS
from strixcore.results.watching import Picture, SessionChanges

from .. import tasks
from ..dispatch import Access, Call, OnMachine, OnSession, Origin, arg, operation
from ..sessions.screen_updates import HistoryRequest, ScreenUpdates
from ..sessions.session import Session
from ..sessions.view import LiveList


@operation("sessions_watch_list", access=Access.READ, streams=True)
class WatchList(OnMachine[SessionChanges]):
    """What sessions_list gives, and from then on each change to it."""

    background: bool = arg("Nobody is looking: tell of states, not of output.", default=False)

    async def run(self, call: Call) -> NoReturn:
        channel = call.channel
        listed = LiveList(call.sessions, background=self.background)
        with contextlib.closing(listed), tasks.unless(channel.stream.hung_up):
            channel.send_result(to_json(await listed.changes()))
            while True:
                await channel.stream.drain()
                await listed.rest()
                changes = await listed.changes()
                if changes.sessions or changes.gone:
                    channel.send_result(to_json(changes))

    def received(self, result: SessionChanges, origin: Origin) -> SessionChanges:
        own = [origin.vouch(view) for view in result.sessions if origin.owns(view.uuid)]
        return dataclasses.replace(result, sessions=own)


@operation("sessions_watch_screen", access=Access.READ, streams=True)
class WatchScreen(OnSession[Picture]):
    """A session's screen in styled rows. Each `{}` from the viewer allows one more picture.

    So a slow viewer skips pictures, and one that stops asking costs nothing.
    `{"history": true}` gets a picture at once, with rows that have left the screen; see
    `HistoryRequest`.
    """

    preview_rows: int | None = arg(
        "Only so many rows, where the action is, and only when there is time to spare.",
        default=None,
        low=1,
        high=TERMINAL_ROWS,
    )

    async def run(self, call: Call, session: Session) -> NoReturn:
        channel, updates = call.channel, ScreenUpdates(session, self.preview_rows)

        async def listen() -> NoReturn:
            while True:
                try:
                    updates.ask(from_json(HistoryRequest, await channel.receive()))
                except ShapeError as error:
                    raise BadRequest("bad_message", str(error)) from None

        async def show() -> NoReturn:
            while True:
                channel.send_result(to_json(await updates.next()))
                await channel.stream.drain()

        with session.terminal.kept():
            await tasks.race(listen(), show())
