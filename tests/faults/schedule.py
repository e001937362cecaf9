"""Which fault strikes which machine, when and for how long. The seed decides all of it."""

import random
from typing import NamedTuple

ROUNDS = 8
# Links run five times as fast: one is given up after 6 s, and a call waits 2 s for the next.
LINK_TIME_SCALE = 0.2
_MEAN_GAP_SECONDS = 1.2
_LENGTHS = ((0.1, 1), (1, 5), (5, 8))
_WEIGHTS = {"kill": 6, "freeze": 4, "partition": 4, "fill": 3, "clock": 3}
_DAY = 86_400
_JUMPS = (-400 * _DAY, -_DAY, -3600, -30, 30, 3600, _DAY, 5 * _DAY)


class Fault(NamedTuple):
    at: float
    """Seconds into its round."""
    kind: str
    machine: str
    seconds: float
    detail: object


def measured(nodes):
    """A restart would hide a leak, so these are killed only in the first half of a run."""
    return ["hub", "relay", nodes[0]]


def plan(seed, faults, nodes):
    """A list of faults for each round."""
    chance, rounds = random.Random(seed), []
    for number in range(ROUNDS):
        spared = measured(nodes) if number >= ROUNDS // 2 else []
        at, chosen, count = 0.0, [], len(range(number, faults, ROUNDS))
        while len(chosen) < count:
            [kind] = chance.choices(list(_WEIGHTS), _WEIGHTS.values())
            [machine] = chance.choices(["hub", "relay", chance.choice(nodes)], (3, 2, 10))
            # Half of them strike where the last one did, so that faults pile up.
            machine = chosen[-1].machine if chosen and chance.random() < 0.5 else machine
            if kind == "kill" and machine in spared:
                continue
            at += chance.expovariate(1 / _MEAN_GAP_SECONDS)
            seconds = chance.uniform(*chance.choice(_LENGTHS))
            details = {
                "kill": ("SIGKILL", "SIGKILL", "SIGTERM"),
                "freeze": ("daemon", "daemon", "keeper"),
                "partition": ("out", "in"),
                "clock": _JUMPS,
            }
            detail = chance.choice(details.get(kind, [None]))
            fault = Fault(round(at, 2), kind, machine, round(seconds, 2), detail)
            has_room = len(chosen) + 1 < count and "relay" not in spared
            if detail == "out" and machine in nodes and has_room:
                chosen += _lost_reply(fault)
            else:
                chosen.append(fault)
        rounds.append(sorted(chosen, key=lambda each: each.at))
    return rounds


def _lost_reply(partition):
    """A reply vanishes and the link is soon back, so the hub asks again. Chance seldom does it."""
    restart = Fault(round(partition.at + 0.8, 2), "kill", "relay", 0.1, "SIGKILL")
    return restart, partition._replace(seconds=1)
