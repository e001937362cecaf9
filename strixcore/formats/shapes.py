"""The JSON edge: dataclasses in snake_case on one side, objects in camelCase on the other."""

from __future__ import annotations

import dataclasses
import math
import operator
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, TypeVar

from ..errors import did_you_mean

T = TypeVar("T")
JsonObject = dict[str, Any]
Decoder = Callable[[object, str], Any]

_PLAIN = frozenset({str, int, float, bool, type(None)})


class ShapeError(ValueError):
    """A JSON value does not fit its type. The text names the key."""


@dataclasses.dataclass(frozen=True)
class Member:
    """One field of a dataclass, as JSON sees it."""

    name: str
    key: str
    hint: Any
    field: dataclasses.Field[Any]

    @property
    def required(self) -> bool:
        return self.field.default is self.field.default_factory is dataclasses.MISSING


def arg(
    doc: str,
    *,
    default: Any = dataclasses.MISSING,
    low: float | None = None,
    high: float | None = None,
    private: bool = False,
    tool: bool = True,
    since: str | None = None,
    alias: str | None = None,
) -> Any:
    """An argument. A `private` one may hold a secret, so records give only its length.

    One that is not for the `tool` stays out of the MCP schema. A node from before the version
    `since` does not know it. `alias` is another key that is taken for it.
    """
    about = {"doc": doc, "low": low, "high": high, "private": private, "tool": tool}
    return dataclasses.field(default=default, metadata={**about, "since": since, "alias": alias})


def members(shape: type) -> dict[str, Member]:
    """A dataclass's fields by JSON key."""
    return _members(shape)


@cache
def _members(shape: Any) -> dict[str, Member]:
    hints = typing.get_type_hints(shape)
    found = (Member(f.name, _camel(f.name), hints[f.name], f) for f in dataclasses.fields(shape))
    return {member.key: member for member in found}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def without_none(hint: Any) -> Any:
    """`X` for `X | None`."""
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        return next(part for part in typing.get_args(hint) if part is not type(None))
    return hint


def to_json(value: Any) -> Any:
    """A dataclass, or any nesting of them in lists and dicts, as plain JSON values."""
    kind: Any = type(value)
    if kind in _PLAIN:
        return value
    if kind is list or kind is tuple:
        return [to_json(item) for item in value]
    if kind is dict:
        return {key: to_json(item) for key, item in value.items()}
    keys, get_values = _layout(kind)
    return {
        key: item if type(item) in _PLAIN else to_json(item)
        for key, item in zip(keys, get_values(value), strict=False)
    }


@cache
def _layout(shape: Any) -> tuple[tuple[str, ...], Callable[[object], tuple[object, ...]]]:
    """A dataclass's keys, and what gives its values in that order."""
    known = members(shape)
    # With fewer than two names, attrgetter would give no tuple.
    names = [*(member.name for member in known.values()), "__class__", "__class__"]
    return tuple(known), operator.attrgetter(*names)


def from_json(shape: type[T], data: object) -> T:
    """Check and decode what a program wrote. Unknown keys, from a newer version, are skipped."""
    return typing.cast(T, _decoder(typing.cast(Any, shape), False)(data, ""))


def from_arguments(shape: type[T], data: object) -> T:
    """Check and decode what a model or a person wrote.

    `"42"` and `"true"` pass for what they spell, null and `""` mean "not given", and unknown
    keys are refused.
    """
    return typing.cast(T, _decoder(typing.cast(Any, shape), True)(data, ""))


@cache
def _decoder(hint: Any, typed_by_hand: bool) -> Decoder:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value, where: value
    if without_none(hint) is not hint:
        inner = _decoder(without_none(hint), typed_by_hand)
        return lambda value, where: None if value is None else inner(value, where)
    if origin is Literal:
        return _choice_decoder(parts)
    if origin is list:
        return _list_decoder(_decoder(parts[0], typed_by_hand), typed_by_hand)
    if origin is dict:
        item = _decoder(parts[1], typed_by_hand)
        return lambda value, where: {
            key: item(entry, f"{where}.{key}") for key, entry in _object(value, where).items()
        }
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return _dataclass_decoder(hint, typed_by_hand)
    return _SCALARS[hint]


def _wrong(where: str, wanted: str, value: object) -> ShapeError:
    # The value itself stays out of the message: it may be a password.
    got = _JSON_NAMES.get(type(value), "another type")
    return ShapeError(f"{where or 'the value'} must be {wanted}, not {got}")


def _object(value: object, where: str) -> JsonObject:
    if not isinstance(value, dict):
        raise _wrong(where, "an object", value)
    return value


def _choice_decoder(choices: tuple[str, ...]) -> Decoder:
    def decode(value: object, where: str) -> object:
        if value not in choices:
            raise ShapeError(f"{where} must be {' or '.join(choices)}")
        return value

    return decode


def _list_decoder(item: Decoder, typed_by_hand: bool) -> Decoder:
    def decode(value: object, where: str) -> list[Any]:
        if typed_by_hand and isinstance(value, str):
            value = [value]
        if not isinstance(value, list):
            raise _wrong(where, "an array", value)
        return [item(entry, f"each of {where}") for entry in value]

    return decode


def _dataclass_decoder(shape: type, typed_by_hand: bool) -> Decoder:
    known = members(shape)
    required = [member for member in known.values() if member.required]
    aliases = {
        alias: member
        for member in known.values()
        if typed_by_hand and (alias := member.field.metadata.get("alias"))
    }

    def decode(value: object, where: str) -> object:
        prefix = f"{where}." if where else ""
        given: dict[str, object] = {}
        for key, entry in _object(value, where).items():
            member = known.get(key) or aliases.get(key)
            if member is None:
                if typed_by_hand:
                    raise _unknown_key(prefix, key, list(known))
            elif not (typed_by_hand and (entry is None or (entry == "" and not member.required))):
                decoded = _decoder(member.hint, typed_by_hand)(entry, prefix + key)
                if given.setdefault(member.name, decoded) != decoded:
                    both = f"{prefix}{member.key} and {member.field.metadata['alias']}"
                    raise ShapeError(f"{both} differ; give one of them")
        for member in required:
            if member.name not in given:
                raise ShapeError(f"{prefix}{member.key} is required")
        return shape(**given)

    return decode


def _unknown_key(prefix: str, key: str, known: list[str]) -> ShapeError:
    hint = did_you_mean(key, known) or f"; it takes {', '.join(known) or 'none'}"
    return ShapeError(f"unknown argument {prefix}{key[:64]}{hint}")


def _string(value: object, where: str) -> str:
    if not isinstance(value, str):
        raise _wrong(where, "a string", value)
    try:
        value.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise ShapeError(f"{where} holds half of a surrogate pair, which is not text") from None
    return value


def _number(value: object, where: str) -> float:
    if isinstance(value, (int, float, str)) and not isinstance(value, bool):
        try:
            if math.isfinite(number := float(value)):
                return number
        except (ValueError, OverflowError):
            pass
    raise _wrong(where, "a number", value)


def _integer(value: object, where: str) -> int:
    if type(value) is int and value.bit_length() < 64:
        return value
    number = _number(value, where)
    if not number.is_integer() or abs(number) >= 2**63:
        raise ShapeError(f"{where} must be a whole number of at most 18 digits")
    return int(number)


def _boolean(value: object, where: str) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    raise _wrong(where, "true or false", value)


_SCALARS: dict[type, Decoder] = {str: _string, float: _number, int: _integer, bool: _boolean}
_JSON_NAMES = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    list: "an array",
    dict: "an object",
    type(None): "null",
}
