"""The target's end of a copy: it says what it holds, and puts in place what it is sent."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections import deque

from strixcore.errors import BadRequest, Unavailable
from strixcore.formats import frames
from strixcore.formats.shapes import JsonObject, from_json, to_json

from .disk import Steps
from .draft import Draft, DraftBusy, draft_name
from .flushing import MOST_FSYNCS, flush
from .messages import (
    BATCH_ENTRIES,
    BATCHES_AHEAD,
    CHUNK_BYTES,
    NAMED_LEFT_OUT,
    Entry,
    Held,
    Holdings,
    Listing,
    Opening,
    Progress,
    from_wire,
)
from .replacements import Replacement, Replacements
from .tree import Tree, hash_start, open_entry, set_mode, set_time, status
from .worker import Worker

_REPORT_SECONDS = 0.1
# Another machine does not get to make a program setuid here.
_FILE_MODE, _FOLDER_MODE = 0o777, 0o3777


class ContentReceiver(Worker):
    """Takes one file at a time into a draft."""

    def __init__(self, path: str, label: str) -> None:
        super().__init__(path, label)
        self.progress = Progress(left_out=[])
        self._draft: Draft | None = None
        self._reported = 0.0

    def _release(self, resumable: bool) -> None:
        if self._draft:
            self._draft.close(discard=not resumable)
            self._draft = None

    def _open_draft(self, folder: int, name: bytes) -> Draft:
        try:
            self._draft = Draft(folder, name)
        except DraftBusy:
            raise self._overtaken() from None
        return self._draft

    def _fill(self, draft: Draft, opening: Opening) -> Steps[str]:
        if opening.keep < 0:
            raise frames.FrameError("a file came with a negative offset")
        if opening.keep > draft.size:
            raise self._overtaken()
        draft.cut_to(opening.keep)
        digest = yield from hash_start(draft.fd, draft.size)
        # A sender that gives no times sends its holes as zeros.
        append = draft.append_sparsely if opening.mtime_ns is None else draft.append
        while True:
            kind, data = yield from self._next_frame()
            if kind == frames.DATA:
                append(data)
                self.progress.sent += len(data)
            elif (hole := (message := frames.parse_message(data)).get("hole")) is None:
                break
            elif isinstance(hole, int) and 0 < hole <= CHUNK_BYTES:
                draft.append_hole(hole)
                data = bytes(hole)
            else:
                raise frames.FrameError("a hole has no proper size")
            digest.update(data)
            self.progress.unfinished_bytes = draft.size
            self._report_at_times()
            yield
        if message.get("sha256") != digest.hexdigest():
            # The part that was kept may be another copy's by now. The next try keeps none.
            raise self._overtaken() if opening.keep else self._mismatch()
        return digest.hexdigest()

    def _overtaken(self) -> Unavailable:
        """The hub answers this with another try."""
        return Unavailable("target_busy", f"another copy is writing {self.where()}; let it finish")

    def _mismatch(self) -> Unavailable:
        return Unavailable(
            "checksum_mismatch", f"{self.where()} did not arrive as it was sent; copy it again"
        )

    def _report_at_times(self) -> None:
        if time.monotonic() > self._reported + _REPORT_SECONDS:
            self._reported = time.monotonic()
            self._report()

    def _report(self) -> None:
        raise NotImplementedError


class Receiver(ContentReceiver):
    def __init__(self, path: str, label: str = "", *, overwrite: bool = False) -> None:
        super().__init__(path, label)
        self._overwrite = overwrite
        self._tree: Tree | None = None
        self._replacements: Replacements | None = None
        self._listed: deque[Entry] = deque()
        self._listed_bytes = 0
        self._not_there: set[str] = set()
        """The listed files that had none in their place, and so were compared with none."""
        self._set_root_mode = False
        self._made_folders: set[str] = set()
        """Those that this try made, and is still filling."""
        self._unflushed: set[str] = set()
        """Every folder, with a slash at its end, and the first of the other entries."""
        self._flushes_all = False

    def _run(self) -> Steps[None]:
        old_folder = self.root
        while not os.path.isdir(old_folder):
            old_folder = os.path.dirname(old_folder)
        while "end" not in (message := (yield from self._next_message())):
            if "entries" in message:
                yield from self._answer(from_json(Listing, message))
                continue
            yield from self._place_up_to_a_file()
            if not self._listed:
                raise frames.FrameError("a file came that was not listed")
            yield from self._take_file(self._listed.popleft(), message)
        yield from self._place_up_to_a_file()
        if self._listed or self.progress.total_bytes is None:
            raise frames.FrameError("it ended before all had come")
        self._report()
        yield
        yield from self._flush(old_folder)
        self.progress.done = True
        self._report()

    def _flush(self, old_folder: str) -> Steps[None]:
        """`old_folder` is the nearest to the target that was there before."""
        self.at, top = "", os.fsencode(self.root[len(old_folder) :].strip("/"))
        paths = [b"/".join([top, from_wire(path)]).lstrip(b"/") for path in self._unflushed]
        yield from flush(os.fsencode(old_folder), [top, *paths], and_others=self._flushes_all)

    def _release(self, resumable: bool) -> None:
        super()._release(resumable)
        if self._replacements:
            if not resumable:
                deque(self._replacements.put_in_order(), maxlen=0)
            self._replacements.close()
        if self._tree:
            self._tree.close()

    def _answer(self, listing: Listing) -> Steps[None]:
        if len(self._listed) + len(listing.entries) > 2 * BATCHES_AHEAD * BATCH_ENTRIES:
            yield from self._place_up_to_a_file()
        if len(self._listed) + len(listing.entries) > 2 * BATCHES_AHEAD * BATCH_ENTRIES:
            raise frames.FrameError("it listed too far ahead")
        self._flushes_all |= not listing.from_start
        holds = []
        for index, entry in enumerate(listing.entries):
            if self._tree is None:
                yield from self._begin(entry)
            if entry.kind == "file" and (held := (yield from self._held(index, entry))):
                holds.append(held)
            self._listed.append(entry)
            self._listed_bytes += entry.size
        if listing.last:
            self.progress.total_bytes = self._listed_bytes
        self._say(to_json(Holdings(holds, takes_holes=True)))
        self._report()

    def _begin(self, root: Entry) -> Steps[None]:
        if root.path or root.kind not in ("file", "folder"):
            raise frames.FrameError("it did not start with a file or a folder")
        if root.kind == "file" and (self.root.endswith("/") or os.path.isdir(self.root)):
            raise self._is_a_folder()
        self._tree = Tree(self.root, is_folder=root.kind == "folder")
        self._tree.make_parents()
        self.progress.keeps_times = root.mtime_ns is not None
        if root.kind == "folder":
            self._replacements = Replacements(self.root)
            yield from self._replacements.load()

    def _locate(self, entry: Entry) -> tuple[int, bytes]:
        assert self._tree
        if not entry.path and entry.kind == "link":
            raise frames.FrameError("the target itself cannot be a link")
        place = self._tree.locate(entry.path)
        self.at = entry.path
        return place

    def _held(self, index: int, entry: Entry) -> Steps[Held | None]:
        try:
            folder, name = self._locate(entry)
        except frames.FrameError:
            raise
        except OSError:
            # Its folder is still to be made, and that is when a fault will show.
            self._not_there.add(entry.path)
            return None
        whole = draft = None
        if there := status(folder, name):
            if stat.S_ISREG(there.st_mode) and there.st_size == entry.size:
                whole = yield from sha256_of(folder, name, entry.size)
            if whole is None:
                self._check_replaceable(there)
        else:
            self._not_there.add(entry.path)
        left = status(folder, left_name := draft_name(name))
        if left and stat.S_ISREG(left.st_mode):
            draft = yield from sha256_of(folder, left_name, left.st_size)
        return Held(index, whole, draft, left.st_size if left else 0) if whole or draft else None

    def _place_up_to_a_file(self) -> Steps[None]:
        while self._listed and self._listed[0].kind != "file":
            entry = self._listed.popleft()
            folder, name = self._locate(entry)
            if entry.kind == "folder":
                self._unflushed.add(f"{entry.path}/")
                self._make_folder(folder, name, entry)
            elif entry.kind == "folder_end":
                if self._replacements and not entry.path:
                    yield from self._replacements.put_in_order()
                self._end_folder(folder, name, entry)
            elif entry.kind == "link":
                self._count(entry, 0, skipped=not self._make_link(folder, name, entry))
            elif len(self.progress.left_out) < NAMED_LEFT_OUT:
                self.progress.left_out.append(entry.path)
            yield

    def _make_folder(self, folder: int, name: bytes, entry: Entry) -> None:
        """It stays open to its owner until it has been filled."""
        mode, there = entry.mode & _FOLDER_MODE, status(folder, name)
        if there and stat.S_ISDIR(there.st_mode):
            now = stat.S_IMODE(there.st_mode)
            # A copy into /tmp or a home folder must not change who may enter it.
            if (
                not self._overwrite
                or now == mode | stat.S_IRWXU
                or (not entry.path and now != mode)
            ):
                return
        else:
            if there:
                self._check_replaceable(there)
                os.unlink(name, dir_fd=folder)
            with contextlib.suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=folder)
                if not there:
                    self._made_folders.add(entry.path)
        set_mode(folder, name, mode | stat.S_IRWXU)
        self._set_root_mode |= not entry.path

    def _end_folder(self, folder: int, name: bytes, entry: Entry) -> None:
        if entry.path in self._made_folders:
            self._made_folders.remove(entry.path)
            set_time(folder, name, entry.mtime_ns)
        mode = entry.mode & _FOLDER_MODE
        filling = mode | stat.S_IRWXU
        ours = mode != filling and (entry.path or self._set_root_mode)
        if ours and os.lstat(name, dir_fd=folder).st_mode == stat.S_IFDIR | filling:
            set_mode(folder, name, mode)

    def _make_link(self, folder: int, name: bytes, entry: Entry) -> bool:
        """False if it was there already."""
        if "\0" in (points_to := entry.points_to):
            raise frames.FrameError("a link holds a NUL")
        if (there := status(folder, name)) is None:
            os.symlink(from_wire(points_to), name, dir_fd=folder)
            set_time(folder, name, entry.mtime_ns)
            return True
        if stat.S_ISLNK(there.st_mode) and os.readlink(name, dir_fd=folder) == from_wire(points_to):
            return False
        self._check_replaceable(there)
        draft = draft_name(name + os.urandom(8))
        os.symlink(from_wire(points_to), draft, dir_fd=folder)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        return True

    def _take_file(self, entry: Entry, message: JsonObject) -> Steps[None]:
        folder, name = self._locate(entry)
        mode = entry.mode & _FILE_MODE
        if "same" in message:
            self._not_there.discard(entry.path)
            if (there := status(folder, name)) is None or not stat.S_ISREG(there.st_mode):
                raise self._mismatch()
            if self._overwrite and stat.S_IMODE(there.st_mode) != mode:
                set_mode(folder, name, mode)
            return self._count(entry, there.st_size, skipped=True)
        opening = from_json(Opening, message)
        self._to_be_replaced(folder, name, entry)
        yield from self._fill(draft := self._open_draft(folder, name), opening)
        there = self._to_be_replaced(folder, name, entry)
        self._not_there.discard(entry.path)
        mtime_ns = draft.set_time(None if there else opening.mtime_ns)
        if there and self._replacements and opening.mtime_ns is not None:
            self._replacements.note(Replacement(entry.path, opening.mtime_ns, mtime_ns))
        draft.publish(mode, replaces=there is not None)
        self._draft = None
        draft.close()
        self._count(entry, draft.size, skipped=False)

    def _to_be_replaced(self, folder: int, name: bytes, entry: Entry) -> os.stat_result | None:
        if there := status(folder, name):
            if entry.path in self._not_there and not self._overwrite:
                raise self._overtaken()
            self._check_replaceable(there)
        return there

    def _check_replaceable(self, there: os.stat_result) -> None:
        if stat.S_ISDIR(there.st_mode):
            raise self._is_a_folder()
        if not (stat.S_ISREG(there.st_mode) or stat.S_ISLNK(there.st_mode)):
            raise BadRequest(
                "not_a_file", f"{self.where()} is a device, pipe or socket; pick another path"
            )
        if not self._overwrite:
            raise BadRequest(
                "exists",
                f"{self.where()} exists and differs; pass overwrite (--force) to replace it",
            )

    def _is_a_folder(self) -> BadRequest:
        advice = (
            "a copy never replaces a folder, so move it away"
            if self.at
            else "the target is the file's final path, so add its name"
        )
        return BadRequest("is_a_folder", f"{self.where()} is a folder; {advice}")

    def _count(self, entry: Entry, size: int, *, skipped: bool) -> None:
        progress = self.progress
        progress.files += 1
        progress.skipped += skipped
        progress.bytes += size
        progress.unfinished_bytes = 0
        # A lone file is only reported as done, since a next try could not start after it.
        if entry.path:
            progress.last = entry.path
            if len(self._unflushed) <= MOST_FSYNCS:
                self._unflushed.add(entry.path)
            self._report_at_times()

    def _report(self) -> None:
        self._say({"progress": to_json(self.progress)})


def sha256_of(folder: int, name: bytes, size: int) -> Steps[str | None]:
    try:
        fd = open_entry(folder, name)
    except (PermissionError, FileNotFoundError):
        return None
    try:
        return (yield from hash_start(fd, size)).hexdigest()
    finally:
        os.close(fd)
