"""The keeper's loop: requests from one daemon at a time, and news for it."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.errors import NotFound, StrixError, Unavailable
from strixcore.formats import frames
from strixcore.formats import keeper_protocol as protocol
from strixcore.formats.shapes import JsonObject

from ..runtime import loop
from ..runtime.process import Process, run_detached
from . import fingerprint, loaded_files, spawning
from .killing import ProcessIndex, end_processes
from .probe import probe
from .pty import Pty
from .unwatched import Unwatched

_FIRST_DAEMON_SECONDS = 30
_STEADY_NEWS_SECONDS = 0.01
_OWN_FILES = 64
# The master, the ring, the slave, and the pipe from the child.
_FILES_PER_TERMINAL = 4


class Keeper:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._ptys: dict[str, Pty] = {}
        self._by_pid: dict[int, Pty] = {}
        self._unwatched = Unwatched(Path(process.folder, "sessions"), self._ptys)
        self._most_ptys = 0
        self._daemon: Channel | None = None
        self._slow_requests = 0
        self._processes = ProcessIndex()
        self._news = protocol.News()
        self._has_news = tasks.Signal()
        self._news_is_due = False
        self._announced_at = 0.0
        self._handlers: dict[type, Callable[[Any], object]] = {
            protocol.ListTerminals: self._list,
            protocol.WriteInput: self._write_input,
            protocol.ProbeTerminal: self._probe,
            protocol.Resize: lambda asked: self._pty(asked).resize(asked.cols, asked.rows),
            protocol.SendSignal: lambda asked: self._pty(asked).signal_foreground(asked.signal),
            protocol.StoreNotes: lambda asked: self._pty(asked).notes.update(asked.notes),
        }

    async def run(self) -> None:
        loop.current().on_signal(signal.SIGCHLD, self._reap)
        spawning.stop_ignoring_signals()
        files = loaded_files()
        self._process.listen(self._serve, files=files, fingerprint=fingerprint(files))
        # Sessions outlive a home that is only moved, and are there again if it is moved back.
        folder = os.open(self._process.folder, os.O_RDONLY)
        self._process.stop_when_removed(
            lambda: not {"sessions", f"{self._process.name}.sock"} & {*os.listdir(folder)}
        )
        self._process.ready()
        tasks.call_later(_FIRST_DAEMON_SECONDS, self._stop_if_unused)
        await tasks.wait(self._process.stopping)

    async def _serve(self, channel: Channel) -> None:
        if self._daemon is not None:
            self._daemon.stream.abort()
        self._daemon = channel
        self._unwatched.forget()
        announcer = tasks.Task(self._announce(channel))
        try:
            while True:
                message = await channel.receive()
                if message.get("withData"):
                    frame = await channel.receive_frame()
                    if frame is None or frame[0] != frames.DATA:
                        return
                    message["data"] = frame[1]
                self._answer(message, channel)
                if channel.has_unread():
                    await tasks.sleep(0)
        finally:
            announcer.cancel()
            if self._daemon is channel:
                self._daemon = None
                self._stop_if_unused()

    def _answer(self, message: JsonObject, channel: Channel) -> None:
        def reply(outcome: object) -> None:
            if "id" in message:
                channel.send({"id": message["id"], **_as_reply(outcome)})

        try:
            request = _decode(message)
            if isinstance(request, protocol.Spawn):
                self._answer_later(self._started(self._fork(request), request), reply)
            elif isinstance(request, protocol.Kill):
                self._answer_later(self._kill(request), reply)
            else:
                reply(self._handlers[type(request)](request))
        except Exception as error:
            reply(error)

    def _answer_later(self, work: tasks.Work[object], reply: Callable[[object], None]) -> None:
        async def answer() -> None:
            try:
                reply(await work)
            except Exception as error:
                reply(error)
            finally:
                self._slow_requests -= 1
                self._stop_if_unused()

        self._slow_requests += 1
        tasks.Task(answer())

    async def _announce(self, channel: Channel) -> None:
        """News piles up in place while the daemon is slow, so nothing queues without bound."""
        try:
            while True:
                if not (self._news.grown or self._news.ended):
                    await tasks.wait(self._has_news)
                    continue
                channel.send(protocol.encode(self._news))
                self._news, self._announced_at = protocol.News(), time.monotonic()
                await channel.stream.drain()
        except ConnectionError:
            return

    def _note_growth(self, pty: Pty) -> None:
        if self._daemon is None:
            self._unwatched.printed(pty)
            return
        self._news.grown[pty.uuid] = pty.ring.extent.end
        # Steady output shares its news, so that the daemon wakes once for many terminals.
        wait = self._announced_at + _STEADY_NEWS_SECONDS - time.monotonic()
        if wait <= 0 or not pty.prints_steadily:
            self._has_news.fire()
        elif not self._news_is_due:
            self._news_is_due = True
            tasks.call_later(wait, self._announce_steady_output)

    def _announce_steady_output(self) -> None:
        self._news_is_due = False
        self._has_news.fire()

    def _pty(self, request: protocol.OnTerminal[Any]) -> Pty:
        if pty := self._ptys.get(request.uuid):
            return pty
        raise NotFound("ended")

    def _list(self, request: protocol.ListTerminals) -> protocol.Listed:
        return protocol.Listed(
            {
                uuid: protocol.LiveTerminal(
                    pty.pid, pty.size, pty.input.held, pty.notes, pty.program
                )
                for uuid, pty in self._ptys.items()
            }
        )

    def _fork(self, request: protocol.Spawn) -> Pty:
        # A new descriptor takes the lowest free number, so the most that were ever open bound all.
        self._most_ptys = max(self._most_ptys, len(self._ptys) + 1)
        open_files = _OWN_FILES + _FILES_PER_TERMINAL * self._most_ptys
        pty = Pty(request, open_files, self._note_growth)
        self._ptys[pty.uuid] = self._by_pid[pty.pid] = pty
        return pty

    async def _started(self, pty: Pty, request: protocol.Spawn) -> protocol.Spawned:
        try:
            pty.program = await spawning.started(pty.child, request)
        except Unavailable:
            # A child that is stuck on a mount may not die for a long time.
            self._finish(pty.pid, -signal.SIGKILL)
            raise
        if pty.program:
            tasks.Task(self._await_end(pty))
        return protocol.Spawned(pty.pid, pty.program)

    async def _await_end(self, pty: Pty) -> None:
        status = await spawning.led_to_its_end(pty.child)
        # As in `_reap`, what a shutdown ends is lost. Our own signal may be heard a turn later.
        await tasks.sleep(0)
        if status is not None and not self._process.stopping.fired:
            self._finish(pty.pid, status)

    def _write_input(self, request: protocol.WriteInput) -> protocol.Written:
        pty = self._pty(request)
        cursor = pty.catch_up()
        if request.release:
            pty.input.release()
        hidden = bool(request.data) and not request.hold and pty.hides_input()
        pty.input.add(request.data, hold=request.hold)
        pty.notes.update(request.notes)
        pty.notes.update(dict.fromkeys(request.note_cursor_as, cursor))
        if hidden and "echo" in request.notes:
            pty.notes["echo"] = ""
        pty.expect_answer()
        return protocol.Written(cursor, hidden)

    def _probe(self, request: protocol.ProbeTerminal) -> protocol.Probed:
        pty = self._pty(request)
        before = pty.catch_up()
        seen = probe(pty.master, pty.pid, pty.shell_argv)
        end = pty.catch_up()
        return protocol.Probed(seen, end, end > before, pty.input.unwritten)

    async def _kill(self, request: protocol.Kill) -> protocol.Killed:
        left = await end_processes(request.pid, request.started_before, self._processes)
        self._reap()
        return protocol.Killed(left)

    def _reap(self) -> None:
        # A shutdown signals us and the sessions together. They count as lost, to be restored.
        while not self._process.stopping.fired:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                break
            if not pid:
                break
            self._finish(pid, os.waitstatus_to_exitcode(status))
        self._stop_if_unused()

    def _finish(self, pid: int, status: int) -> None:
        if pty := self._by_pid.pop(pid, None):
            del self._ptys[pty.uuid]
            pty.finish(status)
            if self._daemon is not None:
                self._news.ended.append(pty.uuid)
                self._has_news.fire()

    def _stop_if_unused(self) -> None:
        if not (self._ptys or self._daemon or self._slow_requests):
            self._process.stopping.fire()


def _decode(message: JsonObject) -> protocol.Request[Any]:
    if shape := protocol.REQUESTS.get(message["do"]):
        return protocol.decode(shape, message)
    raise Unavailable(
        "old_keeper", "this session's keeper is from an older Strix; start a new session"
    )


def _as_reply(outcome: object) -> JsonObject:
    if isinstance(outcome, StrixError):
        return {"failure": outcome.to_json()}
    if isinstance(outcome, Exception):
        return {"failure": Unavailable("keeper_failed", str(outcome)).to_json()}
    return {"result": protocol.encode(outcome or protocol.Done())}


if __name__ == "__main__":
    run_detached(sys.argv[1], sys.argv[2], lambda process: Keeper(process).run())
