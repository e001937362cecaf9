"""What a benchmark reports, and the ways to time one."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

# Ten times the job may take ten times as long, and two equal runs differ by a fifth.
TENFOLD = 12


class Row(NamedTuple):
    work: str
    ours: float
    peer: float | None
    unit: str
    target: str = ""
    met: bool = True
    ratio: str = ""


Benchmark = Callable[[bool], Iterator[Row]]
"""It is told whether to be short: to do so little that it only shows that it works."""

BENCHMARKS: dict[str, Benchmark] = {}


def benchmark(function: Benchmark) -> Benchmark:
    BENCHMARKS[function.__name__] = function
    return function


def faster(work: str, ours: float, peer: float, unit: str, times: float) -> Row:
    """The figures are times."""
    lead = peer / ours
    return Row(work, ours, peer, unit, f"{times}x as fast", lead >= times, f"{lead:.3g}x")


def within(work: str, ours: float, peer: float, unit: str, times: float | None) -> Row:
    """Ours may be so many times the peer's figure."""
    target, met = (f"within {times}x", ours <= times * peer) if times else ("", True)
    return Row(work, ours, peer, unit, target, met, f"{ours / peer:.3g}x")


def under(work: str, ours: float, unit: str, limit: float) -> Row:
    return Row(work, ours, None, unit, f"under {limit} {unit}", ours < limit)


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
    return statistics.quantiles(samples, n=100, method="inclusive")[rank - 1]


def kilobytes(pids: Iterable[int], counter: str) -> float:
    """The processes' sum of one counter from /proc, such as `Pss` or the peak, `VmHWM`."""
    file = "status" if counter.startswith("Vm") else "smaps_rollup"
    text = "".join(Path(f"/proc/{pid}/{file}").read_text() for pid in pids)
    return 1.024 * sum(map(int, re.findall(rf"(?m)^{counter}:\s+(\d+)", text)))
