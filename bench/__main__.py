"""`python -m bench [NAME...]` prints a table, and exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import importlib
import sys
import time
from pathlib import Path

from .rows import BENCHMARKS, Row

_MODULES = (
    "jobs",
    "calls",
    "agents",
    "reports",
    "remote_run",
    "floods",
    "tunnel",
    "copies",
    "syncs",
    "memory",
    "relay_devices",
    "switcher",
)


def _figure(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def _line(name: str, row: Row, short: bool) -> str:
    figures = [_figure(row.ours, row.unit), _figure(row.peer, row.unit), row.ratio]
    verdict = "" if short or not row.target else "yes" if row.met else "NO"
    return f"| {' | '.join([f'`{name}`', row.work, *figures, row.target, verdict])} |"


def _ticks() -> tuple[int, int]:
    """The time that a virtual machine's cores have waited for their host, and all their time."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split(maxsplit=9)[1:9]]
    return ticks[-1], sum(ticks)


def main() -> int:
    for module in _MODULES:
        importlib.import_module(f"{__package__}.{module}")
    known = ", ".join(BENCHMARKS)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=known)
    parser.add_argument(
        "--short", action="store_true", help="only see that they work; no target is judged"
    )
    args = parser.parse_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}; try {known}")
    print("| Name | Work | Strix | Peer | Ratio | Target | Met |\n" + "|---" * 7 + "|")
    missed = False
    for name in args.names or BENCHMARKS:
        began, before = time.monotonic(), _ticks()
        for row in BENCHMARKS[name](args.short):
            print(_line(name, row, args.short), flush=True)
            missed = missed or not (row.met or args.short)
        stolen, total = (now - then for now, then in zip(_ticks(), before, strict=True))
        taken = time.monotonic() - began
        print(f"{name}: {taken:.0f} s, with {stolen / total:.1%} CPU steal", file=sys.stderr)
    return int(missed)


sys.exit(main())
