"""The last resort for a result that a client would cut blindly: cut it here, and say what went.

Operations bound their own text. This catches what they cannot foresee, such as a whole fleet's
sessions, a very long command line, or text that doubles in size as JSON.
"""

from __future__ import annotations

import bisect
import dataclasses
from typing import Any

from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.ops.input import EncodeInput
from strixcore.formats import jsontext
from strixcore.formats.shapes import JsonObject, members
from strixcore.limits import MCP_RESULT_CHARS

_SIZE_ARGUMENTS = ("maxBytes", "maxChars", "maxMatches", "limit", "scrollback")
_NARROWING_ARGUMENTS = (*_SIZE_ARGUMENTS, "nodeId", "nodeIds", "uuids")
_ROOM = MCP_RESULT_CHARS - 1_000
"""The rest is for the note."""
_SHORTEST_TEXT = 100
_MOST_NOTES = 5


def asks_for_a_size(operation: Operation[Any]) -> bool:
    """Whether the caller raised a bound or gave the bytes, and so knows what it can take."""
    if isinstance(operation, EncodeInput):
        return True
    shape = type(operation)
    bounds = (member.name for key, member in members(shape).items() if key in _SIZE_ARGUMENTS)
    return any((getattr(operation, name) or 0) > (getattr(shape, name) or 0) for name in bounds)


def truncate(result: JsonObject, operation: Operation[Any]) -> JsonObject:
    """Shorten long texts; if that is not enough, inner lists; and in the end all lists."""
    cut = _Cut(chars=_SHORTEST_TEXT, inner=0, outer=_ROOM)
    if not cut.fits(result):
        cut = cut.widened("outer", result)
    cut = cut.widened("inner", result).widened("chars", result)
    losses: list[str] = []
    fitted: JsonObject = cut.apply(result, "", losses)
    return {**fitted, "cut": _note(losses, operation)}


@dataclasses.dataclass(frozen=True)
class _Cut:
    """The most characters in a text, and items in a list that is within another, or is not."""

    chars: int
    inner: int
    outer: int

    def fits(self, result: JsonObject) -> bool:
        return len(jsontext.dump(self.apply(result, "", [])).decode()) <= _ROOM

    def widened(self, bound: str, result: JsonObject) -> _Cut:
        """This cut, with one bound as large as will fit."""

        def overflows(size: int) -> bool:
            return not dataclasses.replace(self, **{bound: size}).fits(result)

        # Doubling first keeps each trial small, however large the result is.
        too_large = 1
        while too_large < _ROOM and not overflows(too_large):
            too_large *= 2
        size = bisect.bisect_left(range(too_large), True, lo=too_large // 2, key=overflows) - 1
        return dataclasses.replace(self, **{bound: max(size, 0)})

    def apply(self, value: Any, path: str, losses: list[str]) -> Any:
        if isinstance(value, dict):
            cut = {key: self.apply(item, f"{path}.{key}", losses) for key, item in value.items()}
            shown = cut.get("sessions", ())
            if "next" in value and len(shown) < len(value.get("sessions", ())):
                # The next page must start where this one now ends.
                cut["next"] = shown[-1]["uuid"] if shown else None
            return cut
        if isinstance(value, list):
            kept = value[: self.inner if "[" in path else self.outer]
            if len(kept) < len(value):
                losses.append(f"{path[1:]} has the first {len(kept)} of {len(value)}")
            return [self.apply(item, f"{path}[{i}]", losses) for i, item in enumerate(kept)]
        if isinstance(value, str) and len(value) > self.chars + 40:
            half = self.chars // 2
            losses.append(f"{path[1:]} lacks its middle")
            tail = len(value) - half
            return f"{value[:half]}[{tail - half} characters cut]{value[tail:]}"
        return value


def _note(losses: list[str], operation: Operation[Any]) -> str:
    more = f"; and {len(losses) - _MOST_NOTES} more" if len(losses) > _MOST_NOTES else ""
    what = "; ".join(loss[:100] for loss in losses[:_MOST_NOTES]) + more
    if operation.spec.changes:
        how = "The call took effect; sessions_read_output has a session's whole output"
    else:
        narrowing = [key for key in members(type(operation)) if key in _NARROWING_ARGUMENTS]
        how = f"`strix call {operation.spec.name} JSON` in a shell prints all of it"
        if narrowing:
            how += f", or ask for less at a time with {' or '.join(narrowing)}"
    return f"Cut to {MCP_RESULT_CHARS} characters: {what}. {how}."
