"""Users' regular expressions, compiled and run so that none can stall the loop."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

from strixcore.errors import BadRequest
from strixcore.limits import PATTERN_BYTES

from .. import tasks

if TYPE_CHECKING:
    import regex

    Pattern = regex.Pattern[str]
    Hit = regex.Match[str]

_ON_LOOP_SECONDS = 0.005
_SCREEN_SECONDS = 0.05
_ON_THREAD_SECONDS = 2.0
_MOST_NODES = 20_000
_LONGEST_LITERAL = 128
_ALWAYS = r"(?!\b\B)"
_TOKEN = re.compile(
    r"\\.|\[\^?\]?+(?>(?:\\.|\[:\^?\w+:\]|[^\]\\])*)\]|\(\?#[^)]*+\)|\{(\d+)(?:,\d*)?\}|.",
    re.DOTALL,
)
_UNBOUNDED = re.compile(r"\(\?(?:R|[-+]?\d|&|P[>&]|[a-zA-Z01]*x[a-zA-Z01-]*[:)])")

_thread_turns = itertools.cycle([tasks.Lock() for _ in range(8)])
"""Slow searches share half of the threads, since every spawn and copy needs one too."""


def compile_pattern(text: str) -> Pattern:
    """`^` and `$` match at each line."""
    import regex

    if (size := len(text.encode(errors="replace"))) > PATTERN_BYTES:
        raise BadRequest(
            "pattern_too_long", f"the pattern has {size} bytes, and the limit is {PATTERN_BYTES}"
        )
    _check_cost(text)
    try:
        pattern = regex.compile(text, regex.MULTILINE, cache_pattern=False)
        if len(text) > 2 * _LONGEST_LITERAL:
            return regex.compile(_with_short_literals(text), regex.MULTILINE, cache_pattern=False)
        return pattern
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        cause = "it nests too deeply" if isinstance(error, RecursionError) else error
        raise BadRequest(
            "bad_pattern",
            f"not a regular expression: {cause}; put \\ before any of ()[]{{}}*+?.^$| "
            "that stands for itself",
        ) from None


def find(pattern: Pattern, text: str) -> str | None:
    """The first match in a short text, such as a screen."""
    try:
        hit = pattern.search(text, timeout=_SCREEN_SECONDS)
    except (TimeoutError, MemoryError):
        raise _too_slow() from None
    return hit[0] if hit else None


async def search(pattern: Pattern, text: str, start: int = 0) -> Hit | None:
    """The first match from `start` on. A slow search moves to a thread, and then is given up."""
    try:
        return pattern.search(text, start, timeout=_ON_LOOP_SECONDS)
    except TimeoutError:
        pass
    try:
        async with next(_thread_turns):
            return await tasks.offload(
                lambda: pattern.search(text, start, concurrent=True, timeout=_ON_THREAD_SECONDS)
            )
    except (TimeoutError, MemoryError):
        raise _too_slow() from None


def _check_cost(text: str) -> None:
    """The engine unrolls counted repeats as it compiles, and no time limit covers that."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(text):
        if token[0] == "(":
            if _UNBOUNDED.match(text, token.start()):
                raise BadRequest("bad_pattern", "recursion and the x flag are not supported")
            groups.append(0)
        elif token[0] == ")" and len(groups) > 1:
            last = groups.pop()
            groups[-1] += last
        elif token[1]:
            groups[-1] += last * max(0, int(token[1]) - 1)
        else:
            last = 1
            groups[-1] += 1
        if groups[-1] > _MOST_NODES:
            raise BadRequest(
                "pattern_too_large",
                f"its counted repeats come to over {_MOST_NODES} characters; use + or * instead",
            )


def _with_short_literals(text: str) -> str:
    """The same pattern. The engine prepares a literal in cubic time, outside its time limit."""
    pieces, since_break, plain = [""], 0, 0
    for token in (each[0] for each in _TOKEN.finditer(text)):
        plain = 0 if token[0] in "\\[](){}|*+?" else plain + 1
        # A short run of plain characters may be a name, or the digits of an escape.
        starts_atom = plain > _LONGEST_LITERAL or (token[0] in "\\[(" and pieces[-1] != "?")
        if starts_atom and since_break >= _LONGEST_LITERAL:
            pieces.append(_ALWAYS)
            since_break = 0
        pieces.append(token)
        since_break += 1
    return "".join(pieces)


def _too_slow() -> BadRequest:
    return BadRequest(
        "pattern_too_slow",
        "the pattern takes too long on this output; drop a leading .* and nested repeats "
        "such as (a+)+",
    )
