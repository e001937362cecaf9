"""Turns of real agents on a node, while the hub, strixd and the link are killed at random.

It exits with 1 unless every prompt reached the model once, every answer was exact, no turn was
called done too soon, and every command ran once if it was allowed and never if it was denied.
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

from strixcore.engine.agents.adapters import adapters
from tests.support.model_script import FAILURE, RAN, long_answer
from tests.support.offline import OfflineFleet
from tests.support.stdio_client import StdioClient

FAULTS = ("lost prompts", "repeated prompts", "wrong outcomes", "false done", "wrong runs")
KINDS = ("plain", "long", "held", "paused", "allowed", "denied", "failing")
MOST_FAULTS = 5
KILLS_PER_TURN, KILL_DELAY_S = 0.3, 0.7


class Run:
    def __init__(self, fleet, tools, agent, seed):
        self.fleet, self.tools, self.node = fleet, tools, fleet.add_node("web")
        self.project = fleet.agents[self.node].project
        where = "--node", "web", "--cwd", self.project
        self.uuid = fleet.hub.strix("agents", "start", agent, *where).stdout.strip()
        self.timers = []
        self.counts = Counter(dict.fromkeys(FAULTS, 0))
        self._scripts, self._kills = random.Random(seed), random.Random(f"kills {seed}")
        self._allowed = {}
        """By each turn's mark, how often its command should have run."""

    @property
    def faults(self):
        return sum(self.counts[name] for name in FAULTS)

    def kill_soon(self):
        """Starts a thread that kills something, at any moment of a turn or of the next."""
        node = self.node
        kills = {"hub": self.fleet.hub.kill, "strixd": node.kill_strixd, "link": node.drop_link}
        name = self._kills.choice(sorted(kills))

        def kill():
            # It may be down already.
            with contextlib.suppress(OSError, AssertionError, ValueError, TypeError):
                kills[name]()
                self.counts[f"kills of {name}"] += 1

        self.timers.append(threading.Timer(self._kills.expovariate(1 / KILL_DELAY_S), kill))
        self.timers[-1].start()

    def call(self, tool, **arguments):
        """A turn. It is tried again only if it was refused, which means that nothing was typed."""
        arguments = {"uuid": self.uuid, "timeoutMs": 100_000, **arguments}
        deadline = time.monotonic() + 100
        while True:
            result = self.tools.ask("tools/call", name=tool, arguments=arguments)
            text = result["content"][0]["text"]
            if not result.get("isError"):
                return json.loads(text)
            if "node_offline" not in text or time.monotonic() > deadline:
                return {"state": "refused", "error": text}
            self.counts["calls refused while offline"] += 1
            time.sleep(0.2)

    def take_turn(self, number):
        mark, kind = f"turn-{number}.", self._scripts.choice(KINDS)
        size, gate = self._scripts.randrange(100, 4000), self.fleet.model.gate()
        script, answer = {
            "plain": (f"SAY {mark}", mark),
            "long": (f"{mark}\nA second line\nLONG {size}", long_answer(size)),
            "held": (f"HOLD {gate} SAY {mark}", mark),
            "paused": (f"{mark} LONG {size} PAUSE {gate}", long_answer(size)),
            "allowed": (f"SHELL {mark}", RAN),
            "denied": (f"SHELL {mark}", None),
            "failing": (f"{mark} FAIL 400", None),
        }[kind]
        if kind in ("held", "paused"):
            seconds = self._scripts.uniform(0, 1)
            threading.Thread(target=open_later, args=(gate, seconds), daemon=True).start()
        self._allowed[mark] = int(kind == "allowed")
        if self._kills.random() < KILLS_PER_TURN:
            self.kill_soon()
        turn = self.call("agents_ask", prompt=script)
        if kind in ("allowed", "denied") and turn["state"] == "blocked":
            request = turn["request"]
            if f"tee -a {mark}" not in request["message"]:
                self.fail("wrong outcomes", mark, turn)
            decision = "allow" if kind == "allowed" else "deny"
            turn = self.call("agents_answer", requestId=request["id"], decision=decision)
        self.counts["turns"] += 1
        self.check(mark, kind, answer, turn)

    def check(self, mark, kind, answer, turn):
        state = {"denied": "interrupted", "failing": "error"}.get(kind, "done")
        is_answered = any(each.answer for each in self.fleet.model.arrivals(mark))
        found = turn["state"], turn.get("answer"), turn.get("delivered")
        if turn["state"] == "done" and not is_answered:
            self.fail("false done", mark, turn)
        elif found != (state, answer, True) or (state == "error" and FAILURE not in turn["error"]):
            self.fail("wrong outcomes", f"{mark} ({kind})", turn)
        else:
            return
        # Or one fault would count again in every later turn.
        self.call("agents_ask", prompt="SAY Again", interrupt=True)

    def audit(self):
        """At the end, so that what comes late is counted too."""
        for mark, expected in self._allowed.items():
            if (arrivals := len(self.fleet.model.arrivals(mark))) != 1:
                self.fail("repeated prompts" if arrivals else "lost prompts", mark, arrivals)
            file = self.project / mark
            if (runs := len(file.read_text().splitlines()) if file.exists() else 0) != expected:
                self.fail("wrong runs", mark, runs)

    def fail(self, fault, mark, found):
        self.counts[fault] += 1
        print(f"{fault}: {mark} {str(found)[:1500]}", file=sys.stderr, flush=True)


def open_later(gate, seconds):
    gate.reached.wait()
    time.sleep(seconds)
    gate.open()


@contextlib.contextmanager
def busy_cores(count):
    spinners = [subprocess.Popen([sys.executable, "-Sc", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def run_agent(agent, turns, seed):
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        OfflineFleet(Path(folder)) as fleet,
        StdioClient(fleet.hub, "strix", "mcp") as tools,
    ):
        run = Run(fleet, tools, agent, seed)
        try:
            while run.counts["turns"] < turns and run.faults < MOST_FAULTS:
                run.take_turn(run.counts["turns"])
        finally:
            for timer in run.timers:
                timer.join()
            run.audit()
            counts = ", ".join(f"{name}: {count}" for name, count in run.counts.items())
            print(f"{agent}, {time.monotonic() - began:.0f} s: {counts}", flush=True)
    return run.faults


def main():
    known = sorted(adapters())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", choices=known, action="append", help="default: each in turn")
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--load", type=int, default=0, help="processes that keep a core busy")
    args = parser.parse_args()
    with busy_cores(args.load):
        return int(sum(run_agent(each, args.turns, args.seed) for each in args.agent or known) > 0)


if __name__ == "__main__":
    sys.exit(main())
