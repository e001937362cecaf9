"""Turns of a real agent on a node, while the hub, strixd and the link are killed at random.

`python -m tests.faults.agent_turns AGENT [--turns N] [--seed N]` exits with 1 unless every prompt
reached the model once, every answer was exact, and every approval ran its command once.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import threading
from collections import Counter
from pathlib import Path

from tests.support.agent_home import AGENTS
from tests.support.model_script import RAN, long_answer
from tests.support.offline import OfflineFleet


def inject(fleet, chance, counts, stop):
    node = fleet.nodes["web"]
    faults = {"hub": fleet.hub.kill, "strixd": node.kill_strixd, "link": node.drop_link}
    while not stop.wait(chance.uniform(0.5, 5)):
        name = chance.choice(sorted(faults))
        # It may be down already.
        with contextlib.suppress(OSError, AssertionError, ValueError, TypeError):
            faults[name]()
            counts[f"kills of {name}"] += 1


def agents(fleet, counts, *words):
    """Again only if the command says that the node was offline, so that nothing was sent."""
    while True:
        done = fleet.hub.strix("agents", *words, status=None)
        if not any(code in done.stderr for code in ("(node_offline)", "(hub_unavailable)")):
            return done
        counts["calls refused while offline"] += 1


def take_turn(fleet, counts, number):
    mark = f"turn-{number}."
    file = fleet.agents[fleet.nodes["web"]].project / mark
    script, expected = [
        (f"SAY {mark}", mark),
        (f"{mark} LONG {2000 + number}", long_answer(2000 + number)),
        (f"SHELL {mark}", RAN),
    ][number % 3]
    done = agents(fleet, counts, "ask", "one", script)
    while done.returncode == 123:
        done = agents(fleet, counts, "allow", "one", "--wait")
    runs = len(file.read_text().splitlines()) if file.exists() else 0
    found = done.returncode, done.stdout, len(fleet.model.arrivals(mark)), runs
    if found != (0, f"{expected}\n", 1, int(expected == RAN)):
        print(mark, repr(found)[:300], done.stderr, file=sys.stderr)
        counts["wrong"] += 1
    counts["turns"] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=AGENTS)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args, counts, stop = parser.parse_args(), Counter(wrong=0), threading.Event()
    with tempfile.TemporaryDirectory() as folder, OfflineFleet(Path(folder)) as fleet:
        where = "--node", "web", "--cwd", fleet.agents[fleet.add_node("web")].project
        fleet.hub.strix("agents", "start", args.agent, "--name", "one", *where)
        faults = threading.Thread(
            target=inject, args=(fleet, random.Random(args.seed), counts, stop)
        )
        faults.start()
        try:
            for number in range(args.turns):
                take_turn(fleet, counts, number)
        finally:
            stop.set()
            faults.join()
    print(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    return int(counts["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
