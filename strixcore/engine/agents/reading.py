"""An agent's turns as callers are given them. What a caller has been told, the caller holds."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass

from strixcore.errors import BadRequest
from strixcore.formats.shapes import arg
from strixcore.limits import ANSWER_CHARS, REQUEST_CHARS
from strixcore.results.agents import Request, Rest, Turn

from .. import tasks
from .agent import Agent
from .turns import Ending, Showing

_PLACE = re.compile(r"([0-9a-f]{8}):(\d{1,9})(?:\+(\d{1,9}))?")
_REQUEST_S = 2.0
_FROM_SCREEN = (
    "answer is the screen's text, not the model's: the agent's hooks are off, or its version is "
    "unknown to Strix"
)
_NO_MESSAGE = "answer is the screen's text: the model wrote no message in this turn"
_NO_TURN = "answer is the screen's text: the agent began no turn"
_WORKING = "call agents_wait with after: next"
_HELD = "the prompt is held, and is delivered once the agent is ready; do not send it again"
_IN_BACKGROUND = (
    f"it has replied, and waits for work in the background; {_WORKING}, or agents_ask with "
    "interrupt to get that reply and go on"
)


@dataclass(frozen=True, kw_only=True)
class Awaited:
    after: int | None = None
    """The last number that the caller was given. Without one, what stands now counts."""
    skip: int = 0
    """Characters of the next answer that the caller has."""
    key: str | None = None
    """Only the end of this prompt's turn counts, or a request."""
    until_idle: bool = False
    until_delivered: bool = False
    timeout_ms: int = arg("", default=0, low=0)
    max_chars: int = arg("", default=0, low=0)


def place(uuid: str, number: int, skip: int = 0) -> str:
    return f"{uuid[:8]}:{number}" + (f"+{skip}" if skip else "")


def parse_places(text: str | None) -> dict[str, tuple[int, int]]:
    """By the start of each uuid. Of several for one agent, the furthest counts."""
    places: dict[str, tuple[int, int]] = {}
    for part in filter(None, (text or "").replace(" ", "").split(",")):
        if not (found := _PLACE.fullmatch(part)):
            raise BadRequest("bad_argument", "after must be a result's next, or its omitted.after")
        places[found[1]] = max(places.get(found[1], (0, 0)), (int(found[2]), int(found[3] or 0)))
    return places


async def await_turn(agent: Agent, awaited: Awaited) -> Turn:
    began = tasks.now()
    deadline = began + awaited.timeout_ms / 1000
    while True:
        # Cut short, it could lose what an adapter has just read.
        await tasks.shield(_catch_up(agent))
        async with agent.lock:
            news = _news(agent, awaited)
            if news is None and awaited.after is None and awaited.key is None:
                # From here on nothing is missed, even if it is over before the next look.
                awaited = dataclasses.replace(awaited, after=agent.turns.number)
            is_idle = awaited.until_idle and _is_idle(agent)
            running = agent.turns.running
            is_delivered = awaited.until_delivered and running and running.key == awaited.key
            # Whoever has heard that it is blocked, and looks at once, is to find the request.
            is_coming = agent.session.status.reporting == "blocked" and not agent.turns.showing
            until = max(deadline, began + _REQUEST_S) if is_coming else deadline
            is_over = not agent.turns.present or tasks.now() >= until
            if news or is_idle or is_delivered or is_over:
                return _describe(agent, news, awaited)
            changed = tasks.Latch()
            agent.changed.listen(changed.fire)
        try:
            await tasks.wait(changed, deadline=until)
        finally:
            agent.changed.ignore(changed.fire)


async def _catch_up(agent: Agent) -> None:
    async with agent.lock:
        await agent.catch_up()


def _is_idle(agent: Agent) -> bool:
    turns = agent.turns
    is_blocked = agent.session.status.reporting == "blocked"
    return turns.ready and not (turns.running or turns.prompt or turns.showing or is_blocked)


def _news(agent: Agent, awaited: Awaited) -> Ending | Showing | None:
    turns, after = agent.turns, awaited.after
    showing = turns.showing if turns.showing and not turns.showing.answered_by else None
    if awaited.key is not None:
        otherwise = showing if turns.present else turns.endings[-1]
        return next((each for each in turns.endings if each.key == awaited.key), otherwise)
    if after is not None:
        later = (each for each in turns.endings if each.number > after)
        return next(later, showing if showing and showing.number > after else None)
    last = turns.endings[-1] if turns.endings else None
    is_past = last and last.state == "exited" and turns.present
    return showing or (None if turns.running or turns.prompt or is_past else last)


def _describe(agent: Agent, news: Ending | Showing | None, awaited: Awaited) -> Turn:
    session, turns = agent.session, agent.turns
    running, held = turns.running, turns.prompt
    number = news.number if news else agent.turns.number if awaited.after is None else awaited.after
    turn = Turn(
        uuid=session.uuid,
        name=session.name,
        agent=turns.agent,
        state="working",
        delivered=bool(running and not held and (running.prompted or running.key)),
        branch=session.status.branch,
        next=place(session.uuid, number),
        hint=_HELD if held and held.typed_at is None else None,
    )
    if isinstance(news, Ending):
        return _ended(agent, turn, news, awaited)
    if isinstance(news, Showing):
        return dataclasses.replace(turn, state="blocked", request=_request(news))
    if not turns.present:
        return dataclasses.replace(turn, state="exited")
    if turns.showing and not turns.showing.answered_by:
        return dataclasses.replace(turn, state="blocked", request=_request(turns.showing))
    if _is_idle(agent):
        return dataclasses.replace(turn, state="idle")
    if awaited.until_delivered:
        return turn
    has_replied = running and running.is_in_background
    return dataclasses.replace(turn, hint=_IN_BACKGROUND if has_replied else turn.hint or _WORKING)


def _request(showing: Showing) -> Request:
    asked, message = showing.asked, showing.asked.message
    if len(message) > REQUEST_CHARS:
        more = len(message) - REQUEST_CHARS
        message = f"{message[:REQUEST_CHARS]}[{more} more characters; attach to see them]"
    return Request(
        id=str(showing.number),
        kind=asked.kind,
        message=message,
        options=asked.options,
        multiple=asked.takes_several or None,
    )


def _ended(agent: Agent, turn: Turn, ending: Ending, awaited: Awaited) -> Turn:
    whole = agent.answer(ending.number) if ending.source else None
    hint, answer, omitted = None, None, None
    if ending.source == "screen":
        hint = "answer is its last screen" if ending.state == "exited" else _NO_TURN
        if ending.delivered and ending.state == "done":
            hint = _NO_MESSAGE if ending.by_command or agent.turns.heard else _FROM_SCREEN
    if whole is not None:
        end = awaited.skip + min(awaited.max_chars, ANSWER_CHARS)
        answer = whole[awaited.skip : end]
        if end < len(whole):
            omitted = Rest(chars=len(whole) - end, after=place(turn.uuid, ending.number - 1, end))
            hint = hint or "for the rest, call agents_wait with after: omitted.after"
    return dataclasses.replace(
        turn,
        state=ending.state,
        delivered=ending.delivered,
        answer=answer,
        omitted=omitted,
        error=ending.error,
        hint=hint,
    )
