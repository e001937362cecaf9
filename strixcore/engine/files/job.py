"""A copy as the hub runs it: it joins the two ends, and joins them again after a drop."""

from __future__ import annotations

import contextlib
import dataclasses

from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable
from strixcore.formats.frames import FrameError
from strixcore.formats.shapes import ShapeError, from_json
from strixcore.limits import COPY_PATIENCE_SECONDS, ENDED_COPIES, RUNNING_COPIES
from strixcore.results.files import CopyView

from .. import tasks
from ..dispatch import Call
from ..dispatch.nodes import NodeOffline
from ..link.channel import Channel
from ..link.stream import ByteStream, pump
from .ends import Receive, Send
from .messages import NAMED_LEFT_OUT, Progress

_LONGEST_PAUSE = 1.0
_GOES_ON = "it goes on; files_copy with this id alone waits again"
_CALLED_OFF = "it was called off; the files that had arrived stay"
_NO_TIMES = "times were not kept, since a node's Strix is too old; `strix nodes update` mends that"


class Job:
    def __init__(self, copy_id: str, call: Call, send: Send, receive: Receive) -> None:
        self.id = copy_id
        self.machines = (send.node_id, receive.node_id)
        self.ends = (send.arguments(), receive.arguments())
        self.cancelled = False
        self._call, self._send, self._receive = call, send, receive
        self._earlier = Progress(left_out=[])
        """What the tries before this one put in place."""
        self._latest = Progress(left_out=[])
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
        if self.task.done.fired and not self.cancelled:
            self.task.result()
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
        return _CALLED_OFF if self.cancelled else _GOES_ON

    async def _run(self) -> None:
        started, pause = tasks.now(), 0.05
        while True:
            try:
                return await self._try()
            except (FrameError, ShapeError) as error:
                raise Unavailable("bad_reply", f"from the target: {error}; update it") from None
            except ConnectionError:
                self._waiting_for = "the link dropped"
            except StrixError as error:
                absent = isinstance(error, NodeOffline) and self._last_heard is not None
                if not (absent or error.code == "target_busy"):
                    raise
                self._waiting_for = error.message
            if tasks.now() > (self._last_heard or started) + COPY_PATIENCE_SECONDS:
                raise Unavailable(
                    "copy_stalled", f"{self._waiting_for}; the same copy goes on where this stopped"
                )
            await tasks.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _try(self) -> None:
        so_far = _sum(self._earlier, self._latest)
        with contextlib.ExitStack() as ends:
            source = await self._call.open(dataclasses.replace(self._send, after=so_far.last))
            ends.callback(source.stream.abort)
            target = await self._call.open(self._receive)
            ends.callback(target.stream.abort)
            try:
                await tasks.race(
                    _forward(source.stream, target.stream), self._follow(source, target, so_far)
                )
            except tasks.Cancelled:
                # Unlike a reset, this tells the receiver to throw its draft away.
                ends.pop_all()
                source.stream.abort()
                target.stream.close()
                raise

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


async def _forward(source: ByteStream, target: ByteStream) -> None:
    """It ends only if the source is cut off. Any other ending is the receiver's to report."""
    with contextlib.suppress(BrokenPipeError):
        await pump(source, target)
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
    """A hub's running copies, and those that ended last."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def start(self, copy_id: str, call: Call, send: Send, receive: Receive) -> Job:
        """A caller that repeats a running copy, with its id, is given that copy."""
        if (job := self._jobs.get(copy_id)) and not job.task.done.fired:
            if job.ends != (send.arguments(), receive.arguments()):
                raise BadRequest("bad_argument", "that id is another copy's; leave it out")
            return job
        ended = [job.id for job in self._jobs.values() if job.task.done.fired]
        if len(self._jobs) - len(ended) >= RUNNING_COPIES:
            raise Unavailable(
                "too_many_copies", f"{RUNNING_COPIES} copies are running; wait for one to end"
            )
        for old in ended[:-ENDED_COPIES]:
            del self._jobs[old]
        job = self._jobs[copy_id] = Job(copy_id, call, send, receive)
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
