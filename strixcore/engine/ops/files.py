"""Copies and syncs between any two machines."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import SYNC_NAMED_PATHS
from strixcore.results.files import CopyView, SyncView

from .. import tasks
from ..dispatch import Access, Call, OnHub, arg, operation
from ..files.disk import check_path
from ..files.ends import Receive, Send
from ..files.job import Copies, CopyJob, Job
from ..files.sync.job import SyncJob, SyncSource, SyncTarget

_LONGEST_ID = 64


@dataclass(frozen=True, kw_only=True)
class Place:
    node_id: str | None = arg("Default: this machine.", default=None, alias="node")
    path: str = arg("")


class _End(NamedTuple):
    node_id: str | None
    path: str
    label: str
    """What goes before its paths in errors."""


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
        def make(job_id: str, source: _End, target: _End) -> Job:
            nearby = target.path if source.node_id == target.node_id else None
            send = Send(**source._asdict(), target=nearby)
            return CopyJob(
                job_id, call, send, Receive(**target._asdict(), overwrite=self.overwrite)
            )

        return await _start_or_await(self, call, make)


@operation("files_sync", access=Access.WRITE, omit_nulls=True)
class Sync(OnHub[SyncView]):
    """Send a working tree's changes and deletions, less .git and ignored files. Leaves conflicts
    alone. If not done, call with its id."""

    from_: Place | None = arg("", default=None)
    to: Place | None = arg("", default=None)
    exclude: list[str] | None = arg("As in .gitignore.", default=None)
    dry_run: bool = arg("", default=False)
    force: bool = arg("Overwrite conflicts.", default=False)
    id: str | None = arg("", default=None)
    cancel: bool = arg("With id: call it off.", default=False, tool=False)
    timeout_ms: int | None = arg("How long to wait.", default=None, low=0, tool=False)

    async def run(self, call: Call) -> SyncView:
        def make(job_id: str, source: _End, target: _End) -> Job:
            return SyncJob(
                job_id,
                call,
                SyncSource(**source._asdict(), exclude=self.exclude),
                SyncTarget(**target._asdict(), exclude=self.exclude),
                force=self.force,
                dry_run=self.dry_run,
            )

        if not isinstance(view := await _start_or_await(self, call, make), SyncView):
            raise BadRequest("bad_argument", "that id is a copy's; give it to files_copy")
        return view if call.caller.front_end.longest_wait_ms is None else _shortened(view)


async def _start_or_await(
    asked: Copy | Sync, call: Call, make: Callable[[str, _End, _End], Job]
) -> CopyView:
    copies, job_id = call.service(Copies), asked.id or os.urandom(6).hex()
    if starts := bool(asked.from_ or asked.to or not asked.id):
        if asked.from_ is None or asked.to is None or asked.cancel:
            raise BadRequest(
                "bad_argument", "give from and to, each {nodeId?, path}, or a running copy's id"
            )
        if len(job_id) > _LONGEST_ID:
            raise BadRequest("bad_argument", f"id takes at most {_LONGEST_ID} characters")
        ends = _end(call, asked.from_), _end(call, asked.to)
        options = dataclasses.replace(asked, from_=None, to=None, id=None, timeout_ms=None)
        work = (asked.spec.name, ends, options.arguments())
        job = copies.start(job_id, work, lambda: make(job_id, *ends))
    else:
        job = copies.find(job_id, call)
    if asked.cancel:
        job.cancel()
    try:
        await tasks.wait(job.task.done, deadline=call.deadline(asked.timeout_ms))
    except tasks.Cancelled:
        # Whoever waits without end and then leaves has pressed Ctrl-C, and has no id.
        if starts and asked.timeout_ms is None and call.caller.front_end.is_owner:
            job.cancel()
        raise
    if job.cancelled and not asked.cancel:
        raise Unavailable("copy_cancelled", "it was called off; start it again to go on")
    return job.view()


def _shortened(view: SyncView) -> SyncView:
    """An agent pays for each path, and a first sync changes thousands."""
    lists = {"changed": view.changed, "deleted": view.deleted, "conflicts": view.conflicts}
    long = [f"{len(paths):,} {name}" for name, paths in lists.items() if paths[SYNC_NAMED_PATHS:]]
    if not long:
        return view
    note = (
        f"only the first {SYNC_NAMED_PATHS} are named of {' and '.join(long)}; "
        "`strix call files_sync` with this id gives all"
    )
    return dataclasses.replace(
        view,
        changed=view.changed[:SYNC_NAMED_PATHS],
        deleted=view.deleted[:SYNC_NAMED_PATHS],
        conflicts=view.conflicts[:SYNC_NAMED_PATHS],
        hint=f"{view.hint}; {note}" if view.hint else note,
    )


@operation("files_progress", access=Access.READ, tool=False)
class Look(OnHub[CopyView]):
    """How far a copy is. A caller that names its own copy can ask this while it waits."""

    id: str = arg("")

    async def run(self, call: Call) -> CopyView:
        return call.service(Copies).find(self.id, call).view()


def _end(call: Call, place: Place) -> _End:
    node = call.machine(place.node_id)
    check_path(place.path, from_afar=node is not None)
    if node is None:
        return _End(None, place.path, "")
    node.ask_for()
    return _End(node.node_id, place.path, f"{node.name}:")
