"""Programs that report their state as agents do: how soon that is heard, and at what cost."""

from __future__ import annotations

import functools
import itertools
import os
import shlex
import statistics
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from strixcore import Hub
from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.relay import Relay

from .rows import TENFOLD, Row, benchmark, faster, kilobytes, medians, milliseconds, within
from .tmux import Tmux, hub_and_keeper, new_home

# It works until it is given a line, reports that it is blocked, and works again after the next.
_REPORTER = r"""
$| = 1; open my $go, "<", $ARGV[0] or die;
while (1) {
    print "\e]7501;state=working\a"; <$go> // last;
    print "\e]7501;state=blocked:kind=permission\a"; <$go> // last;
}
"""
# Ten frames a second of a status line above an input box, each drawn as a whole.
_SPINNER = r"""
$| = 1; system "stty raw -echo"; print "\e]7501;state=working\a\e[?2004h", "\r\n" x 4;
my $rule = "\xe2\x94\x80" x 100;
for (my $frame = 0;; $frame++) {
    my $mark = "\xe2\xa0" . chr(0x80 + $frame % 64);
    print "\e[?2026h\e[4A\r\e[2K\e[33m$mark Working\e[0m ($frame)\r\n",
        "\e[2K$rule\r\n\e[2K> \r\n\e[2K$rule\r\n\e[?2026l";
    vec(my $keys = "", 0, 1) = 1; select $keys, undef, undef, 0.1;
}
"""
_SETTLE_SECONDS = 0.05


@benchmark
def report(short: bool) -> Iterator[Row]:
    times = 2 if short else 60
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(Path(folder, "relay")) as relay,
        Fleet(Path(folder)) as fleet,
        fleet.hub.library() as hub,
    ):
        fleet.add_relayed_node(relay, "web")
        for node, where in ((None, "here"), ("web", "on a node")):
            ours = _milliseconds_to_hear(hub, node, Path(folder, where), times)
            run = functools.partial(hub.run, "true", node=node, check=True)
            (peer,) = medians(run, times=times, rounds=1)
            work = f"From a report to a waiting client {where}, beside our own run of `true`"
            yield faster(work, ours, peer, "ms", 1)


def _milliseconds_to_hear(hub: Hub, node: str | None, fifo: Path, times: int) -> float:
    os.mkfifo(fifo)
    session = hub.spawn(shlex.join(["perl", "-e", _REPORTER, str(fifo)]), node=node, cwd="/")

    def hear() -> float:
        assert session.wait().reason == "needs_input"
        return time.perf_counter()

    taken = []
    with fifo.open("wb", buffering=0) as go, ThreadPoolExecutor(1) as waiter:
        for _ in range(times):
            eventually(lambda: (status := session.view().status) and status.state == "working")
            heard = waiter.submit(hear)
            time.sleep(_SETTLE_SECONDS)
            assert not heard.done()
            began = time.perf_counter()
            go.write(b"\n")
            taken.append((heard.result() - began) * 1000)
            assert session.view().attention == "blocked"
            go.write(b"\n")
    return statistics.median(taken)


@benchmark
def spinners(short: bool) -> Iterator[Row]:
    count, seconds = (3, 1) if short else (50, 15)
    command = shlex.join(["perl", "-e", _SPINNER])
    with new_home() as box, box.library() as hub:
        box.strix("notify", "add", "--command", "touch ~/notified")
        pids = hub_and_keeper(box)
        sessions = [hub.spawn(command, cwd="/") for _ in range(count)]
        assert all(each.wait("Working", screen=True).reason == "matched" for each in sessions)
        ours, keeper = _percent_of_a_core(pids, seconds)
        assert all(each.view().status.state == "working" for each in sessions)
        assert not (box.home / "notified").exists()
    with new_home() as box:
        tmux = Tmux(box)
        for number in range(count):
            tmux.spawn(f"agent{number}", command)
        (peer,) = _percent_of_a_core([int(tmux("display-message", "-p", "#{pid}"))], seconds)
        assert all("Working" in tmux("capture-pane", "-p", "-t", f"agent{n}") for n in range(count))
    work = f"The hub with {count} spinners and notifications on, beside tmux's server"
    yield within(work, ours, peer, "% of a core", 1)
    yield Row("The keeper meanwhile", keeper, None, "% of a core")


@benchmark
def more_events(short: bool) -> Iterator[Row]:
    few = 10 if short else 900
    (time_few, memory_few), (time_many, memory_many) = map(_prompt_events, (few, 10 * few))
    work = f"Raising and reading {10 * few:,} events, beside {few}"
    yield within(work, time_many, time_few, "ms", TENFOLD)
    yield within("The hub's peak memory", memory_many, memory_few, "MB", 10)


def _prompt_events(count: int) -> tuple[float, float]:
    """A shell prompts so many times. The time until a client has them all, and the peak memory."""
    with new_home() as box, box.library() as hub:
        shell = hub.spawn(cwd="/", shell="sh")
        assert shell.wait().reason == "prompt"
        events = hub.events(kinds=["prompt"], timeout=60)

        def raise_and_read() -> None:
            shell.send(keys=["Enter"] * count)
            assert len(list(itertools.islice(events, count))) == count

        (taken,) = milliseconds(raise_and_read, 1)
        return taken, kilobytes([hub.status().pid], "VmHWM") / 1000


def _percent_of_a_core(pids: Iterable[int], seconds: float) -> list[float]:
    def nanoseconds() -> list[int]:
        threads = (Path(f"/proc/{pid}/task").glob("*/schedstat") for pid in pids)
        return [sum(int(each.read_text().split()[0]) for each in process) for process in threads]

    time.sleep(seconds / 5)
    before = nanoseconds()
    time.sleep(seconds)
    return [(now - then) / seconds / 1e7 for now, then in zip(nanoseconds(), before, strict=True)]
