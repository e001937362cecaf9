"""A sync as the hub runs it: the streams to its two ends, and its result."""

from __future__ import annotations

from strixcore.results.files import SyncView

from ...dispatch import Access, Call, OnMachine, arg, operation
from ..job import Job
from ..messages import NAMED_LEFT_OUT
from .exchange import Exchange, Tally
from .messages import (
    Report,
)
from .records import Records


@operation("files_sync_source", access=Access.WRITE, streams=True, changes=False, since="0.2.0")
class SyncSource(OnMachine[None]):
    """Say how a working tree differs from a baseline, and send its files."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    exclude: list[str] | None = arg("", default=None)

    async def run(self, call: Call) -> None:
        from ..worker import run_worker
        from .source import Source

        source = Source(self.path, self.label, call.service(Records), self.exclude or [])
        await run_worker(source, call.channel)


@operation("files_sync_target", access=Access.WRITE, streams=True, changes=False, since="0.2.0")
class SyncTarget(OnMachine[None]):
    """Make those of a source's changes that lose nothing here."""

    path: str = arg("")
    label: str = arg("Goes before a path in errors.", default="")
    exclude: list[str] | None = arg("", default=None)

    async def run(self, call: Call) -> None:
        from ..worker import run_worker
        from .target import Target

        target = Target(self.path, self.label, call.service(Records), self.exclude or [])
        await run_worker(target, call.channel)


class SyncJob(Job):
    def __init__(
        self,
        job_id: str,
        call: Call,
        source: SyncSource,
        target: SyncTarget,
        *,
        force: bool,
        dry_run: bool,
    ) -> None:
        super().__init__(job_id, call, (source.node_id, target.node_id))
        self._source, self._target, self._force, self._dry_run = source, target, force, dry_run
        self._tally = Tally()

    def view(self) -> SyncView:
        done, tally = self._is_done(), self._tally
        earlier, latest = tally.earlier, tally.latest
        paths = sorted(tally.states) if done else []
        changed = [path for path in paths if tally.states[path]]
        files = tally.listed.files - tally.unmoved if done else earlier.files + latest.files
        left_out = [*(tally.listed.withheld or ()), *tally.ignored, *(tally.listed.left_out or ())]
        return SyncView(
            id=self.id,
            done=done,
            files=files,
            bytes=latest.bytes,
            skipped=max(files - len(changed), 0) if done else 0,
            sent=earlier.sent + latest.sent,
            total_bytes=latest.bytes if done else latest.total_bytes,
            left_out=left_out[:NAMED_LEFT_OUT],
            waiting_for=self._waiting_for,
            hint=self._advice() if done else self._unfinished("files_sync"),
            changed=changed,
            deleted=[path for path in paths if not tally.states[path]],
            conflicts=tally.conflicts,
        )

    def _advice(self) -> str | None:
        tally = self._tally
        advice = {
            "this was a dry run, and changed nothing": self._dry_run,
            "the source has no files to sync, so nothing was deleted": not tally.listed.files,
            "the conflicts differ at the target and were left alone; force (--force) takes the "
            "source's": tally.conflicts,
            "files that the source ignored until a sync changed its rules were left out; "
            "`git add` or copy any that should travel": tally.listed.withheld,
            "files that the target ignores were left out": tally.ignored,
            "devices, pipes and sockets were left out": tally.listed.left_out,
        }
        return "; ".join(text for text, holds in advice.items() if holds) or None

    async def _try(self) -> None:
        tally = self._tally
        earlier, latest = tally.earlier, tally.latest
        tally.earlier = Report(earlier.files + latest.files, 0, earlier.sent + latest.sent)
        tally.latest = Report()
        async with self._opened(self._source, self._target) as (source, target):
            records = self._call.service(Records)
            await Exchange(
                source,
                target,
                self.machines,
                records,
                tally,
                self._force,
                self._dry_run,
                self._heard,
            ).run()
