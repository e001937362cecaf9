"""`python -m bench [NAME...]` prints a table, and exits with 1 if a target is missed."""

from __future__ import annotations

import argparse
import importlib
import sys
from pathlib import Path

from .rows import Row


def _figure(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"


def _line(row: Row) -> str:
    cells = [row.work, _figure(row.ours, row.unit), _figure(row.peer, row.unit), row.target]
    verdict = "" if not row.target else "yes" if row.met else "NO"
    return f"| {' | '.join(cells)} | {verdict} |"


def _ticks() -> tuple[int, int]:
    """The time that a virtual machine's cores have waited for their host, and all their time."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split(maxsplit=9)[1:9]]
    return ticks[-1], sum(ticks)


def main() -> int:
    files = sorted(Path(__file__).parent.glob("[a-z]*.py"))
    known = [file.stem for file in files if "\ndef run(" in file.read_text()]
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark is called {', '.join(unknown)}; try {', '.join(known)}")
    print("| Work | Strix | Peer | Target | Met |\n|---|---|---|---|---|")
    missed = False
    for name in names:
        before = _ticks()
        for row in importlib.import_module(f"{__package__}.{name}").run():
            print(_line(row), flush=True)
            missed = missed or not row.met
        stolen, total = (now - then for now, then in zip(_ticks(), before, strict=True))
        print(f"{name}: the host kept back {stolen / total:.1%} of the time", file=sys.stderr)
    return int(missed)


sys.exit(main())
