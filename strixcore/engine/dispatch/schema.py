"""An operation as MCP describes it. Agents pay for every character, in every conversation.

Schemas are flat, with one type per property, because clients drop or refuse anything cleverer.
"""

from __future__ import annotations

import dataclasses
import json
import typing
from typing import Any, Literal

from strixcore.formats.shapes import JsonObject, Member, members, without_none

from ..caller import Access
from .definition import Operation

_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def describe_tool(shape: type[Operation[Any]]) -> JsonObject:
    """The operation's entry in `tools/list`."""
    return {
        "name": shape.spec.name,
        "description": summary(shape),
        "inputSchema": type_schema(shape),
        # Left out, the other hints mean "may destroy, not safe to repeat, reaches the world".
        "annotations": {"readOnlyHint": shape.spec.access is Access.READ},
    }


def summary(shape: type) -> str:
    return " ".join((shape.__doc__ or "").split())


def offered_members(shape: type) -> list[Member]:
    """The arguments that agents are told of, with the required ones first."""
    offered = (each for each in members(shape).values() if each.field.metadata.get("tool", True))
    return sorted(offered, key=lambda member: not member.required)


def explain(member: Member) -> str:
    """An argument's text, with its range and default: Codex strips those from the schema."""
    about, default = member.field.metadata, member.field.default
    words = [about.get("doc", "")]
    if about.get("low") is not None and about.get("high") is not None:
        words.append(f"{about['low']} to {about['high']}.")
    elif about.get("high") is not None:
        words.append(f"At most {about['high']}.")
    if default and default is not dataclasses.MISSING and "default" not in words[0].lower():
        words.append(f"Default {default if isinstance(default, str) else json.dumps(default)}.")
    return " ".join(filter(None, words))


def type_schema(hint: Any) -> JsonObject:
    hint = without_none(hint)
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is list:
        return {"type": "array", "items": type_schema(parts[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": type_schema(parts[1])}
    if hint in _TYPE_NAMES:
        return {"type": _TYPE_NAMES[hint]}
    offered = offered_members(hint)
    schema = {"type": "object", "properties": {each.key: _property(each) for each in offered}}
    required = [member.key for member in offered if member.required]
    return {**schema, "required": required} if required else schema


def _property(member: Member) -> JsonObject:
    schema, text = type_schema(member.hint), explain(member)
    return {**schema, "description": text} if text else schema
