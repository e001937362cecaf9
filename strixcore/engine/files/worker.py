"""What a sender and a receiver share: blocking work, done on a thread in short slices.

A worker is a generator that knows no socket and no loop. It yields after each piece of work.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Iterator

from strixcore.errors import Unavailable
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject, ShapeError

from .. import tasks
from ..link.channel import Channel
from .disk import Steps, absolute, explained, on_disk
from .messages import CHUNK_BYTES

_SLICE_SECONDS = 0.02


class Worker:
    def __init__(self, path: str, label: str) -> None:
        """`label` names the machine, before a path in errors."""
        self.finished = False
        self.wants_data = False
        """Whether it can do nothing until more bytes come."""
        self.root = absolute(path)
        self.at = ""
        """The entry being worked on, which errors name."""
        self._label = label
        self._frames = frames.FrameReader()
        self._inbox: deque[tuple[int, bytes]] = deque()
        self._output: list[bytes] = []
        self._output_bytes = 0
        self._steps = self._run()
        self._busy = threading.Lock()

    def receive_data(self, data: bytes) -> None:
        """It never blocks, and only a whole frame makes a slice on the thread worthwhile."""
        self._frames.feed(data)
        with self._explaining():
            self._inbox += iter(self._frames.next_frame, None)
        self.wants_data = self.wants_data and not self._inbox

    def advance(self) -> bytes:
        """Work for one slice, and give the bytes to send."""
        with self._busy, self._explaining():
            self._work_one_slice()
            output, self._output, self._output_bytes = self._output, [], 0
            return b"".join(output)

    def close(self, *, resumable: bool) -> None:
        """Let go of every file. `resumable` says that another try may follow."""
        with self._busy:
            self._steps.close()
            self._release(resumable)

    def where(self) -> str:
        return self._label + (os.path.join(self.root, self.at) if self.at else self.root)

    def _run(self) -> Steps[None]:
        raise NotImplementedError

    def _release(self, resumable: bool) -> None:
        pass

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (frames.FrameError, ShapeError) as error:
            raise Unavailable(
                "bad_copy", f"the copy's other end broke its rules ({error}); update Strix there"
            ) from None
        except OSError as error:
            raise explained(error, self.where()) from None

    def _work_one_slice(self) -> None:
        until = time.monotonic() + _SLICE_SECONDS
        for _ in self._steps:
            if self.wants_data or self._output_bytes >= CHUNK_BYTES or time.monotonic() > until:
                return
        self.finished = True

    def _send(self, frame: bytes) -> None:
        self._output.append(frame)
        self._output_bytes += len(frame)

    def _say(self, message: JsonObject) -> None:
        self._send(frames.pack_message(message))

    def _next_frame(self) -> Steps[tuple[int, bytes]]:
        while not self._inbox:
            self.wants_data = True
            yield
        return self._inbox.popleft()

    def _next_message(self) -> Steps[JsonObject]:
        return frames.parse_message((yield from self._next_frame())[1])


async def run_worker(worker: Worker, channel: Channel) -> None:
    """Run a worker on a channel. A clean close calls the copy off; a reset only interrupts it."""
    stream, resumable = channel.stream, False
    try:
        worker.receive_data(channel.take_rest())
        while True:
            stream.write(await on_disk(worker.root, worker.advance))
            if worker.finished:
                return
            try:
                await stream.drain()
            except BrokenPipeError:
                # Only a read tells a close from a reset.
                while await stream.read():
                    pass
                return
            while worker.wants_data:
                if not (received := await stream.read()):
                    return
                worker.receive_data(received)
    except (ConnectionError, tasks.Cancelled):
        resumable = True
        raise
    finally:
        await on_disk(worker.root, lambda: worker.close(resumable=resumable))
