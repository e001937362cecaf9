"""Reading, writing and editing one file, on any machine."""

from __future__ import annotations

import base64
import dataclasses
import re
from typing import Self

from strixcore.errors import BadRequest
from strixcore.limits import FILE_READ_CHARS, MCP_RESULT_CHARS, TEXT_CHARS
from strixcore.results.files import Edited, FileText, Written

from ..dispatch import Access, Call, OnMachine, arg, operation
from ..files import reading, writing
from ..files.disk import absolute, check_path, run_steps
from ..files.messages import from_wire
from ..sessions.starting import command_environment
from ..shells.variables import user_shell

# The rest of a result is its other fields.
_MOST_JSON_CHARS = MCP_RESULT_CHARS - 1_000


def _located(call: Call, path: str) -> str:
    check_path(path, from_afar=call.caller.front_end.is_link)
    return absolute(path)


@operation("files_read", access=Access.WRITE, changes=False, omit_nulls=True, since="0.2.0")
class Read(OnMachine[FileText]):
    """Read a text file exactly, or list a folder. Go on from nextLine."""

    path: str = arg("")
    node_id: str | None = arg("", default=None, alias="node")
    offset: int = arg("First line.", default=0, low=0)
    limit: int | None = arg("Lines.", default=None, low=1)
    max_chars: int = arg("", default=TEXT_CHARS, low=0)
    column: int = arg("", default=0, low=0)

    async def run(self, call: Call) -> FileText:
        path = _located(call, self.path)
        span = reading.Span(
            line=max(self.offset, 1),
            column=max(self.column, 1),
            most_lines=self.limit,
            most_chars=min(self.max_chars, FILE_READ_CHARS),
            most_json_chars=_MOST_JSON_CHARS if self.max_chars <= TEXT_CHARS else None,
        )
        return await run_steps(path, reading.read(path, span))


@operation("files_write", access=Access.WRITE, omit_nulls=True, since="0.2.0")
class Write(OnMachine[Written]):
    """Write a whole file; makes folders."""

    path: str = arg("")
    node_id: str | None = arg("", default=None, alias="node")
    text: str | None = arg("", default=None, private=True)
    data_base64: str | None = arg("", default=None, private=True)
    overwrite: bool = arg("", default=False)
    if_sha256: str | None = arg("Replace only this version.", default=None)

    @classmethod
    def parse(cls, arguments: object) -> Self:
        """Elsewhere "" means "not given". Here, with nothing else, it is an empty file."""
        parsed = super().parse(arguments)
        assert isinstance(arguments, dict)
        if parsed.text is parsed.data_base64 is None and "" in map(arguments.get, _CONTENTS):
            return dataclasses.replace(parsed, text="")
        return parsed

    async def run(self, call: Call) -> Written:
        path, data = _located(call, self.path), self._data()
        if self.if_sha256 and not re.fullmatch("[0-9a-fA-F]{64}", self.if_sha256):
            raise BadRequest("bad_argument", "ifSha256 takes the 64 hex digits that a read gave")
        login = await command_environment(call.sessions, user_shell(), call.caller, None)
        steps = writing.write(
            path,
            data,
            overwrite=self.overwrite,
            if_sha256=self.if_sha256,
            umask=login.attributes.umask,
        )
        return await run_steps(path, steps)

    def _data(self) -> bytes:
        if (self.text is None) == (self.data_base64 is None):
            raise BadRequest("bad_argument", "give either text or dataBase64")
        if self.text is not None:
            return from_wire(self.text)
        digits = "".join((self.data_base64 or "").split())
        try:
            return base64.b64decode(digits + "=" * (-len(digits) % 4), b"-_", validate=True)
        except ValueError:
            raise BadRequest("invalid_base64", "dataBase64 is not base64") from None


_CONTENTS = ("text", "dataBase64")


@operation("files_edit", access=Access.WRITE, omit_nulls=True, since="0.2.0")
class Edit(OnMachine[Edited]):
    """Replace exact text in a file. old must occur once, unless all. Line ends are kept."""

    path: str = arg("")
    node_id: str | None = arg("", default=None, alias="node")
    old: str = arg("", private=True)
    new: str = arg("", private=True)
    all: bool = arg("", default=False)

    async def run(self, call: Call) -> Edited:
        path = _located(call, self.path)
        if not self.old:
            raise BadRequest("bad_argument", "old is empty; files_write makes a whole file")
        steps = writing.edit(path, from_wire(self.old), from_wire(self.new), every=self.all)
        return await run_steps(path, steps)
