"""Carry real work through seeded faults, and check that nothing is lost: see docs/faults.md."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from tests.faults.checker import Checker
from tests.faults.inside.plants import PLANTS
from tests.faults.run import Run
from tests.faults.schedule import plan
from tests.faults.stage import Stage

ROOT = Path(__file__).parent.parent.parent
LIMIT_MINUTES = 20
_PROBLEMS_SHOWN = 20


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.faults", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, metavar="N")
    parser.add_argument("--faults", type=int, default=500, metavar="N")
    parser.add_argument("--nodes", type=int, default=10, metavar="N")
    parser.add_argument("--plant", choices=PLANTS, help="a bug that must make the run fail")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if not (1 <= asked.nodes <= 50 and 1 <= asked.faults <= 600):
        parser.error(f"{LIMIT_MINUTES} minutes hold 1 to 50 nodes and 1 to 600 faults")
    if lacking := [each for each in ("unshare", "faketime") if not shutil.which(each)]:
        parser.error(f"install {' and '.join(lacking)} first")
    return asked


def isolate():
    """Start again in new namespaces, whose mounts and processes all end with the run."""
    unshare = ["unshare", "--mount", "--net", "--pid", "--mount-proc", "--kill-child"]
    unshare += ["--map-root-user"] * (os.geteuid() != 0)
    # The shell reaps the daemons. A killed libfaketime leaves files in /dev/shm.
    first = ["sh", "-c", 'mount -t tmpfs shm /dev/shm && "$@"; exit', "sh"]
    again = [sys.executable, "-m", "tests.faults", "--isolated", *sys.argv[1:]]
    os.execvp("unshare", [*unshare, *first, *again])


def play(asked, checker, notes):
    """It stops after the first round that shows a problem."""
    names = [f"node{number + 1}" for number in range(asked.nodes)]
    with Stage(Path(tempfile.mkdtemp(dir="/dev/shm")), notes, names, asked.plant) as stage:
        stage.build()
        run = Run(stage, checker, asked.seed)
        for number, faults in enumerate(plan(asked.seed, asked.faults, names), 1):
            print(f"{time.strftime('%T')} round {number}: {len(faults)} faults", file=sys.stderr)
            try:
                run.round(faults)
            except Exception:
                checker.fail(f"round {number}", traceback.format_exc())
                # The work that is still going on fails too as the stage comes down.
                checker.fail = lambda *_: None
            if checker.problems:
                return
        for name, ends in run.judge_usage().items():
            if ends:
                (_, descriptors, kib), last = ends
                print(
                    f"{name:16} descriptors {descriptors:3} to {last.descriptors:3}, "
                    f"memory {kib:6,} to {last.kib:6,} KiB"
                )


def out_of_time(*_):
    raise TimeoutError(f"the run has taken its {LIMIT_MINUTES} minutes")


def main():
    asked = parse()
    if not asked.isolated:
        isolate()
    began, checker = time.monotonic(), Checker()
    notes = ROOT / "build" / "faults" / f"{asked.plant or 'seed'}-{asked.seed}"
    shutil.rmtree(notes, ignore_errors=True)
    notes.mkdir(parents=True)
    signal.signal(signal.SIGALRM, out_of_time)
    signal.alarm(LIMIT_MINUTES * 60)
    try:
        play(asked, checker, notes)
    except Exception:
        checker.fail("the run", traceback.format_exc())
    for log in notes.glob("*/stderr"):
        if "Traceback" in log.read_text(errors="replace"):
            checker.fail(log.parent.name, f"{log} has a traceback")
    for what, amount in sorted(checker.tally.items()):
        print(f"{amount:13,} {what}")
    print(*checker.problems[:_PROBLEMS_SHOWN], sep="\n")
    verdict = f"FAILED (problems: {len(checker.problems)})" if checker.problems else "passed"
    print(f"{verdict} in {time.monotonic() - began:.0f} s; logs are in {notes}", flush=True)
    # Work that hangs must not hold up the exit.
    os._exit(bool(checker.problems))


if __name__ == "__main__":
    main()
