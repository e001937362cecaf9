"""What a hub costs at rest, with many idle sessions, and after many sessions and much output."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Sequence
from pathlib import Path

from strixcore import Hub
from tests.support.mcp import McpClient

from .caller import Caller
from .rows import Row, medians
from .sdk_server import sdk_server
from .tmux import Tmux, new_home

_REST_SECONDS = 20


def run() -> list[Row]:
    return [*_at_rest(), *_with_idle_sessions(), *_after_use()]


def _kilobytes(pids: Sequence[int], counter: str = "Pss") -> float:
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return 1.024 * sum(map(int, re.findall(rf"(?m)^{counter}: +(\d+)", rollups)))


def _wake_ups(pids: Sequence[int]) -> int:
    threads = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/status"))
    counts = re.findall(r"ctxt_switches:\s+(\d+)", "".join(map(Path.read_text, threads)))
    return sum(map(int, counts))


def _at_rest() -> list[Row]:
    with sdk_server() as (pid, _):
        peer = _kilobytes([pid]) / 1000
    with new_home() as box:
        door = McpClient(box)
        door.call("sessions_wait", uuid=door.call("sessions_spawn", cwd="/")["uuid"])
        daemons = [box.pid("hub.lock"), box.pid("hub/keeper.lock")]
        # The timers of start-up and of the last call run out first.
        time.sleep(2 * _REST_SECONDS)
        before = _wake_ups(daemons)
        time.sleep(_REST_SECONDS)
        woke, ours = _wake_ups(daemons) - before, _kilobytes(daemons) / 1000
    return [
        Row(
            "Hub and keeper at rest with one shell, PSS, beside the SDK's server",
            *(ours, peer, "MB", "under 50 MB", ours < 50),
        ),
        Row(f"Their wake-ups in {_REST_SECONDS} s", woke, None, "", "none", woke == 0),
    ]


def _idle_shells(hub: Hub, count: int) -> None:
    for _ in range(count):
        assert hub.spawn(cwd="/", shell="sh").wait().reason == "prompt"


def _with_idle_sessions() -> list[Row]:
    with new_home() as few, new_home() as box, few.library() as small, box.library() as hub:
        _idle_shells(small, 10)
        _idle_shells(hub, 10)
        daemons = [box.pid("hub.lock"), box.pid("hub/keeper.lock")]
        before = _kilobytes(daemons, "Anonymous")
        _idle_shells(hub, 990)
        ours = (_kilobytes(daemons, "Anonymous") - before) / 990
        with contextlib.ExitStack() as callers:
            works = []
            for door, library in ((McpClient(box), hub), (McpClient(few), small)):
                caller = callers.enter_context(contextlib.closing(Caller(door.port, door.token)))
                uuid = library.sessions()[0].uuid
                works.append(lambda c=caller, u=uuid: c.call("sessions_read_output", uuid=u))
            many, ten = medians(*works, times=100, rounds=40)
    with new_home() as box:
        tmux = Tmux(box)
        server = [int(tmux("display-message", "-p", "#{pid}"))]
        before = _kilobytes(server, "Anonymous")
        for number in range(1000):
            tmux.spawn(str(number), "sh")
        by_tmux = (_kilobytes(server, "Anonymous") - before) / 1000
    return [
        Row("Each of 1,000 idle sessions, beside tmux", ours, by_tmux, "kB", "under 40", ours < 40),
        Row("A read with 1,000, beside one with 10", many, ten, "ms", "as fast", many < 1.15 * ten),
    ]


def _after_use() -> list[Row]:
    with new_home() as box, box.library() as hub:

        def use(sessions: int, output: int) -> float:
            for _ in range(sessions):
                hub.run("true", check=True)
            hub.run(f"head -c {output} /dev/zero | tr '\\0' x", max_chars=100, check=True)
            hub.prune()
            return _kilobytes([box.pid("hub.lock"), box.pid("hub/keeper.lock")]) / 1000

        small, large = use(100, 60_000_000), use(1000, 600_000_000)
        # The allocator's high-water mark takes a few rounds to settle.
        *_, third, _, fifth = [use(1000, 60_000_000) for _ in range(4)]
    work = "Memory after 1,000 sessions and 600 MB of output, beside a tenth of each"
    return [
        Row(work, large, small, "MB", "under 10x", large <= 10 * small),
        Row("After 5,000 sessions, beside 3,000", fifth, third, "MB", "flat", fifth < 1.05 * third),
    ]
