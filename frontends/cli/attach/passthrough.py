"""Keys to a session and its output back, through restarts of the daemon and drops of a link."""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import time
from typing import TYPE_CHECKING, Any

from strixcore.client.connection import Connection, ConnectionLost
from strixcore.errors import BadRequest, HubUnavailable, Unavailable
from strixcore.formats import frames

from .. import display
from ..invocation import HUB_STOPPED, Invocation
from .alerts import Alerts
from .colours import ColourQuestions
from .console import KEYBOARD, Console, window_size
from .typed import Typed

if TYPE_CHECKING:
    from strixcore.client.live_fleet import LiveFleet

# Ctrl-], also as kitty's and xterm's extended keyboards send it.
_DETACH = re.compile(rb"\x1d|\x1b\[(?:93(?::\d*)*;(?:5|69|133|197)(?::1)?u|27;5;93~)")
_INTERRUPT = b"\x03"
_RETRY_SECONDS = 0.2
_UNNOTICED_SECONDS = 2.0
_NO_DAEMON_SECONDS = 30.0
_LATE_REPLY_SECONDS = 0.2
_READ_BYTES = 65_536
_KEYS_LOST = "keys were lost; check what arrived, then Ctrl-G to type on"


class _Detached(Exception):
    pass


def attach(
    cli: Invocation,
    uuid: str,
    *,
    node: str | None = None,
    read_only: bool = False,
    adopt: bool = False,
    from_start: bool = False,
    fleet: LiveFleet | None = None,
) -> int | None:
    """Give this terminal to a session. The result is its exit code, or None after a detach.

    It paints the session's screen first. With `from_start` it only passes output on, from the
    first byte, as if the command ran here. Stdin and stdout must be the terminal. `fleet` is
    the caller's live list, if it has one, from which the person hears of other sessions.
    """
    console = Console()
    alerts = Alerts(cli, console, uuid, fleet)
    passthrough = _Passthrough(cli, console, alerts, read_only, adopt, from_start)
    tidy = True
    with console.taken(), alerts:
        try:
            status = passthrough.run({"uuid": uuid, "nodeId": node})
            tidy = not from_start
        except _Detached:
            status = None
        finally:
            passthrough.await_replies()
            if tidy:
                with contextlib.suppress(OSError):
                    console.make_room()
    if passthrough.dropped:
        lost = display.size(passthrough.dropped)
        cli.say(f"strix: {lost} of output came too fast to show, and is no longer kept")
    return status


class _Passthrough:
    def __init__(
        self,
        cli: Invocation,
        console: Console,
        alerts: Alerts,
        read_only: bool,
        adopt: bool,
        from_start: bool,
    ) -> None:
        self.dropped = 0
        self._cli, self._console, self._alerts = cli, console, alerts
        self._read_only, self._adopt, self._from_start = read_only, adopt, from_start
        self._client = os.urandom(12).hex()
        self._cursor = 0 if from_start else None
        self._header: dict[str, Any] = {}
        """What the daemon said of the data frame that comes next."""
        self._joined = False
        self._typed, self._colours = Typed(), ColourQuestions()
        self._counts_keys = self._told_lost = False
        self._resized = False
        self._session_size = 0, 0
        self._away_since: float | None = None
        self._told_away = False
        self._repaint_due = False

    def run(self, where: dict[str, object]) -> int:
        while True:
            try:
                if self._away_since and self._cli.hub_was_stopped():
                    self._sit_out(HUB_STOPPED)
                    continue
                with contextlib.closing(self._cli.connect()) as connection:
                    self._request(connection, where)
                    return self._relay(connection)
            except (ConnectionLost, frames.FrameError):
                self._sit_out("the connection was lost")
            except HubUnavailable as error:
                if self._away_for() > _NO_DAEMON_SECONDS:
                    raise
                self._sit_out(error.message)
            except Unavailable as error:
                if error.code != "node_offline":
                    raise
                self._sit_out("the node is offline")

    def await_replies(self) -> None:
        """Or the user's shell would take them for keys."""
        deadline = time.monotonic() + _LATE_REPLY_SECONDS
        with contextlib.suppress(OSError):
            while self._colours.unanswered and (left := deadline - time.monotonic()) > 0:
                if select.select([KEYBOARD], [], [], left)[0]:
                    self._colours.take_replies(os.read(KEYBOARD, _READ_BYTES))

    def _request(self, connection: Connection, where: dict[str, object]) -> None:
        # An adoption outlives a dead link for a while, and must know its owner again.
        connection.client = self._client
        where = {**where, "cursor": self._cursor}
        how = {"adopt": self._adopt, "unbroken": self._from_start, "readOnly": self._read_only}
        connection.request("sessions_attach", {**where, **how, **window_size()})

    def _relay(self, connection: Connection) -> int:
        while True:
            while frame := connection.next_frame():
                if frame[0] == frames.DATA:
                    self._show(frame[1])
                elif "result" in (message := frames.parse_message(frame[1])):
                    return _status(message["result"])
                else:
                    self._hear(message)
            self._send_input(connection)
            self._warn_of_loss()
            if not self._joined and self._away_since:
                self._note_absence("no answer yet")
            try:
                if self._await_input(connection, None if self._joined else _RETRY_SECONDS):
                    connection.fill()
            except _Detached:
                self._send_input(connection)
                raise

    def _show(self, output: bytes) -> None:
        if self._console.signature in output:
            raise BadRequest(
                "attach_to_self",
                "that session shows this terminal, so each would repeat the other for ever; "
                "attach from another terminal, or detach it from this one first",
            )
        self._console.show(output, repaint=self._header["repaint"])
        self._cursor = self._header["cursor"]
        self._warn_of_size()
        if not self._from_start:
            self._alerts.start()
        # A repaint covers the warning.
        self._told_lost &= self._from_start or not self._header["repaint"]
        if not self._counts_keys:
            # From version 0.1, output is the only sign that keys have arrived.
            self._typed.confirm()

    def _hear(self, message: dict[str, Any]) -> None:
        if "cursor" in message:
            self._header = message
        elif "took" in message:
            self._typed.confirm(message["took"])
        elif "ask" in message:
            self._console.ask(self._colours.ask(message["ask"]))
        elif "joined" in message:
            if self._away_since:
                self._typed.discard_if_stale()
            self._counts_keys, self._told_lost = message.get("counts", False), False
            self._repaint_due = self._told_away and not self._from_start
            self._joined, self._away_since, self._told_away = True, None, False
            self._session_size = message["cols"], message["rows"]
        elif "refused" in message:
            self._typed.note_refusal()
            self._told_lost = self._typed.lost
            self._note(message["refused"])
        self._adopt = message.get("writer", self._adopt)
        self.dropped += message.get("dropped", 0)

    def _warn_of_loss(self) -> None:
        if self._joined and self._typed.lost and not self._told_lost:
            self._told_lost = True
            self._note(_KEYS_LOST)

    def _warn_of_size(self) -> None:
        (cols, rows), ours = self._session_size, window_size()
        too_small = ours and (ours["cols"] < cols or ours["rows"] < rows)
        if self._read_only and self._header["repaint"] and too_small:
            self._note(f"the session is {cols}x{rows}, larger than this window")

    def _await_input(self, connection: Connection | None, timeout: float | None) -> bool:
        """Take keys and signals. True if the connection has something too."""
        console = self._console
        socket = connection.socket.fileno() if connection else None
        watched = [console.signals, KEYBOARD, *([] if socket is None else [socket])]
        ready = self._alerts.select(watched, timeout)
        if console.signals in ready:
            self._take_signals(os.read(console.signals, 256))
        if KEYBOARD in ready:
            self._take_keys(os.read(KEYBOARD, _READ_BYTES))
        return socket in ready

    def _take_signals(self, numbers: bytes) -> None:
        if signal.SIGCONT in numbers:
            self._console.make_raw()
        self._resized = True

    def _take_keys(self, keys: bytes) -> None:
        if not keys:
            raise _Detached
        keys, was_lost = self._colours.take_replies(keys), self._typed.lost
        detach = _DETACH.search(keys)
        interrupted = _INTERRUPT in keys and (self._read_only or self._told_away)
        if not (self._read_only or interrupted):
            self._typed.add(keys[: detach.start()] if detach else keys)
        if detach or interrupted:
            raise _Detached
        if was_lost:
            # Say it again to whoever types on, or take the warning away.
            self._told_lost &= self._from_start and b"\r" not in keys
            self._repaint_due |= not (self._typed.lost or self._from_start)

    def _send_input(self, connection: Connection) -> None:
        if not self._joined:
            return
        resized, self._resized = self._resized, False
        repaint, self._repaint_due = self._repaint_due, False
        # What has already arrived is still to be shown, and the next read finds the loss.
        with contextlib.suppress(ConnectionLost):
            if resized or repaint:
                connection.send({**window_size(), "repaint": repaint or self._read_only})
            if answer := self._colours.answer():
                connection.send(answer)
            if self._typed.unsent:
                connection.send_data(self._typed.unsent)
                self._typed.note_sent()

    def _sit_out(self, cause: str) -> None:
        self._joined = False
        self._typed.note_drop()
        self._note_absence(cause)
        # Keys typed in a short absence are sent afterwards. After a long one they may be stale.
        if self._told_away:
            self._typed.discard()
        self._await_input(None, _RETRY_SECONDS)

    def _note_absence(self, cause: str) -> None:
        if self._away_for() > _UNNOTICED_SECONDS and not self._told_away:
            self._told_away = True
            self._note(f"reconnecting, Ctrl-] leaves: {cause}")

    def _away_for(self) -> float:
        self._away_since = self._away_since or time.monotonic()
        return time.monotonic() - self._away_since

    def _note(self, text: str) -> None:
        (self._console.interject if self._from_start else self._console.overlay)(text)


def _status(result: dict[str, Any]) -> int:
    if result["exitCode"] is None:
        raise Unavailable(
            "session_lost",
            "its machine or keeper went down; `strix sessions read` has what it printed",
        )
    return int(result["exitCode"])
