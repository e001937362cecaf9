"""What adapters share for telling an agent's dialogs apart. None of it decides a state."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence

from strixcore.errors import BadRequest

from .adapter import Asked


def best_shown(asked: Sequence[Asked], lines: Sequence[str]) -> Asked | None:
    """Which of the waiting requests these rows show, by its `shown` detail or else its message.

    A dialog may cut a text short. If the rows could be of several, the request names them all.
    """
    waiting = list({each.message: each for each in asked}.values())
    if len(waiting) < 2:
        return waiting[0] if waiting else None
    screen = squeezed("".join(lines))
    texts = [squeezed(each.detail.get("shown") or each.message) for each in waiting]
    scores = [(shown := _start_shown(text, screen), shown == len(text)) for text in texts]
    if max(scores)[0] == 0:
        return None
    best = texts[scores.index(max(scores))]
    fitting = [
        each
        for each, text, score in zip(waiting, texts, scores, strict=True)
        if score == max(scores) or (score[1] and text not in best)
    ]
    if len(fitting) == 1:
        return fitting[0]
    message = "one of these: " + "\nor: ".join(each.message for each in fitting)
    if all(each.kind == "permission" for each in fitting):
        return Asked("permission", message, fitting[0].options)
    return Asked("question", message, detail={"several": True})


def _start_shown(text: str, screen: str) -> int:
    """How many of its first characters are on the screen."""
    return bisect.bisect(range(len(text)), False, key=lambda last: text[: last + 1] not in screen)


def squeezed(text: str) -> str:
    """Without spaces and the sides of boxes, since a screen wraps a text."""
    return re.sub(r"[\s\u2502\u2503]+", "", text)


def by_keys(cause: str) -> BadRequest:
    return BadRequest(
        "unknown_dialog", f"{cause}; attach, or see sessions_screen and press keys yourself"
    )
