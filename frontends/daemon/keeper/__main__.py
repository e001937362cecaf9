"""The keeper's loop: requests from one daemon at a time, and news for it."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from strixcore import tasks
from strixcore.errors import NotFound, StrixError, Unavailable
from strixcore.shells.kernel import probe
from strixcore.wire import frames
from strixcore.wire.channel import Channel

from ...runtime import loop
from ..process import Process, run_detached
from .killing import end_processes
from .pty import Pty
from .reaction import Reaction
from .turns import Turns

Message = dict[str, Any]

_FIRST_DAEMON_SECONDS = 30
_FLOOD_NEWS_SECONDS = 0.01


class Keeper:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._ptys: dict[str, Pty] = {}
        self._by_pid: dict[int, Pty] = {}
        self._daemon: Channel | None = None
        self._kills = 0
        self._turns = Turns()
        self._grown: dict[str, int] = {}
        self._ended: list[str] = []
        self._news = tasks.Signal()
        self._news_is_due = False
        self._reaction: Reaction | None = None
        self._requests: dict[str, Callable[[Message], Message | None]] = {
            "list": self._list,
            "spawn": self._spawn,
            "input": self._input,
            "resize": lambda request: self._pty(request).resize(request["cols"], request["rows"]),
            "signal": lambda request: self._pty(request).signal_foreground(request["signal"]),
            "note": lambda request: self._pty(request).notes.update(request["notes"]),
            "probe": self._probe,
        }

    async def run(self) -> None:
        loop.current().on_signal(signal.SIGCHLD, self._reap)
        self._process.listen(self._serve)
        self._process.ready()
        tasks.call_later(_FIRST_DAEMON_SECONDS, self._stop_if_unused)
        await tasks.wait(self._process.stopping)

    async def _serve(self, channel: Channel) -> None:
        if self._daemon is not None:
            self._daemon.stream.abort()
        self._daemon = channel
        announcer = tasks.Task(self._announce(channel))
        try:
            while True:
                request = await channel.receive()
                if request.get("withData"):
                    frame = await channel.receive_frame()
                    if frame is None or frame[0] != frames.DATA:
                        return
                    request["data"] = frame[1]
                self._send_held_reply()
                if request["do"] == "kill":
                    self._kills += 1
                    tasks.Task(self._kill(request, channel))
                else:
                    self._answer(request, channel)
                if channel.has_unread():
                    await tasks.sleep(0)
        finally:
            announcer.cancel()
            if self._daemon is channel:
                self._daemon = None
                self._stop_if_unused()

    def _answer(self, request: Message, channel: Channel) -> None:
        reply: Message
        try:
            reply = {"result": self._requests.get(request["do"], _unknown)(request) or {}}
        except StrixError as error:
            reply = {"failure": error.to_json()}
        except Exception as error:
            reply = {"failure": Unavailable("keeper_failed", str(error)).to_json()}
        if request.get("thenProbe") and "result" in reply:
            self._hold_reply(request, reply["result"], channel)
        elif "id" in request:
            channel.send({"id": request["id"], **reply})

    def _hold_reply(self, request: Message, result: Message, channel: Channel) -> None:
        pty = self._pty(request)

        def conclude() -> None:
            # What the probe stores is in its result, and needs no news.
            seen = _look_at(pty, pty.ring.extent.end)
            self._reaction = None
            channel.send({"id": request["id"], "result": {**result, "seen": seen}})

        self._reaction = Reaction(pty, request["data"], conclude)

    def _send_held_reply(self) -> None:
        """Replies keep their order, and a terminal that has gone cannot be probed."""
        if self._reaction:
            self._reaction.hurry()

    async def _announce(self, channel: Channel) -> None:
        """News piles up in place while the daemon is slow, so nothing queues without bound."""
        try:
            while True:
                if not (self._grown or self._ended):
                    await tasks.wait(self._news)
                    continue
                channel.send({"grown": self._grown, "ended": self._ended})
                self._grown, self._ended = {}, []
                await channel.stream.drain()
        except ConnectionError:
            return

    def _note_growth(self, pty: Pty) -> None:
        if self._daemon is None:
            return
        if self._reaction and self._reaction.pty is pty:
            self._reaction.note_growth()
            return
        self._grown[pty.uuid] = pty.ring.extent.end
        if not pty.flooding:
            self._news.fire()
        elif not self._news_is_due:
            self._news_is_due = True
            tasks.call_later(_FLOOD_NEWS_SECONDS, self._announce_floods)

    def _announce_floods(self) -> None:
        self._news_is_due = False
        self._news.fire()

    def _pty(self, request: Message) -> Pty:
        if pty := self._ptys.get(request["uuid"]):
            return pty
        raise NotFound("ended")

    def _list(self, request: Message) -> Message:
        sessions = {
            uuid: {"pid": pty.pid, "size": pty.size, "held": pty.input.held, "notes": pty.notes}
            for uuid, pty in self._ptys.items()
        }
        return {"sessions": sessions}

    def _spawn(self, request: Message) -> Message:
        pty = Pty(request, self._note_growth, self._turns)
        self._ptys[pty.uuid] = self._by_pid[pty.pid] = pty
        return {"pid": pty.pid}

    def _input(self, request: Message) -> Message:
        """The notes are stored in the same step, so that a daemon's death cannot part them."""
        pty = self._pty(request)
        cursor = pty.catch_up()
        if request.get("release"):
            pty.input.release()
        hidden = bool(request["data"]) and not request.get("hold") and pty.hides_input()
        pty.input.add(request["data"], hold=request.get("hold", False))
        pty.notes.update(request.get("notes", {}))
        pty.notes.update(dict.fromkeys(request.get("noteCursorAs", ()), cursor))
        if hidden and "echo" in request.get("notes", {}):
            pty.notes["echo"] = ""
        pty.end_flood()
        return {"cursor": cursor, "hidden": hidden}

    def _probe(self, request: Message) -> Message:
        pty = self._pty(request)
        return _look_at(pty, pty.catch_up())

    async def _kill(self, request: Message, channel: Channel) -> None:
        try:
            left = await end_processes(request["pid"], request["startedBefore"])
            self._reap()
            channel.send({"id": request["id"], "result": {"left": left}})
        finally:
            self._kills -= 1
            self._stop_if_unused()

    def _reap(self) -> None:
        self._send_held_reply()
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                break
            if not pid:
                break
            if pty := self._by_pid.pop(pid, None):
                del self._ptys[pty.uuid]
                pty.finish(os.waitstatus_to_exitcode(status))
                if self._daemon is not None:
                    self._ended.append(pty.uuid)
                    self._news.fire()
        self._stop_if_unused()

    def _stop_if_unused(self) -> None:
        if not (self._ptys or self._daemon or self._kills):
            self._process.stopping.fire()


def _look_at(pty: Pty, before: int) -> Message:
    """`before` is where the output ended when it was last read."""
    seen = probe(pty.master, pty.pid)
    end = pty.catch_up()
    return {
        "probe": seen._asdict(),
        "end": end,
        "grew": end > before,
        "unwritten": pty.input.unwritten,
    }


def _unknown(request: Message) -> None:
    raise Unavailable(
        "old_keeper", "the keeper is from an older Strix; it is replaced once its sessions end"
    )


if __name__ == "__main__":
    run_detached(sys.argv[1], "keeper", lambda process: Keeper(process).run())
