"""Much output: how fast a session takes it, and how the hub answers meanwhile."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from strixcore import Hub
from tests.support.mcp import McpClient

from .caller import Caller
from .rows import (
    TENFOLD,
    Row,
    benchmark,
    faster,
    kilobytes,
    medians,
    milliseconds,
    percentile,
    within,
)
from .tmux import Tmux, hub_and_keeper, new_home

_LINE = b"The quick brown fox jumps over the lazy dog, and then does it all over once more.\n"


@benchmark
def cat(short: bool) -> Iterator[Row]:
    megabytes = 2 if short else 64
    with new_home() as box, box.library() as hub:
        file = _text(box.home, megabytes)
        works = (lambda: _in_strix(hub, file, 1), lambda: _in_a_bare_pty(file))
        ours, bare = medians(*works, times=1, rounds=7)
    work = f"`cat` of {megabytes} MB, beside a reader that throws a terminal's output away"
    yield faster(work, ours, bare, "ms", 0.8)


@benchmark
def more_output(short: bool) -> Iterator[Row]:
    megabytes = 1 if short else 32
    with new_home() as box, box.library() as hub:
        file, daemons = _text(box.home, megabytes), hub_and_keeper(box)
        (once,) = medians(lambda: _in_strix(hub, file, 1), times=1)
        before = kilobytes(daemons, "VmHWM") / 1000
        (tenfold,) = milliseconds(lambda: _in_strix(hub, file, 10), 1)
        after = kilobytes(daemons, "VmHWM") / 1000
    yield within(f"`cat` of {10 * megabytes} MB, beside {megabytes}", tenfold, once, "ms", TENFOLD)
    # What a session keeps is bounded, so this should not grow at all.
    yield within("Peak memory of the hub and keeper", after, before, "MB", 1.5)


def _text(folder: Path, megabytes: int) -> Path:
    (file := folder / "text").write_bytes(_LINE * (megabytes * 1_000_000 // len(_LINE)))
    return file


def _shown_bytes(file: Path) -> int:
    """A terminal adds a carriage return to each line."""
    return file.stat().st_size // len(_LINE) * (len(_LINE) + 1)


def _in_strix(hub: Hub, file: Path, times: int) -> None:
    result = hub.run("cat" + f" {file}" * times, max_chars=400, check=True)
    assert result.next_cursor == times * _shown_bytes(file)
    assert result.text.endswith(_LINE.decode())


def _in_a_bare_pty(file: Path) -> None:
    master, slave = os.openpty()
    with subprocess.Popen(["cat", file], stdout=slave):
        os.close(slave)
        count = 0
        with contextlib.suppress(OSError):
            while data := os.read(master, 65536):
                count += len(data)
    os.close(master)
    assert count == _shown_bytes(file)


@benchmark
def status_in_floods(short: bool) -> Iterator[Row]:
    with new_home() as box, box.library() as hub:
        door = McpClient(box)
        with contextlib.closing(Caller(door.port, door.token)) as caller:
            floods = [hub.spawn("yes", cwd="/") for _ in range(4)]
            for flood in floods:
                flood.wait("^y$", max_chars=0)
            before = [flood.view().end_cursor for flood in floods]
            ours = percentile(milliseconds(caller.status, 300 if short else 3000), 99)
            assert all(f.view().end_cursor > end for f, end in zip(floods, before, strict=True))
    with new_home() as box:
        tmux = Tmux(box)
        for number in range(4):
            tmux.spawn(f"flood{number}", "yes")

        def ask_tmux() -> None:
            assert tmux("display-message", "-p", "x") == "x\n"

        peer = percentile(milliseconds(ask_tmux, 10 if short else 200), 99)
    work = "`hub_status`, p99, while four sessions flood, beside `tmux display-message`"
    yield faster(work, ours, peer, "ms", 5)
