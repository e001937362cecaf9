"""How soon the switcher is on the screen, and how soon it answers a key."""

from __future__ import annotations

import contextlib
import os
import select
import subprocess
import termios
import time
from collections.abc import Callable, Iterator

from tests.support.sandbox import Sandbox

from .rows import Row, benchmark, medians, milliseconds, percentile, under, within
from .tmux import new_home

_SELECTED = b";7;49m   job-%d "


@contextlib.contextmanager
def _switcher(box: Sandbox) -> Iterator[Callable[[bytes, bytes], None]]:
    """It gives a function that types keys, and waits for some bytes."""
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (24, 80))
    process = subprocess.Popen(
        ["setsid", "--ctty", *box.command("strix")],
        env={**box.env, "TERM": "xterm-256color"},
        stdin=slave,
        stdout=slave,
        stderr=slave,
    )

    def exchange(keys: bytes, awaited: bytes) -> None:
        os.write(master, keys)
        output = b""
        while awaited not in output:
            assert select.select([master], [], [], 30)[0], output
            output += os.read(master, 65536)

    try:
        yield exchange
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)


def _start_jobs(box: Sandbox, numbers: range) -> None:
    with box.library() as hub:
        for number in numbers:
            command = f"echo output-{number}; exec sleep 100000"
            session = hub.spawn(command, cwd="/", shell="/bin/sh", name=f"job-{number}")
        assert session.wait("output-", timeout=60).reason == "matched"


@benchmark
def switcher(short: bool) -> Iterator[Row]:
    few, many = (3, 6) if short else (100, 500)
    with new_home() as box:
        _start_jobs(box, range(few))

        def first_frame() -> None:
            # The preview is the last part to arrive, and only there does this begin a row.
            with _switcher(box) as exchange:
                exchange(b"", b"moutput-%d" % (few - 1))

        def list_sessions() -> None:
            assert f"job-{few - 1}" in box.strix("sessions", "list", timeout=None).stdout

        ours, peer = medians(first_frame, list_sessions, times=1, rounds=1 if short else 10)
        work = f"`strix` to its first full frame, {few} sessions, beside `strix sessions list`"
        yield within(work, ours, peer, "ms", 4)

        _start_jobs(box, range(few, many))
        with _switcher(box) as exchange:
            exchange(b"", _SELECTED % (many - 1))
            below, taken = iter(range(many - 2, -1, -1)), []
            for _ in range(min(many - 1, 200)):
                taken += milliseconds(lambda: exchange(b"j", _SELECTED % next(below)), 1)
                # As fast as a key repeats.
                time.sleep(0.03)
        yield under(f"A key to its frame, p99, {many} sessions", percentile(taken, 99), "ms", 50)
