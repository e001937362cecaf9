"""The library's methods for single files. A path is here, or `"NODE:PATH"`, or on `node`."""

from __future__ import annotations

import os

from .. import codec
from ..limits import FILE_READ_CHARS
from ..results.files import Edited, FileText, Written
from .calls import Calls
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


def _place(path: PathLike, node: str | None) -> dict[str, str]:
    return parse_place(f"{node}:{os.fspath(path)}" if node else path)
