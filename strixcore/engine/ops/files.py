"""Copies between any two machines."""

from __future__ import annotations

import os
from dataclasses import dataclass

from strixcore.errors import BadRequest, Unavailable
from strixcore.results.files import CopyView

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation
from ..files.disk import check_path
from ..files.ends import Receive, Send
from ..files.job import Copies, Job

_LONGEST_ID = 64


@dataclass(frozen=True, kw_only=True)
class Place:
    node_id: str | None = arg("Default: this machine.", default=None)
    path: str = arg("")


@operation("files_copy", access=Access.WRITE)
class Copy(OnHub[CopyView]):
    """Copy a file or a tree between any two machines. Keeps modes and links, verifies, resumes
    and skips identical files. If not done, it goes on: call again with only its id."""

    from_: Place | None = arg("", default=None)
    to: Place | None = arg("The final path, never its parent.", default=None)
    overwrite: bool = arg("Replace files that differ.", default=False)
    id: str | None = arg("A running copy, to wait for.", default=None)
    cancel: bool = arg("With id: call it off.", default=False)
    timeout_ms: int | None = arg("How long to wait.", default=None, low=0, tool=False)

    async def run(self, call: Call) -> CopyView:
        starts = bool(self.from_ or self.to or not self.id)
        job = self._start(call) if starts else call.service(Copies).find(self.id or "", call)
        if self.cancel:
            job.cancel()
        try:
            await tasks.wait(job.task.done, deadline=call.deadline(self.timeout_ms))
        except tasks.Cancelled:
            # Whoever waits without end and then leaves has pressed Ctrl-C, and has no id.
            if starts and self.timeout_ms is None and call.caller.front_end.is_owner:
                job.cancel()
            raise
        if job.cancelled and not self.cancel:
            raise Unavailable("copy_cancelled", "it was called off; start it again to go on")
        return job.view()

    def _start(self, call: Call) -> Job:
        if self.from_ is None or self.to is None or self.cancel:
            raise BadRequest(
                "bad_argument", "give from and to, each {nodeId?, path}, or a running copy's id"
            )
        if len(self.id or "") > _LONGEST_ID:
            raise BadRequest("bad_argument", f"id takes at most {_LONGEST_ID} characters")
        source, source_label = _machine(call, self.from_)
        target, target_label = _machine(call, self.to)
        nearby = self.to.path if source == target else None
        return call.service(Copies).start(
            self.id or os.urandom(6).hex(),
            call,
            Send(node_id=source, path=self.from_.path, label=source_label, target=nearby),
            Receive(
                node_id=target, path=self.to.path, label=target_label, overwrite=self.overwrite
            ),
        )


@operation("files_progress", access=Access.READ, tool=False)
class Look(OnHub[CopyView]):
    """How far a copy is. A caller that names its own copy can ask this while it waits."""

    id: str = arg("")

    async def run(self, call: Call) -> CopyView:
        return call.service(Copies).find(self.id, call).view()


def _machine(call: Call, place: Place) -> tuple[str | None, str]:
    """The id of the place's node, and what goes before its paths in errors."""
    node = call.machine(place.node_id)
    check_path(place.path, from_afar=node is not None)
    if node:
        node.ask_for()
        return node.node_id, f"{node.name}:"
    return None, ""
