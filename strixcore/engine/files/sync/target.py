"""The target's end of a sync: it carries out its plan, and takes nothing that is not in it.

A person may be at work here meanwhile. So just before a file is replaced or deleted, it is read
once more, and if it is no longer what the plan saw, that is a conflict.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import hashlib
import os
import stat
import time

from strixcore.formats import frames, stored
from strixcore.formats.shapes import from_json

from ..disk import Steps
from ..draft import Draft, draft_name, is_draft_name, place_new
from ..flushing import flush
from ..messages import Opening, from_wire, to_wire
from ..receiver import ContentReceiver, sha256_of
from ..tree import set_mode, stamp, status
from . import messages
from .messages import (
    ABSENT,
    AGREED,
    CHANGED,
    CONFLICT,
    Answer,
    Changes,
    LargeFile,
    Report,
    and_above,
    has_rules,
    rows,
    split,
    state_of,
)
from .planner import Plan, Planner
from .records import Exceptions, Records

_STEP_NS = 1000


class Target(Planner, ContentReceiver):
    def __init__(self, path: str, label: str, records: Records, exclude: list[str]) -> None:
        super().__init__(path, label, records, exclude)
        self._plan = Plan()
        self._folder_modes: dict[bytes, int] = {}
        self._arrived: list[tuple[bytes, bytes, os.stat_result | None]] = []
        self._last_source_ns = self._last_arrival_ns = 0

    def _run(self) -> Steps[None]:
        yield from self._greet()
        asked, fields = yield from self._next_packet(Changes)
        tracked = fields[len(fields) - asked.tracked :]
        changes = list(rows(fields[: len(fields) - asked.tracked], 3))
        for path, _, new in [*changes, *((path, ABSENT, ABSENT) for path in tracked)]:
            messages.check(path, new)
            yield
        left_out = self._left_out([*(change[0] for change in changes), *tracked])
        plan = self._plan = yield from self._make_plan(changes, left_out, asked.force)
        if asked.dry_run:
            plan.verdicts |= dict.fromkeys(plan.deleting, (CHANGED, ABSENT))
            plan.verdicts |= {
                path: (CHANGED, new) for path, _, new in changes if path in plan.writing
            }
        else:
            yield from self._carry_out(asked.revision, set(tracked) - left_out)
        verdicts = (part for path, rest in plan.verdicts.items() for part in (path, *rest))
        last = dataclasses.replace(self._counts(), done=True, inode=self._inode())
        self._send(messages.pack(last, verdicts))

    def _carry_out(self, revision: str, tracked: set[bytes]) -> Steps[None]:
        assert self._journal
        plan = self._plan
        self._journal.begin(revision)
        if changes_rules := any(map(has_rules, [*plan.deleting, *plan.writing])):
            private = {*map(from_wire, self._exceptions.private), *(yield from self._ignored_now())}
            self._save_exceptions(tracked, private)
        for path, expected in plan.deleting.items():
            if (yield from self._is_still(path, expected)):
                folder, name = self._locate(path)
                os.unlink(name, dir_fd=folder)
                self._did(path, ABSENT)
            yield
        if plan.writing:
            yield from self._take_files()
        yield from self._remove_emptied_folders()
        now_ns = time.time_ns()
        # An agreed file may have come just now too, by a copy or by a sync that was killed.
        same = [
            path for path, (verdict, _) in plan.verdicts.items() if verdict in (CHANGED, AGREED)
        ]
        yield from flush(self._root_bytes, same)
        for path, state, found in self._arrived:
            self._index.note(path, state, found, now_ns)
        self._index.save()
        if changes_rules:
            del self._rules
            ignored = self._rules.ignored(tracked | private)
            self._save_exceptions(tracked & ignored, set(filter(self._status, private - ignored)))
        self._journal.close()

    def _save_exceptions(self, tracked: set[bytes], private: set[bytes]) -> None:
        path = self._records.path("json", self.root)
        if tracked or private:
            stored.save(path, Exceptions(*(sorted(map(to_wire, x)) for x in (tracked, private))))
        else:
            path.unlink(missing_ok=True)

    def _is_still(self, path: bytes, expected: bytes) -> Steps[bool]:
        """If so, the caller must act at once."""
        found = self._status(path)
        if not (found or expected):
            return True
        state = yield from self._read_state(path, found)
        if state == expected and stamp(self._status(path)) == stamp(found):
            return True
        self._plan.verdicts[path] = CONFLICT, ABSENT
        return False

    def _did(self, path: bytes, state: bytes) -> None:
        assert self._journal
        self._journal.note(path, state)
        self._plan.verdicts[path] = CHANGED, state

    def _take_files(self) -> Steps[None]:
        wanted: list[bytes] = []
        for path in self._plan.writing:
            is_new = path in self._plan.in_new_folders
            wanted += path, *((b"", b"") if is_new else (yield from self._earlier_draft(path)))
            yield
        self._send(messages.pack(Report(), wanted))
        start, modes = yield from self._next_packet(Answer)
        self.progress.total_bytes = start.bytes
        self._folder_modes = {folder: _number(mode) for folder, mode in rows(modes, 2)}
        while True:
            kind, data = yield from self._next_frame()
            if kind == frames.DATA:
                yield from self._take_small(data)
            elif "end" in (message := frames.parse_message(data)):
                return
            else:
                yield from self._take_large(from_json(LargeFile, message))
            self._report_at_times()
            yield

    def _earlier_draft(self, path: bytes) -> Steps[tuple[bytes, bytes]]:
        with contextlib.suppress(OSError):
            folder, name = self._locate(path)
            if stat.S_ISREG((left := os.lstat(name := draft_name(name), dir_fd=folder)).st_mode):
                sha256 = yield from sha256_of(folder, name, left.st_size)
                return (sha256 or "").encode(), b"%d" % left.st_size
        return b"", b""

    def _take_small(self, data: bytes) -> Steps[None]:
        if len(parts := data.split(b"\0", 4)) < 5:
            raise frames.FrameError("a file came without its name")
        path, state, content = parts[0], parts[1], parts[4]
        mode, source_ns = _number(parts[2]), _number(parts[3])
        if state != state_of(mode & 0xFFFF, hashlib.sha256(content).hexdigest()):
            raise self._mismatch()
        self.progress.sent += len(content)
        if self._take_quickly(path, state, content, mode, source_ns):
            return
        if not (yield from self._make_way(path)):
            return
        if state.startswith(b"l"):
            return (yield from self._place_link(path, state, content))
        draft = self._open_draft(*self._locate(path))
        draft.cut_to(0)
        draft.append(content)
        yield from self._publish(draft, path, state, mode, source_ns)

    def _take_quickly(
        self, path: bytes, state: bytes, content: bytes, mode: int, source_ns: int
    ) -> bool:
        """Most files of a first sync come this way. A new folder has no draft to go on from."""
        if state.startswith(b"l") or path not in self._plan.in_new_folders:
            return False
        self._check_wanted(path)
        try:
            folder, name = self._locate(path)
        except OSError:
            return False
        time_for = functools.partial(self._arrival, source_ns)
        if found := place_new(folder, name, content, mode & 0o777, time_for):
            self._placed(path, state, found, len(content))
        return found is not None

    def _take_large(self, file: LargeFile) -> Steps[None]:
        opening = from_json(Opening, (yield from self._next_message()))
        if not (yield from self._make_way(path := from_wire(file.path))):
            while True:
                kind, data = yield from self._next_frame()
                if kind != frames.DATA and "sha256" in frames.parse_message(data):
                    return
        sha256 = yield from self._fill(draft := self._open_draft(*self._locate(path)), opening)
        state = state_of(file.mode & 0o777, sha256)
        yield from self._publish(draft, path, state, file.mode, file.mtime_ns)

    def _check_wanted(self, path: bytes) -> None:
        if path not in self._plan.writing or path in self._plan.verdicts:
            raise frames.FrameError(f"{to_wire(path)[:80]!r} came, and was not asked for")

    def _make_way(self, path: bytes) -> Steps[bool]:
        """Make its folders, and remove a folder with no files that has its name."""
        self._check_wanted(path)
        try:
            try:
                there = status(*self._locate(path))
            except FileNotFoundError:
                self._make_folders(split(path)[0])
                return True
            if there and stat.S_ISDIR(there.st_mode):
                files, rest = yield from self._all_under(path)
                for each in () if files else reversed(rest):
                    self._remove(each)
        except NotADirectoryError:
            self._plan.verdicts[path] = CONFLICT, ABSENT
            return False
        return True

    def _make_folders(self, deepest: bytes) -> None:
        os.makedirs(os.path.dirname(self.root), exist_ok=True)
        for path in [b"", *reversed([*and_above(deepest)])]:
            folder, name = self._locate(path)
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
                set_mode(folder, name, self._folder_modes.get(path, 0) & 0o3777 | stat.S_IRWXU)

    def _publish(
        self, draft: Draft, path: bytes, state: bytes, mode: int, source_ns: int
    ) -> Steps[None]:
        arrival_ns = self._arrival(source_ns, draft.set_time(None))
        os.utime(draft.fd, ns=(arrival_ns, arrival_ns))
        if expected := self._plan.writing[path]:
            os.fsync(draft.fd)
            if (there := self._status(path)) and stat.S_ISREG(there.st_mode):
                mode = _with_run_right(there.st_mode, mode)
        if placed := (yield from self._is_still(path, expected)):
            draft.publish(mode & 0o777, replaces=False)
            self._placed(path, state, os.fstat(draft.fd), draft.size)
        self._draft = None
        draft.close(discard=not placed)

    def _arrival(self, source_ns: int, now_ns: int) -> int:
        """Files that arrive in one tick keep their order, and an edit in that tick shows."""
        step = _STEP_NS * (source_ns > self._last_source_ns)
        self._last_source_ns = source_ns
        self._last_arrival_ns = max(now_ns + _STEP_NS, self._last_arrival_ns + step)
        return self._last_arrival_ns

    def _placed(self, path: bytes, state: bytes, found: os.stat_result | None, size: int) -> None:
        self._did(path, state)
        untouched = found and found.st_mtime_ns == self._last_arrival_ns
        self._arrived.append((path, state, found if untouched else None))
        self.progress.files += 1
        self.progress.bytes += size
        self.progress.unfinished_bytes = 0

    def _place_link(self, path: bytes, state: bytes, points_to: bytes) -> Steps[None]:
        if b"\0" in points_to:
            raise frames.FrameError("a link holds a NUL")
        if (yield from self._is_still(path, self._plan.writing[path])):
            folder, name = self._locate(path)
            os.symlink(points_to, draft := draft_name(name + os.urandom(8)), dir_fd=folder)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            self._placed(path, state, None, len(points_to))

    def _remove_emptied_folders(self) -> Steps[None]:
        emptied = {split(path)[0] for path in self._plan.deleting}
        for path in sorted({up for each in emptied for up in and_above(each)}, reverse=True):
            with contextlib.suppress(OSError):
                folder, name = self._locate(path)
                os.rmdir(name, dir_fd=folder)
            yield

    def _remove(self, path: bytes) -> None:
        """An empty folder, or a draft. If it has been filled meanwhile, a conflict follows."""
        with contextlib.suppress(OSError):
            folder, name = self._locate(path)
            (os.unlink if is_draft_name(name) else os.rmdir)(name, dir_fd=folder)

    def _counts(self) -> Report:
        now = self.progress
        return Report(now.files, now.bytes + now.unfinished_bytes, now.sent, now.total_bytes)

    def _report(self) -> None:
        self._send(messages.pack(self._counts()))


def _number(digits: bytes) -> int:
    try:
        return int(digits[:20])
    except ValueError:
        raise frames.FrameError("a mode or a time is not a number") from None


def _with_run_right(own: int, sources: int) -> int:
    """A replaced file keeps its mode, but for whether it may be run."""
    if not (own ^ sources) & stat.S_IXUSR:
        return own
    return own | stat.S_IXUSR | (own & 0o044) >> 2 if sources & stat.S_IXUSR else own & ~0o111
