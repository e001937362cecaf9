"""JSON from other processes, within the nesting limit."""

from __future__ import annotations

import json

from ..limits import JSON_NESTING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_TOO_DEEP = f"JSON is nested more than {JSON_NESTING} deep"


def dump(value: object) -> bytes:
    """Compact UTF-8. Lone surrogates, as in file names that aren't UTF-8, become escapes."""
    return _encode(value).encode("utf-8", "backslashreplace")


def parse(data: bytes) -> Any:
    """Decode one JSON value, or raise `ValueError`."""
    try:
        value = json.loads(data)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if data.count(b"[") + data.count(b"{") > JSON_NESTING:
        _check_nesting(value)
    return value


def _check_nesting(value: object) -> None:
    level = [value]
    for _ in range(JSON_NESTING):
        level = [
            child
            for parent in level
            if isinstance(parent, (dict, list))
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    if level:
        raise ValueError(_TOO_DEEP)
