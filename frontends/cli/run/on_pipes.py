"""A run on pipes: exact bytes, a separate stderr, EOF and back-pressure. See `ops/pipe.py`."""

from __future__ import annotations

import contextlib
import os
import threading

from strixcore.client.connection import Connection, ConnectionLost, connect_hub
from strixcore.errors import StrixError, Unavailable
from strixcore.formats import frames
from strixcore.limits import STDIN_WINDOW_BYTES

from .job import Interrupts, Job, abandon, read_stdin


class OnPipes:
    def __init__(self, *, shared_stdin: bool) -> None:
        self._spool = _Spool() if shared_stdin else None

    def run(self, job: Job) -> int:
        with contextlib.closing(connect_hub()) as hub:
            hub.request("sessions_pipe", {"nodeId": job.node, **job.what})
            hub.receive()
            sender = _Sender(hub, self._spool, job.interrupts)
            try:
                with job.interrupts.passed_on(sender.interrupt):
                    threading.Thread(target=sender.send_stdin, daemon=True).start()
                    return _receive(hub, job, sender)
            except ConnectionLost:
                raise Unavailable(
                    "connection_lost",
                    "the hub or the link went down, and a command on pipes ends with them, so its "
                    "output is incomplete; with --tty it would have lived on",
                ) from None
            finally:
                job.out.end_line()
                job.err.end_line()


def _receive(hub: Connection, job: Job, sender: _Sender) -> int:
    while True:
        kind, payload = hub.receive_frame()
        if kind != frames.MESSAGE:
            (job.out if kind == frames.DATA else job.err).write(payload)
        elif "result" in (message := frames.parse_message(payload)):
            return int(message["result"]["exitCode"])
        else:
            sender.took(message["took"])


class _Sender:
    def __init__(self, hub: Connection, spool: _Spool | None, interrupts: Interrupts) -> None:
        self._hub, self._spool, self._interrupts = hub, spool, interrupts
        self._interrupted = False
        self._sending = threading.Lock()
        self._window = threading.Condition()
        self._sent = self._taken = 0

    def send_stdin(self) -> None:
        with contextlib.suppress(StrixError, OSError):
            while data := self._spool.read(self._sent) if self._spool else read_stdin():
                with self._window:
                    self._window.wait_for(lambda: self._sent - self._taken < STDIN_WINDOW_BYTES)
                self._sent += len(data)
                with self._sending:
                    self._hub.send_data(data)
            # Ctrl-C ends whatever feeds us too, and the command must hear of it before the EOF.
            if self._interrupts.have_come():
                self.interrupt()
            with self._sending:
                self._hub.send({"eof": True})

    def took(self, count: int) -> None:
        with self._window:
            self._taken += count
            self._window.notify()

    def interrupt(self) -> None:
        with self._sending:
            if not self._interrupted:
                self._interrupted = True
                self._hub.send({"signal": "INT"})


class _Spool:
    """Every machine gets all of stdin, each at its own pace."""

    def __init__(self) -> None:
        import tempfile

        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._filling = threading.Lock()
        self._size = 0
        self._ended = False

    def read(self, offset: int) -> bytes:
        # Whoever fills it may wait long for stdin, which must not hold up those behind.
        while offset >= self._size and not self._ended:
            if self._filling.acquire(timeout=0.05):
                try:
                    self._fill(offset)
                finally:
                    self._filling.release()
        return os.pread(self._file.fileno(), min(self._size - offset, 256 * 1024), offset)

    def _fill(self, offset: int) -> None:
        if offset < self._size or self._ended:
            return
        data = read_stdin()
        try:
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            abandon(f"cannot keep stdin in $TMPDIR: {error.strerror}")
        self._size += len(data)
        self._ended = not data
