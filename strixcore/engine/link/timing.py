"""A link's timeouts and pauses. Every figure is in seconds."""

from __future__ import annotations

import dataclasses
import os
import random

from strixcore.errors import BadRequest


@dataclasses.dataclass(frozen=True)
class Timing:
    ping: float = 10
    dead: float = 30
    """Silence after which a link is given up."""
    grace: float = 10
    """How long after a drop a call still waits for the link."""
    retry: float = 2
    eager: float = 120
    """How long after a drop the retries keep that pace."""
    slowest_retry: float = 60

    def scaled(self, factor: float) -> Timing:
        return Timing(*(seconds * factor for seconds in dataclasses.astuple(self)))

    def pause(self, down_for: float) -> float:
        """The time until the next try. Jitter spreads out the devices that dropped together."""
        if down_for < self.eager:
            longest = min(self.retry, self.retry / 20 + down_for / 2)
        else:
            longest = min(self.slowest_retry, down_for / 20)
        return random.uniform(longest / 2, longest)


def configured() -> Timing:
    """The usual figures, times `$STRIX_LINK_TIME_SCALE`."""
    return Timing().scaled(time_scale("STRIX_LINK_TIME_SCALE"))


def time_scale(variable: str) -> float:
    try:
        factor = float(os.environ.get(variable) or 1)
    except ValueError:
        factor = 0
    if not 0.01 <= factor <= 100:
        raise BadRequest("bad_setting", f"{variable} must be a number from 0.01 to 100")
    return factor
