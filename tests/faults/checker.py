"""The verdict: what a script was told, held against what the programs at the far end wrote down.

It knows nothing of Strix's insides, and starts nothing.
"""

import bisect
import itertools
from collections import Counter
from typing import NamedTuple

from tests.faults.inside.counter import LINE_BYTES, line

# The only two reports after which a change may or may not have run: the hub's about a node, and
# the library's about a hub that died in the call.
UNKNOWN = ("outcome_unknown", "connection_lost")
# Output is stored a moment after it is printed, or later if the keeper is frozen.
STORING_SECONDS = 10
SPARE_DESCRIPTORS = 2
SPARE_KIB = 3 * 1024


class Usage(NamedTuple):
    pid: int
    descriptors: int
    kib: int


class Checker:
    """Threads may share one: its lists and counts only grow."""

    def __init__(self):
        self.problems = []
        self._counts = []

    @property
    def tally(self):
        tally = Counter()
        for what, amount in list(self._counts):
            tally[what] += amount
        return tally

    def count(self, what, amount=1):
        self._counts.append((what, amount))

    def fail(self, where, what):
        self.problems.append(f"{where}: {what}")

    def output(self, where, chunks, batches, full):
        """`chunks` count from the first line. `batches` are the counter's (time, lines so far),
        and `full` the (from, until) times of a full disk."""
        ends = [lines * LINE_BYTES for _, lines in batches]
        printed = b"".join(map(line, range(batches[-1][1])))
        at = 0
        for cursor, data, dropped in chunks:
            if cursor != at + dropped:
                return self.fail(where, f"output goes from byte {at + dropped} to {cursor}")
            if data != printed[cursor : cursor + len(data)]:
                return self.fail(where, f"output after byte {cursor} is not what was printed")
            if dropped:
                lost = batches[bisect.bisect_right(ends, at) : bisect.bisect_left(ends, cursor) + 1]
                if not all(_near(when, full) for when, _ in lost):
                    return self.fail(
                        where, f"bytes {at} to {cursor} were dropped with room to spare"
                    )
                self.count("excused: output bytes in counted gaps", dropped)
            self.count("output bytes", len(data))
            at = cursor + len(data)
        if at != len(printed):
            return self.fail(where, f"output ends at byte {at} of {len(printed)}")
        return None

    def events(self, where, live, late, times, full):
        """Each reader's events of a session that sent the notices n1, n2... at these times."""
        sent = [f"n{number}" for number in range(1, len(times) + 1)]
        # One that a full disk kept out of the ring was never there to be heard.
        due = [n for n, when in zip(sent, times, strict=True) if n in live or not _near(when, full)]
        self.count("events", len(live))
        self.count("excused: events in counted gaps", len(sent) - len(due))
        if live != ["started", *due, "done", "exited"]:
            self.fail(where, f"{len(sent)} notices were sent, and the events were {' '.join(live)}")
        elif late != live:
            self.fail(where, f"a second client's events were {' '.join(late)}")

    def changes(self, where, kind, told, arrived):
        """`told` has the answer for each number from 0: "done" or an error's code."""
        times = Counter(arrived)
        for stranger in times.keys() - {str(number) for number in range(len(told))}:
            self.fail(where, f"{kind} {stranger!r} arrived and was never sent")
        for number, answer in enumerate(told):
            ran = times[str(number)]
            if answer in UNKNOWN:
                allowed, label = (0, 1), f"excused: {kind}s with {answer}"
            elif answer == "done":
                allowed, label = (1,), f"{kind}s done"
            else:
                allowed, label = (0,), f"{kind}s refused with {answer}"
            self.count(label)
            if ran not in allowed:
                self.fail(
                    where, f"{kind} {number} arrived {ran} times, and its answer was {answer}"
                )
        done = {str(number) for number, answer in enumerate(told) if answer == "done"}
        order = [int(number) for number in arrived if number in done]
        for earlier, later in itertools.pairwise(order):
            if later < earlier:
                self.fail(where, f"{kind} {earlier} overtook {later}")

    def stream(self, where, whole, received, *, clean):
        """One direction of a tunnel's connection. It may be cut, but only with a reset."""
        if not whole.startswith(received):
            self.fail(where, "a tunnel delivered bytes that were not sent there")
        elif clean and received != whole:
            self.fail(where, f"a tunnel ended cleanly at byte {len(received)} of {len(whole)}")
        self.count("tunnel bytes", len(received))
        self.count("tunnel streams whole" if clean else "tunnel streams reset")

    def copy(self, where, source, before, found, *, done):
        """Each is a tree, as {path: bytes}. Only an unfinished copy may leave hidden drafts."""
        for path in source.keys() | before.keys() | found.keys():
            if done:
                right = path in source and found.get(path) == source[path]
            else:
                is_draft = path.endswith(".part") and path not in source
                right = is_draft or found.get(path) in (source.get(path), before.get(path))
                right = right and (path in found or path not in before)
            if not right:
                self.fail(where, f"{path} is wrong {'after' if done else 'during'} a copy")

    def usage(self, where, samples):
        """One process at rest after each round. Its first round only warms it up.

        Gives the first and last sample that count.
        """
        same = [sample for sample in samples if sample.pid == samples[-1].pid][1:]
        if len(same) < 3:
            return self.fail(where, "it did not live long enough to show that it stays flat")
        first, last = same[0], same[-1]
        if last.descriptors > first.descriptors + SPARE_DESCRIPTORS:
            self.fail(where, f"descriptors grew from {first.descriptors} to {last.descriptors}")
        if last.kib > first.kib + SPARE_KIB:
            self.fail(where, f"memory grew from {first.kib} to {last.kib} KiB")
        return first, last


def _near(when, spells):
    return any(start - STORING_SECONDS <= when <= end for start, end in spells)
