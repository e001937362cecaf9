"""A copy as the hub runs it: it joins the two ends, and joins them again after a drop."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable
from typing import NoReturn

from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.formats.frames import FrameError
from strixcore.formats.shapes import ShapeError, from_json
from strixcore.limits import COPY_PATIENCE_SECONDS, ENDED_COPIES, RUNNING_COPIES
from strixcore.results.files import CopyView

from .. import tasks
from ..dispatch import Call
from ..dispatch.definition import Operation
from ..dispatch.nodes import NodeOffline
from ..link.channel import Channel
from ..link.stream import ByteStream, pump
from .ends import Receive, Send
from .messages import NAMED_LEFT_OUT, Progress

_LONGEST_PAUSE = 1.0
_CALLED_OFF = "it was called off; the files that had arrived stay"
_NO_TIMES = "times were not kept, since a node's Strix is too old; `strix nodes update` mends that"


class Job:
    """Work between two ends that outlasts its call, and is tried again after a drop."""

    def __init__(self, job_id: str, call: Call, machines: tuple[str | None, str | None]) -> None:
        self.id, self.machines = job_id, machines
        self.cancelled = False
        self._call = call
        self._last_heard: float | None = None
        self._waiting_for: str | None = None
        self.task = tasks.Task(self._run(), watched=True)
        call.caller.revoked.listen(self.cancel)
        self.task.done.listen(lambda: call.caller.revoked.ignore(self.cancel))

    def cancel(self) -> None:
        if not self.task.done.fired:
            self.cancelled = True
            self.task.cancel()

    def view(self) -> CopyView:
        """How far it is. If it has failed, that is raised."""
        raise NotImplementedError

    async def _try(self) -> None:
        raise NotImplementedError

    def _is_done(self) -> bool:
        if ended := self.task.done.fired and not self.cancelled:
            self.task.result()
        return ended

    def _unfinished(self, tool: str) -> str:
        return (
            _CALLED_OFF if self.cancelled else f"it goes on; {tool} with this id alone waits again"
        )

    def _heard(self) -> None:
        self._last_heard, self._waiting_for = tasks.now(), None

    async def _run(self) -> None:
        started, pause = tasks.now(), 0.05
        while True:
            try:
                return await self._try()
            except (FrameError, ShapeError) as error:
                raise Unavailable(
                    "bad_reply", f"from one of its ends: {error}; update it"
                ) from None
            except ConnectionError:
                self._waiting_for = "the link dropped"
            except StrixError as error:
                absent = isinstance(error, NodeOffline) and self._last_heard is not None
                if not (absent or error.code == "target_busy"):
                    raise
                self._waiting_for = error.message
            if tasks.now() > (self._last_heard or started) + COPY_PATIENCE_SECONDS:
                raise Unavailable(
                    "copy_stalled", f"{self._waiting_for}; the same call goes on where this stopped"
                )
            await tasks.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    @contextlib.asynccontextmanager
    async def _opened(
        self, sending: Operation[None], receiving: Operation[None]
    ) -> AsyncIterator[tuple[Channel, Channel]]:
        with contextlib.ExitStack() as ends:
            source = await self._call.open(sending)
            ends.callback(source.stream.abort)
            target = await self._call.open(receiving)
            ends.callback(target.stream.abort)
            try:
                yield source, target
            except tasks.Cancelled:
                # Unlike a reset, this tells the receiver to throw its draft away.
                ends.pop_all()
                source.stream.abort()
                target.stream.close()
                raise


class CopyJob(Job):
    def __init__(self, copy_id: str, call: Call, send: Send, receive: Receive) -> None:
        super().__init__(copy_id, call, (send.node_id, receive.node_id))
        self._send, self._receive = send, receive
        self._earlier = Progress(left_out=[])
        """What the tries before this one put in place."""
        self._latest = Progress(left_out=[])

    def view(self) -> CopyView:
        self._is_done()
        now = _sum(self._earlier, self._latest)
        return CopyView(
            id=self.id,
            done=now.done,
            files=now.files,
            bytes=now.bytes + now.unfinished_bytes,
            skipped=now.skipped,
            sent=now.sent,
            total_bytes=now.bytes if now.done else now.total_bytes,
            left_out=now.left_out,
            waiting_for=self._waiting_for,
            hint=self._hint(now),
        )

    def _hint(self, now: Progress) -> str | None:
        if now.done:
            return None if now.keeps_times else _NO_TIMES
        return self._unfinished("files_copy")

    async def _try(self) -> None:
        so_far = _sum(self._earlier, self._latest)
        send = dataclasses.replace(self._send, after=so_far.last)
        async with self._opened(send, self._receive) as (source, target):
            await tasks.race(
                forward(source.stream, target.stream), self._follow(source, target, so_far)
            )

    async def _follow(self, source: Channel, target: Channel, earlier: Progress) -> None:
        """The source's errors come this way too: the receiver passes them on."""
        while not self._latest.done:
            message = await target.receive()
            self._last_heard = tasks.now()
            if "progress" in message:
                self._earlier, self._latest = earlier, from_json(Progress, message["progress"])
                self._waiting_for = None
            else:
                source.send(message)
                with contextlib.suppress(BrokenPipeError):
                    await source.stream.drain()


async def forward(source: ByteStream, target: ByteStream) -> NoReturn:
    """It ends only if the source is cut off. Any other ending is the receiver's to report."""
    with contextlib.suppress(BrokenPipeError):
        await pump(source, target)
    while True:
        await tasks.wait()


def _sum(earlier: Progress, latest: Progress) -> Progress:
    return dataclasses.replace(
        latest,
        left_out=list(dict.fromkeys(earlier.left_out + latest.left_out))[:NAMED_LEFT_OUT],
        files=earlier.files + latest.files,
        bytes=earlier.bytes + latest.bytes,
        skipped=earlier.skipped + latest.skipped,
        sent=earlier.sent + latest.sent,
        total_bytes=None if latest.total_bytes is None else earlier.bytes + latest.total_bytes,
        last=latest.last or earlier.last,
    )


class Copies:
    """A hub's running copies and syncs, and those that ended last."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}
        self._asked: dict[str, object] = {}

    def start(self, copy_id: str, asked: object, make: Callable[[], Job]) -> Job:
        """A caller that repeats a running copy, with its id, is given that copy."""
        if (job := self._jobs.get(copy_id)) and not job.task.done.fired:
            if self._asked[copy_id] != asked:
                raise BadRequest("bad_argument", "that id is another copy's; leave it out")
            return job
        ended = [job.id for job in self._jobs.values() if job.task.done.fired]
        if len(self._jobs) - len(ended) >= RUNNING_COPIES:
            raise Unavailable(
                "too_many_copies", f"{RUNNING_COPIES} copies are running; wait for one to end"
            )
        for old in ended[:-ENDED_COPIES]:
            del self._jobs[old], self._asked[old]
        job = self._jobs[copy_id] = make()
        self._asked[copy_id] = asked
        return job

    def find(self, copy_id: str, call: Call) -> Job:
        if (job := self._jobs.get(copy_id)) is None:
            raise NotFound(
                "copy_not_found",
                f"no copy has the id {copy_id[:80]!r}, or the hub has restarted since; "
                "start it again with from and to, and it goes on where it stopped",
            )
        for machine in job.machines:
            call.caller.check_machine(machine)
        return job
