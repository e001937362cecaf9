"""Writes tools.md from the operations: `python docs/make_tools.py`."""

from __future__ import annotations

import dataclasses
import inspect
import typing
from pathlib import Path
from typing import Any

from strix_frontends.mcp_http.tools import is_tool
from strixcore.engine import ops
from strixcore.engine.dispatch import Access
from strixcore.engine.dispatch.definition import Operation, returned_by
from strixcore.engine.dispatch.schema import explain, offered_members, type_schema
from strixcore.formats.shapes import JsonObject, Member, members, without_none

PAGE = Path(__file__).with_name("tools.md")

_OPENING = """\
# Tool reference

<!-- Generated from strixcore/engine/ops by `python docs/make_tools.py`. Edit the operations. -->

Every tool can be called [over MCP](mcp.md), with `strix call TOOL JSON`, or with
`hub.call(TOOL, ...)` from [Python](library.md). [Access](access.md) explains the tokens.
"""
_TOKENS = {Access.READ: "any", Access.WRITE: "not read-only", Access.ADMIN: "full"}


def render() -> str:
    tools = {name: shape for name, shape in ops.table().items() if is_tool(shape)}
    rows = [[f"[`{name}`](#{name})", _TOKENS[shape.spec.access]] for name, shape in tools.items()]
    return "\n".join([_OPENING, _table(["Tool", "Token"], rows), *map(_section, tools.values())])


def _section(shape: type[Operation[Any]]) -> str:
    parts = [f"## {shape.spec.name}\n", f"{inspect.getdoc(shape)}\n"]
    if arguments := offered_members(shape):
        parts.append(_table(["Argument", "Type", "Meaning"], list(map(_row, arguments))))
    return "\n".join([*parts, f"Returns `{_outline(returned_by(shape))}`.\n"])


def _row(member: Member) -> list[str]:
    meaning = f"{'Required. ' * member.required}{explain(member)}".strip()
    return [f"`{member.key}`", _type_name(type_schema(member.hint)), meaning]


def _type_name(schema: JsonObject) -> str:
    if "enum" in schema:
        return " or ".join(f"`{choice}`" for choice in schema["enum"])
    if "items" in schema:
        return f"array of {_type_name(schema['items'])}s"
    if "properties" in schema:
        return f"`{{{', '.join(schema['properties'])}}}`"
    return str(schema["type"])


def _outline(hint: Any) -> str:
    """A result's keys, with those of the objects in it. A plain value has none."""
    hint = without_none(hint)
    if typing.get_origin(hint) is list:
        inner = _outline(typing.get_args(hint)[0])
        return inner and f"[{inner}]"
    if not (isinstance(hint, type) and dataclasses.is_dataclass(hint)):
        return ""
    outlines = {key: _outline(member.hint) for key, member in members(hint).items()}
    keys = (f"{key}: {inner}" if inner else key for key, inner in outlines.items())
    return f"{{{', '.join(keys)}}}"


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


if __name__ == "__main__":
    PAGE.write_text(render())
