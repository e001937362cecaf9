"""Much output: how fast a session takes it, and how the hub answers meanwhile."""

from __future__ import annotations

import contextlib
import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from strixcore import Hub
from tests.support.mcp import McpClient

from .caller import Caller
from .rows import Row, medians, milliseconds, percentile
from .tmux import Tmux, new_home

_LINE = b"The quick brown fox jumps over the lazy dog, and then does it all over once more.\n"
_WIDE_LINE = "Größe, 日本語のテキスト, и немного текста: ✓ done\n".encode()
_LINES = 64_000_000 // len(_LINE)
_SHOWN = _LINES * (len(_LINE) + 1)


def run() -> list[Row]:
    return [*_cat(), *_calls_under_floods()]


def _cat() -> list[Row]:
    with new_home() as box, box.library() as hub:
        (file := box.home / "text").write_bytes(_LINE * _LINES)
        tmux = Tmux(box)
        works: tuple[Callable[[], None], ...] = (
            lambda: _in_strix(hub, file, 1),
            lambda: _in_a_bare_pty(file),
            lambda: tmux.run_to_its_end(f"cat {file}"),
        )
        ours, bare, by_tmux = (64_000 / ms for ms in medians(*works, times=1, rounds=15))
        tenfold = 640_000 / min(milliseconds(lambda: _in_strix(hub, file, 10), 2))
        (wide := box.home / "wide").write_bytes(_WIDE_LINE * (16_000_000 // len(_WIDE_LINE)))
        works = (lambda: _wide_in_strix(hub, wide), lambda: tmux.run_to_its_end(f"cat {wide}"))
        ours_wide, wide_by_tmux = (16_000 / ms for ms in medians(*works, times=1))
    return [
        Row(
            "`cat` of 64 MB in a session, beside a detached tmux pane",
            *(ours, by_tmux, "MB/s", "4x", ours >= 4 * by_tmux),
        ),
        Row("The same, beside a bare PTY reader", ours, bare, "MB/s", "0.9x", ours >= 0.9 * bare),
        Row("640 MB, beside our own 64 MB", tenfold, ours, "MB/s", "0.8x", tenfold >= 0.8 * ours),
        Row("The bare reader, beside tmux", bare, by_tmux, "MB/s", "", True),
        Row("16 MB that is not ASCII, beside tmux", ours_wide, wide_by_tmux, "MB/s", "", True),
    ]


def _in_strix(hub: Hub, file: Path, times: int) -> None:
    result = hub.run("cat" + f" {file}" * times, max_chars=200, check=True)
    assert result.next_cursor == times * _SHOWN
    assert result.text.endswith(_LINE.decode())


def _wide_in_strix(hub: Hub, file: Path) -> None:
    assert hub.run(f"cat {file}", max_chars=200, check=True).text.endswith(_WIDE_LINE.decode())


def _in_a_bare_pty(file: Path) -> None:
    master, slave = os.openpty()
    with subprocess.Popen(["cat", file], stdout=slave):
        os.close(slave)
        count = 0
        with contextlib.suppress(OSError):
            while data := os.read(master, 65536):
                count += len(data)
    os.close(master)
    assert count == _SHOWN


def _calls_under_floods() -> list[Row]:
    with new_home() as box, box.library() as hub:
        door = McpClient(box)
        with contextlib.closing(Caller(door.port, door.token)) as caller:
            idle = statistics.median(milliseconds(caller.status, 2000))
            floods = [hub.spawn("yes", cwd="/") for _ in range(4)]
            for flood in floods:
                flood.wait("^y$", max_chars=0)
            before = [flood.view().end_cursor for flood in floods]
            ours = percentile(milliseconds(caller.status, 5000), 99)
            floor = percentile(_bare_exchanges(5000), 99)
            assert all(f.view().end_cursor > end for f, end in zip(floods, before, strict=True))
    with new_home() as box:
        tmux = Tmux(box)
        for number in range(4):
            tmux.spawn(f"flood{number}", "yes")
        by_tmux = percentile(milliseconds(lambda: tmux("display-message", "-p", "x"), 200), 99)
    return [
        Row(
            "`hub_status`, p99, while four sessions flood, beside `tmux display-message`",
            *(ours, by_tmux, "ms", "faster", ours < by_tmux),
        ),
        Row("The same, beside our own idle p50", ours, idle, "ms", "within 20x", ours <= 20 * idle),
        Row("The same, beside a byte sent through `cat` and back", ours, floor, "ms", "", True),
    ]


def _bare_exchanges(times: int) -> list[float]:
    """What the kernel's scheduler alone adds to a round trip."""
    ours, theirs = socket.socketpair()
    with ours, theirs, subprocess.Popen(["cat"], stdin=theirs, stdout=theirs) as echo:
        # As far apart as calls are, or the two would never leave their core.
        taken = [
            time.sleep(0.0001) or milliseconds(lambda: ours.send(b"x") and ours.recv(1), 1)[0]
            for _ in range(times)
        ]
        echo.kill()
    return taken
