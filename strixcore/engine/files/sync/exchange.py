"""The hub's part in one try of a sync. It holds the baseline, and works out what has changed."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from strixcore.errors import BadRequest
from strixcore.formats import frames
from strixcore.formats.shapes import from_json
from strixcore.limits import SYNC_FILES, SYNC_LIST_BYTES

from ... import tasks
from ...link.channel import Channel
from ..job import forward
from ..messages import to_wire
from . import messages
from .messages import (
    ABSENT,
    AGREED,
    CHANGED,
    CONFLICT,
    IGNORED,
    Answer,
    Changes,
    Hello,
    Question,
    Recall,
    Recalled,
    Report,
    rows,
    states_in,
)
from .records import Baseline, Records, busy

M = TypeVar("M")

_running: set[Path] = set()


@dataclass
class Tally:
    """What has happened, over all tries."""

    listed: Answer = field(default_factory=Answer)
    earlier: Report = field(default_factory=Report)
    latest: Report = field(default_factory=Report)
    states: dict[str, bytes] = field(default_factory=dict)
    """Of the paths that were changed or deleted."""
    conflicts: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    unmoved: int = 0
    """The source's files that are not at the target after all."""
    revision: str | None = None


@dataclass
class Exchange:
    """One try, with both ends open."""

    source: Channel
    target: Channel
    machines: tuple[str | None, str | None]
    records: Records
    tally: Tally
    force: bool = False
    dry_run: bool = False
    heard: Callable[[], None] = lambda: None

    async def run(self) -> None:
        ends = (self.source, self.target)
        roots = [(await _receive(end, Hello))[0].root for end in ends]
        if self.machines[0] == self.machines[1]:
            outer, inner = sorted(os.path.join(root, "") for root in roots)
            if inner.startswith(outer):
                raise BadRequest("into_itself", f"{inner} is inside {outer}; pick another folder")
        names = [
            f"{machine or ''}:{root}" for machine, root in zip(self.machines, roots, strict=True)
        ]
        if (path := self.records.path("baseline", *sorted(names))) in _running:
            raise busy()
        _running.add(path)
        try:
            baseline = await tasks.offload(lambda: Baseline(self.records, path))
            if await self._recall(baseline, path.stem, reverse=names[0] > names[1]):
                await self._sync(baseline)
        finally:
            _running.remove(path)

    async def _recall(self, baseline: Baseline, pair: str, *, reverse: bool) -> bool:
        """Bring the baseline up to date. False if the source is empty."""
        for end in (self.source, self.target):
            end.stream.write(messages.pack(Recall(pair, baseline.revision)))
        source, done_at_source = await _receive(self.source, Recalled)
        target, done_at_target = await _receive(self.target, Recalled)
        self.heard()
        if source.empty:
            return False
        inodes = [source.inode, target.inode][:: -1 if reverse else 1]
        done = list(rows(done_at_source, 2)) + list(rows(done_at_target, 2))
        # A folder that was emptied or made anew is not the one of which the baseline speaks.
        stale = target.empty or not baseline.revision
        stale = stale or any(
            old not in ("", new) for old, new in zip(baseline.inodes, inodes, strict=False)
        )
        if stale:
            baseline.listings.clear()
        elif done:
            await tasks.offload(lambda: baseline.update(done))
            if baseline.revision == self.tally.revision:
                self.tally.states |= {to_wire(path): state for path, state in done}
        if (stale or done or inodes != baseline.inodes) and not self.dry_run:
            baseline.inodes = inodes
            await tasks.offload(baseline.save)
        self.tally.revision = baseline.revision
        return True

    async def _sync(self, baseline: Baseline) -> None:
        tally = self.tally
        digests = await tasks.offload(
            lambda: [
                x for pair in baseline.listings.items() for x in (pair[0], messages.digest(pair[1]))
            ]
        )
        tally.listed, listings = await self._ask(Question("differing"), digests)
        if not (tally.listed.files and listings):
            return
        changes, missing = await tasks.offload(lambda: _differences(baseline, listings))
        if missing:
            gone = (await self._ask(Question("gone"), missing))[1]
            changes += [(path, missing[path], ABSENT) for path in missing.keys() & gone]
        if not changes:
            return
        tracked: list[bytes] = []
        if await tasks.offload(lambda: any(messages.has_rules(each[0]) for each in changes)):
            tracked = (await self._ask(Question("tracked"), ()))[1]
        asked = Changes(baseline.revision, self.force, self.dry_run, len(tracked))
        fields = itertools.chain(itertools.chain.from_iterable(changes), tracked)
        self.target.stream.write(await tasks.offload(lambda: messages.pack(asked, fields)))
        tally.latest, fields_back = await _receive(self.target, Report)
        if not tally.latest.done:
            self.source.stream.write(messages.pack(Question("files"), fields_back))
            fields_back = await tasks.race(
                forward(self.source.stream, self.target.stream), self._follow()
            )
        baseline.inodes = [inode or tally.latest.inode for inode in baseline.inodes]
        await tasks.offload(lambda: self._record(baseline, changes, fields_back))

    async def _ask(self, question: Question, fields: Iterable[bytes]) -> tuple[Answer, list[bytes]]:
        self.source.stream.write(messages.pack(question, fields))
        return await _receive(self.source, Answer)

    async def _follow(self) -> list[bytes]:
        while True:
            self.tally.latest, fields = await _receive(self.target, Report)
            self.heard()
            if self.tally.latest.done:
                return fields

    def _record(
        self, baseline: Baseline, changes: list[tuple[bytes, bytes, bytes]], fields: list[bytes]
    ) -> None:
        tally, verdicts = self.tally, list(rows(fields, 3))
        same = {path: state for path, verdict, state in verdicts if verdict in (CHANGED, AGREED)}
        if same and not self.dry_run:
            baseline.update(same.items())
            baseline.save()
        changed = {to_wire(path): state for path, verdict, state in verdicts if verdict == CHANGED}
        tally.states = tally.states | changed
        tally.conflicts, tally.ignored = (
            sorted(to_wire(path) for path, verdict, _ in verdicts if verdict == wanted)
            for wanted in (CONFLICT, IGNORED)
        )
        tally.unmoved = sum(1 for path, _, new in changes if new and path not in same)


def _differences(
    baseline: Baseline, listings: list[bytes]
) -> tuple[list[tuple[bytes, bytes, bytes]], dict[bytes, bytes]]:
    """The changes, and the baseline's paths that the source did not list."""
    changes = []
    missing: dict[bytes, bytes] = {}
    if sum(listed.count(b"/") for listed in listings[1::2]) > 2 * SYNC_FILES:
        raise messages.too_many()
    room = SYNC_LIST_BYTES
    for folder, listed in dict(zip(listings[::2], listings[1::2], strict=False)).items():
        old, new = states_in(baseline.listings.get(folder, b"")), states_in(listed)
        for name, state in new.items():
            if state != (base := old.pop(name, ABSENT)):
                if not state:
                    raise frames.FrameError("a listed file has no state")
                if (room := room - len(folder)) < 0:
                    raise messages.too_many()
                changes.append((messages.join(folder, name), base, state))
        missing |= {messages.join(folder, name): state for name, state in old.items()}
    return changes, missing


async def _receive(channel: Channel, shape: type[M]) -> tuple[M, list[bytes]]:
    data = bytearray()
    while frame := await channel.receive_frame():
        if frame[0] != frames.DATA:
            return from_json(shape, frames.parse_message(frame[1])), messages.unpack(data)
        messages.gather(data, frame[1])
    raise ConnectionResetError("the stream ended before a message")
