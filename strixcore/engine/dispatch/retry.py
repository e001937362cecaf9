"""A wait on a node that may be away for part of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeVar

from .. import tasks
from .definition import Operation
from .dispatcher import Call
from .nodes import Node, NodeOffline, no_answer

R = TypeVar("R")

GLANCE_SECONDS = 1.5
"""What a node gets when a call concerns others too, so that a silent one holds none up."""
# A node's answer may come this long after its own timeout; and later, if it has much text.
_LATE_SECONDS, _LATE_WITH_TEXT_SECONDS = 3, 12
_MUCH_TEXT = 100_000


async def retry_while_offline(
    call: Call,
    node: Node | None,
    waiting: Callable[[int], Operation[R]],
    deadline: float,
    max_chars: int = 0,
) -> R | NodeOffline:
    """Invoke a repeatable operation, given the milliseconds left, until there is an answer."""

    def left_ms() -> int:
        return max(0, math.ceil((deadline - tasks.now()) * 1000))

    if node is None:
        return await call.invoke(waiting(left_ms()))
    late = _LATE_WITH_TEXT_SECONDS if max_chars > _MUCH_TEXT else _LATE_SECONDS
    last_moment = max(deadline + 0.5, min(call.latest, deadline + late))
    while True:
        try:
            with tasks.timeout(last_moment - tasks.now()):
                return await call.invoke(waiting(left_ms()))
        except TimeoutError:
            return no_answer(node)
        except NodeOffline as offline:
            if not await tasks.wait(node.changed, deadline=deadline):
                return offline
