"""What a hub costs at rest, and with many idle sessions."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from strixcore import Hub
from strixcore.engine.shells.leader import LEADER_NAME
from tests.support.mcp import McpClient

from .rows import TENFOLD, Row, benchmark, kilobytes, medians, milliseconds, under, within
from .tmux import hub_and_keeper, new_home


def _wake_ups(pids: Sequence[int]) -> int:
    threads = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/status"))
    counts = re.findall(r"ctxt_switches:\s+(\d+)", "".join(map(Path.read_text, threads)))
    return sum(map(int, counts))


@benchmark
def at_rest(short: bool) -> Iterator[Row]:
    seconds = 1 if short else 20
    with new_home() as box:
        door, daemons = McpClient(box), hub_and_keeper(box)
        shell = door.call("sessions_spawn", cwd="/")["uuid"]
        assert door.call("sessions_wait", uuid=shell)["reason"] == "prompt"
        # The timers of start-up and of the last call run out first.
        time.sleep(2 * seconds)
        before = _wake_ups(daemons)
        time.sleep(seconds)
        woke, held = _wake_ups(daemons) - before, kilobytes(daemons, "Pss") / 1000
        assert door.call("sessions_run", uuid=shell, command="true")["results"][0]["exitCode"] == 0
    yield under("The hub and keeper at rest with one shell, PSS", held, "MB", 40)
    yield Row(f"Their wake-ups in {seconds} s", woke, None, "", "none", woke == 0)


def _start_shells(hub: Hub, count: int) -> float:
    """The seconds that it takes."""

    def start() -> None:
        assert hub.spawn(cwd="/", shell="sh").wait().reason == "prompt"

    return sum(milliseconds(start, count)) / 1000


def _listing(hub: Hub, count: int) -> float:
    def list_all() -> None:
        assert sum(not view.exited for view in hub.sessions()) == count

    return medians(list_all, times=1)[0]


@benchmark
def more_sessions(short: bool) -> Iterator[Row]:
    few, many = (5, 50) if short else (100, 1000)
    with new_home() as box, box.library() as hub:
        daemons = hub_and_keeper(box)
        first, before = _start_shells(hub, few), kilobytes(daemons, "Anonymous")
        list_few = _listing(hub, few)
        rest, after = _start_shells(hub, many - few), kilobytes(daemons, "Anonymous")
        list_many = _listing(hub, many)
    each = (after - before) / (many - few)
    yield under(f"Each of {many:,} idle sessions, without its program", each, "kB", 40)
    yield within(f"Starting them, beside {few}", first + rest, first, "s", TENFOLD)
    yield within(f"Listing them, beside {few}", list_many, list_few, "ms", TENFOLD)


@benchmark
def live_commands(short: bool) -> Iterator[Row]:
    count = 2 if short else 50
    with new_home() as box, box.library() as hub:
        daemons = hub_and_keeper(box)
        before = kilobytes(daemons, "Pss_Anon")
        for _ in range(count):
            hub.spawn("echo up; sleep 1000", cwd="/").wait("up")
        below = psutil.Process(daemons[1]).children(recursive=True)
        leaders = [each.pid for each in below if each.name() == LEADER_NAME]
        assert len(leaders) >= count
        each = (kilobytes([*daemons, *leaders], "Pss_Anon") - before) / count / 1000
    yield Row(f"Each of {count} sessions that run a command, without it", each, None, "MB")
