"""What adapters share for reading and answering an agent's dialogs. None of it decides a state."""

from __future__ import annotations

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

from strixcore.errors import BadRequest
from strixcore.formats.shapes import JsonObject
from strixcore.keys import ENTER

from .adapter import DECISIONS, Asked, Keyboard

UP, DOWN = b"\x1b[A", b"\x1b[B"
_POINTER = "[>\u203a\u276f\u25cf]"
_CHOICE = re.compile(rf"[ \u2502]*({_POINTER} +)?(\d+)\. +(.*)")


class Menu(NamedTuple):
    top: int
    """The row of its first choice."""
    labels: list[str]
    pointed: int


def plan_approval(plan: str, **detail: str) -> Asked:
    return Asked("permission", f"Carry out this plan?\n\n{plan}".strip(), DECISIONS, dict(detail))


def questions(given: Sequence[JsonObject], several: str, **detail: str) -> list[Asked]:
    """A request for each part. `several` is the agent's name for a choice of more than one."""
    return [
        Asked(
            "question",
            each["question"],
            ["Yes", "No"]
            if each.get("type") == "yesno"
            else [option["label"] for option in each.get("options") or ()],
            {**detail, "several": each.get(several), "last": 0 < number == len(given) - 1},
        )
        for number, each in enumerate(given)
    ]


def best_shown(asked: Sequence[Asked], lines: Sequence[str]) -> Asked | None:
    """Which of the waiting requests these rows show, by its `shown` detail or else its message.

    A dialog may cut a text short. If the rows could be of several, the request names them all.
    """
    if all(each.kind == "question" for each in asked):
        return asked[0] if len(asked) == 1 else question_shown(asked, lines)
    waiting = list({each.message: each for each in asked}.values())
    if len(waiting) == 1:
        return waiting[0]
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
    return Asked("question", message)


def question_shown(asked: Sequence[Asked], lines: Sequence[str]) -> Asked | None:
    """By the letters of each question and its options, since a dialog may render Markdown."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]+", "", text)

    screen, scored = letters("".join(lines)), []
    for each in reversed(asked):
        text, labels = letters(each.message), list(map(letters, each.options))
        shown = _start_shown(text, screen)
        # A long question is cut, but its first option always shows.
        is_there = labels[0][:20] in screen if labels else shown >= min(len(text), 20)
        if each.kind == "question" and is_there and shown >= min(len(text), 3):
            options = sum(len(label) for label in labels if label in screen)
            scored.append(((shown == len(text), shown + options), each))
    return max(scored, key=lambda pair: pair[0])[1] if scored else None


def _start_shown(text: str, screen: str) -> int:
    """How many of its first characters are on the screen."""
    return bisect.bisect(range(len(text)), False, key=lambda last: text[: last + 1] not in screen)


def squeezed(text: str) -> str:
    """Without spaces and the sides of boxes, since a screen wraps a text."""
    return re.sub(r"[\s\u2502\u2503]+", "", text)


def numbered(lines: Sequence[str]) -> Menu | None:
    """The lowest numbered list, if one of its choices is pointed at."""
    found: list[re.Match[str]] = []
    for row in reversed(range(len(lines))):
        if choice := _CHOICE.match(lines[row]):
            found.insert(0, choice)
            if choice[2] == "1":
                pointed = [number for number, each in enumerate(found) if each[1]]
                if not pointed or [int(each[2]) for each in found] != [*range(1, len(found) + 1)]:
                    return None
                labels = [each[3].partition("  ")[0].rstrip(" \u2502") for each in found]
                return Menu(row, labels, pointed[0])
    return None


async def move(keyboard: Keyboard, steps: int) -> None:
    for _ in range(abs(steps)):
        await keyboard.press(DOWN if steps > 0 else UP)


async def point_at(keyboard: Keyboard, index: int) -> None:
    menu = numbered((await keyboard.screen()).lines)
    if menu is None or index >= len(menu.labels):
        raise by_keys("it no longer shows that choice")
    await move(keyboard, index - menu.pointed)
    if not await keyboard.shows(rf"^[ \u2502]*{_POINTER} +{index + 1}\. "):
        raise by_keys("its pointer did not get to that choice")


async def pick(keyboard: Keyboard, index: int) -> None:
    await point_at(keyboard, index)
    await keyboard.press(ENTER)


async def allow_once(keyboard: Keyboard, yes: str) -> None:
    """Take the choice that is `yes`, a regular expression. Other ways to say yes allow more."""
    menu = numbered((await keyboard.screen()).lines)
    fitting = [n for n, each in enumerate(menu.labels if menu else ()) if re.fullmatch(yes, each)]
    if not (menu and fitting):
        raise by_keys("it offers no plain yes")
    if menu.pointed:
        # The pointer may be in a field, which would take a digit for text.
        await pick(keyboard, fitting[0])
    else:
        await keyboard.press(digit(fitting[0]))


async def tick(keyboard: Keyboard, asked: Asked, wanted: Sequence[int]) -> None:
    """Leave just these options ticked, whatever a person has begun."""
    text = "\n".join((await keyboard.screen()).lines)
    boxes = {int(number) - 1: mark != " " for number, mark in re.findall(r"(\d)\. +\[(.)\] ", text)}
    wrong = [n for n in range(len(asked.options)) if boxes.get(n, False) != (n in wanted)]
    for index, key in [(index, digit(index)) for index in wrong]:
        await keyboard.press(key)
        # Of two keys that it reads before it draws, Gemini CLI takes only one.
        if not await keyboard.shows(rf"\b{index + 1}\. +\[[{'^' * (index in wanted)} ]\] "):
            raise by_keys("it did not take a choice")


def digit(index: int) -> bytes:
    if index > 8:
        raise by_keys("it has no key for a choice past the ninth")
    return str(index + 1).encode()


def by_keys(cause: str) -> BadRequest:
    return BadRequest(
        "unknown_dialog", f"{cause}; attach, or see sessions_screen and press keys yourself"
    )
