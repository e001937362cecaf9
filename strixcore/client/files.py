"""The library's methods for files and syncs. A path is here, or `"NODE:PATH"`, or on `node`."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .. import codec
from ..limits import FILE_READ_CHARS
from ..results.files import Edited, FileText, SyncView, Written
from .calls import Calls, milliseconds
from .places import parse_place

PathLike = str | os.PathLike[str]


class FileCalls(Calls):
    def read_file(
        self,
        path: PathLike,
        *,
        node: str | None = None,
        offset: int = 1,
        limit: int | None = None,
        column: int = 1,
        max_chars: int = FILE_READ_CHARS,
    ) -> FileText:
        """Up to `limit` lines from line `offset` on, or a folder's entries."""
        span = {"offset": offset, "limit": limit, "column": column, "maxChars": max_chars}
        return self.typed(FileText, "files_read", **_place(path, node), **span)

    def write_file(
        self,
        path: PathLike,
        content: str | bytes,
        *,
        node: str | None = None,
        overwrite: bool = False,
        if_sha256: str | None = None,
    ) -> Written:
        """Write a whole file. With `if_sha256`, only that version of it is replaced."""
        data = (
            {"text": content} if isinstance(content, str) else {"dataBase64": codec.encode(content)}
        )
        options = {"overwrite": overwrite, "ifSha256": if_sha256}
        return self.typed(Written, "files_write", **_place(path, node), **data, **options)

    def edit_file(
        self, path: PathLike, old: str, new: str, *, node: str | None = None, all: bool = False
    ) -> Edited:
        """Replace `old`, which must occur once unless `all`."""
        return self.typed(Edited, "files_edit", **_place(path, node), old=old, new=new, all=all)

    def sync(
        self,
        source: PathLike,
        target: PathLike,
        *,
        exclude: Sequence[str] = (),
        dry_run: bool = False,
        force: bool = False,
        timeout: float | None = None,
    ) -> SyncView:
        """Make `target` follow the working tree `source`. Look at the result's `conflicts`.

        At a `timeout` the result is not `done`, and the sync goes on: see `await_sync`.
        """
        return self.typed(
            SyncView,
            "files_sync",
            **{"from": parse_place(source), "to": parse_place(target)},
            exclude=exclude or None,
            dryRun=dry_run,
            force=force,
            timeoutMs=None if timeout is None else milliseconds(timeout),
        )

    def await_sync(self, sync_id: str, *, timeout: float | None = None) -> SyncView:
        """Wait again. `cancel_copy` calls a sync off too."""
        return self.typed(SyncView, "files_sync", id=sync_id, timeoutMs=milliseconds(timeout))


def _place(path: PathLike, node: str | None) -> dict[str, str]:
    return parse_place(f"{node}:{os.fspath(path)}" if node else path)
