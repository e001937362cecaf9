"""What a benchmark reports, and the ways to time one."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    ours: float
    peer: float | None
    unit: str
    target: str
    met: bool


def milliseconds(work: Callable[[], object], times: int) -> list[float]:
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        work()
        taken.append((time.perf_counter() - began) * 1000)
    return taken


def medians(*works: Callable[[], object], times: int, rounds: int = 5) -> list[float]:
    """Each one's median in milliseconds. They take turns, so that noise falls on all alike."""
    taken: list[list[float]] = [[] for _ in works]
    for work in works:
        work()
    for _ in range(rounds):
        for work, samples in zip(works, taken, strict=True):
            samples += milliseconds(work, times)
    return [statistics.median(samples) for samples in taken]


def percentile(samples: Sequence[float], rank: int) -> float:
    return statistics.quantiles(samples, n=100)[rank - 1]
