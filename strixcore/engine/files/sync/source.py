"""The source's end of a sync. Whatever it is asked, it sends only files that it has listed."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

from strixcore.formats import frames
from strixcore.formats.shapes import to_json
from strixcore.limits import SYNC_FILES

from ..disk import Steps
from ..messages import CHUNK_BYTES, NAMED_LEFT_OUT, Held, from_wire, to_wire
from ..sender import ContentSender, mtime_of
from ..tree import STAMPED, open_entry
from . import ignoring, messages
from .end import End
from .messages import (
    FOLDER,
    SPECIAL,
    Answer,
    LargeFile,
    Question,
    and_above,
    is_reserved,
    join,
    rows,
    split,
    state_of,
)
from .records import Records

T = TypeVar("T")


def _begin(work: Callable[[bytes], T], given: bytes) -> Future[T]:
    """An executor's thread would keep the daemon from exiting while a mount hangs."""
    future = Future[T]()

    def run() -> None:
        try:
            future.set_result(work(given))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Source(End, ContentSender):
    def __init__(self, path: str, label: str, records: Records, exclude: list[str]) -> None:
        super().__init__(path, label, records, exclude)
        self._sends_holes = True
        self._listings: dict[bytes, bytes] = {}
        self._unchanged: dict[bytes, tuple[list[bytes], bytes]] = {}
        """A folder's names and listing."""
        self._special: list[bytes] = []
        self._withheld: list[bytes] = []
        self._count = 0

    def _run(self) -> Steps[None]:
        os.stat(self.root)
        yield from self._greet()
        while True:
            question, fields = yield from self._next_packet(Question)
            if question.about == "differing":
                yield from self._scan()
                self._tell_differences(dict(zip(fields[::2], fields[1::2], strict=False)))
            elif question.about == "gone":
                self._send(messages.pack(Answer(), (yield from self._gone(fields))))
            elif question.about == "tracked":
                tracked = {*self._rules.tracked(), *self._tracked_elsewhere}
                self._send(messages.pack(Answer(), self._listed(tracked)))
            else:
                return (yield from self._send_files(fields))

    def _scan(self) -> Steps[None]:
        excluded = ignoring.excluder(self._exclude)
        private = self._private()
        ahead, tracked = [b""], self._tracked_elsewhere
        # While git lists the files, look at those that were there last time.
        at_top = _begin(self._rules.names, b"")
        yield from self._find_unchanged()
        while ahead or tracked:
            self.at, found = "", {}
            if ahead:
                self.at = to_wire(base := ahead.pop())
                found = self._rules.names(base) if base else at_top.result()
            for path in [each for each in tracked if not ahead or split(each)[0] in found]:
                tracked.remove(path)
                found.setdefault(split(path)[0], []).append(split(path)[1])
            for folder, names in found.items():
                names = sorted(set(names))
                if excluded or private or is_reserved(b"/".join([folder, *names])):
                    paths = ((name, join(folder, name)) for name in names)
                    names = [
                        name
                        for name, path in paths
                        if not (is_reserved(path) or (excluded and excluded(path)))
                        and not (private and private(path))
                    ]
                ahead += filter(self._rules.enters, (yield from self._scan_folder(folder, names)))
                yield
        self._index.keep_only(self._listings)
        self._index.save()

    def _find_unchanged(self) -> Steps[None]:
        """Most folders are as they were, and for those this is all the work."""
        for folder, names in self._index.folders():
            with contextlib.suppress(OSError):
                lstat = functools.partial(os.lstat, dir_fd=self._locate(join(folder, names[0]))[0])
                stamps = tuple(map(hash, map(STAMPED, map(lstat, names))))
                if listed := self._index.unchanged(folder, stamps):
                    self._unchanged[folder] = names, listed
            yield

    def _private(self) -> Callable[[bytes], bool] | None:
        if not (private := set(map(from_wire, self._exceptions.private))):
            return None
        added = set(self._rules.added())

        def withholds(path: bytes) -> bool:
            if private.isdisjoint(and_above(path)) or path in added or self._index.knows(path):
                return False
            self._withheld.append(path)
            return True

        return withholds

    def _scan_folder(self, folder: bytes, names: list[bytes]) -> Steps[list[bytes]]:
        """Gives those of the names that are folders."""
        if self._count + len(names) > SYNC_FILES:
            raise messages.too_many()
        if (same := self._unchanged.pop(folder, None)) and same[0] == names:
            self._listings[folder] = same[1]
            self._count += len(names)
            return []
        self._index.open(folder)
        states, folders = {}, []
        for name in names:
            path = join(folder, name)
            state = yield from self._state(path, self._status(path))
            if state == FOLDER:
                folders.append(path)
            elif state == SPECIAL:
                self._special.append(path)
            elif state:
                states[name] = state
            yield
        if states:
            self._listings[folder] = messages.listing(states)
            self._count += len(states)
        return folders

    def _tell_differences(self, digests: dict[bytes, bytes]) -> None:
        fields: list[bytes] = []
        for folder in self._listings.keys() | digests.keys():
            listed = self._listings.get(folder, b"")
            if messages.digest(listed) != digests.get(folder):
                fields += folder, listed
        left_out, withheld = (
            [to_wire(path) for path in paths[:NAMED_LEFT_OUT]]
            for paths in (self._special, self._withheld)
        )
        self._send(messages.pack(Answer(self._count, 0, left_out, withheld), fields))

    def _gone(self, paths: list[bytes]) -> Steps[list[bytes]]:
        """A file may also be unlisted because it is now ignored, or its folder cannot be read."""
        gone = []
        for path in paths:
            with contextlib.suppress(PermissionError):
                if (found := self._status(path)) is None or stat.S_ISDIR(found.st_mode):
                    gone.append(path)
            yield
        return sorted(set(gone) - self._left_out(gone))

    def _listed(self, paths: Iterable[bytes]) -> list[bytes]:
        asked = set(paths)
        folders = {split(path)[0] for path in asked} & self._listings.keys()
        listed = ((each, messages.states_in(self._listings[each])) for each in sorted(folders))
        return [
            path for each, names in listed for name in names if (path := join(each, name)) in asked
        ]

    def _send_files(self, fields: list[bytes]) -> Steps[None]:
        """The oldest go first, so that their times of arrival are in the order that make needs."""
        drafts = {path: (sha256, size) for path, sha256, size in rows(fields, 3)}
        files = []
        for path in self._listed(drafts):
            if found := self._status(path):
                files.append((found.st_mtime_ns, path, found.st_size, found.st_mode))
            yield
        modes = [b"", b"%d" % os.stat(self.root).st_mode]
        for folder in {
            up for each in {split(file[1])[0] for file in files} for up in and_above(each)
        }:
            if found := self._status(folder):
                modes += folder, b"%d" % found.st_mode
        self._send(messages.pack(Answer(bytes=sum(file[2] for file in files)), modes))
        for _, path, _, mode in sorted(files):
            # One that has gone since is for the next sync to deal with.
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                fd, name = self._locate(path)
                if stat.S_ISLNK(mode):
                    self._send_small(path, mode, 0, os.readlink(name, dir_fd=fd))
                else:
                    yield from self._send_file(path, open_entry(fd, name), *drafts[path])
            yield
        self._say({"end": True})

    def _send_file(self, path: bytes, fd: int, draft: bytes, draft_bytes: bytes) -> Steps[None]:
        try:
            opened = os.fstat(fd)
            if not stat.S_ISREG(opened.st_mode):
                return
            if opened.st_size <= CHUNK_BYTES:
                content = os.read(fd, opened.st_size)
                return self._send_small(path, opened.st_mode, mtime_of(opened), content)
            self._say(to_json(LargeFile(to_wire(path), opened.st_mode, mtime_of(opened))))
            size = int(draft_bytes) if draft_bytes.isdigit() and len(draft_bytes) < 19 else 0
            yield from self._send_content(fd, opened, Held(0, None, to_wire(draft), size))
        finally:
            os.close(fd)

    def _send_small(self, path: bytes, mode: int, time_ns: int, content: bytes) -> None:
        state = state_of(mode, hashlib.sha256(content).hexdigest())
        parts = b"%s\0%s\0%d\0%d\0%s" % (path, state, mode, time_ns, content)
        self._send(frames.pack(frames.DATA, parts))
