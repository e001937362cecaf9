"""Jobs that print all the time, as builds do: how long they take, and typing beside them."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import selectors
import shlex
import statistics
import subprocess
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from strixcore import Hub
from tests.support.sandbox import Sandbox

from .rows import Row, benchmark, faster, percentile, within
from .tmux import Tmux, new_home

_LINE = b"." * 79 + b"\r\n"
_LINES_IN_A_BURST = 50
# It starts when its file is unlocked, so that all jobs run together however slowly they came up.
_JOB = rf"""
$| = 1; open my $gate, "<", $ARGV[0] or die; print "ready\n"; flock $gate, 1;
my $burst = ("." x 79 . "\n") x {_LINES_IN_A_BURST};
for (1 .. $ARGV[1]) {{ print $burst; select undef, undef, undef, 0.002 }}
"""
_ENDLESS = 10**9
_ECHO = "stty raw -echo; echo ready; cat"
# No escape sequence of either program holds it.
_KEY = b"%"


def _job(gate: Path, bursts: int) -> list[str]:
    return ["perl", "-e", _JOB, str(gate), str(bursts)]


@benchmark
def chatty_jobs(short: bool) -> Iterator[Row]:
    bursts, rounds = (20, 1) if short else (1000, 3)
    with new_home() as box, box.library() as hub:
        gate = box.home / "gate"
        for count in (1, 8, 32):
            taken = [
                (_in_strix(hub, gate, count, bursts), _on_bare_terminals(gate, count, bursts))
                for _ in range(rounds)
            ]
            ours, bare = map(statistics.median, zip(*taken, strict=True))
            work = f"Jobs that print 4 kB every 2 ms, {count} at once, beside bare terminals"
            yield within(work, ours, bare, "s", 1.1 if count == 8 else None)


def _in_strix(hub: Hub, gate: Path, count: int, bursts: int) -> float:
    with gate.open("w") as closed:
        fcntl.flock(closed, fcntl.LOCK_EX)
        jobs = [hub.spawn(shlex.join(_job(gate, bursts)), cwd="/") for _ in range(count)]
        assert all(job.wait("^ready$").reason == "matched" for job in jobs)
    began = time.perf_counter()
    assert [job.wait(max_chars=200).exit_code for job in jobs] == [0] * count
    taken = time.perf_counter() - began
    assert all(job.export("raw").count(_LINE) == bursts * _LINES_IN_A_BURST for job in jobs)
    hub.prune()
    return taken


def _on_bare_terminals(gate: Path, count: int, bursts: int) -> float:
    with contextlib.ExitStack() as jobs, selectors.DefaultSelector() as terminals:
        with gate.open("w") as closed:
            fcntl.flock(closed, fcntl.LOCK_EX)
            for _ in range(count):
                master, slave = os.openpty()
                jobs.enter_context(subprocess.Popen(_job(gate, bursts), stdout=slave))
                jobs.callback(os.close, master)
                os.close(slave)
                _read_until(master, b"ready\r\n")
                terminals.register(master, selectors.EVENT_READ)
        began, total = time.perf_counter(), 0
        while terminals.get_map():
            for terminal, _ in terminals.select():
                try:
                    total += len(os.read(terminal.fd, 65536))
                except OSError:
                    terminals.unregister(terminal.fd)
        taken = time.perf_counter() - began
    assert total == count * bursts * _LINES_IN_A_BURST * len(_LINE)
    return taken


@benchmark
def echo(short: bool) -> Iterator[Row]:
    keys, rounds = (20, 1) if short else (400, 3)
    ours, peer = [], []
    for _ in range(rounds):
        ours += _echoes_in_strix(keys)
        peer += _echoes_in_tmux(keys)
    work = "A key's echo, p99, attached beside 8 such jobs, beside tmux under the same load"
    yield faster(work, percentile(ours, 99), percentile(peer, 99), "ms", 1)


def _endless_job(box: Sandbox) -> str:
    (gate := box.home / "gate").touch()
    return shlex.join(_job(gate, _ENDLESS))


def _echoes_in_strix(keys: int) -> list[float]:
    with new_home() as box, box.library() as hub:
        jobs = [hub.spawn(_endless_job(box), cwd="/") for _ in range(8)]
        before = [job.wait(r"^\.+$", max_chars=0).next_cursor for job in jobs]
        hub.spawn(_ECHO, cwd="/", name="typing")
        echoes = _echoes(box, box.command("strix", "sessions", "attach", "typing"), keys)
        for view, cursor in zip((job.view() for job in jobs), before, strict=True):
            assert (view.exited, view.end_cursor > cursor) == (False, True)
    return echoes


def _echoes_in_tmux(keys: int) -> list[float]:
    with new_home() as box:
        tmux = Tmux(box)
        tmux("set-option", "-g", "status", "off")
        for number in range(8):
            tmux.spawn(f"job{number}", _endless_job(box))
        tmux.spawn("typing", _ECHO)
        echoes = _echoes(box, [*tmux.command, "attach", "-t", "typing"], keys)
        assert all("...." in tmux("capture-pane", "-p", "-t", f"job{n}") for n in range(8))
    return echoes


def _echoes(box: Sandbox, attach: Sequence[str | Path], keys: int) -> list[float]:
    """Milliseconds from each key to its echo, on the terminal that `attach` runs in."""
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (40, 120))
    client = subprocess.Popen(
        ["setsid", "--ctty", *attach],
        env={**box.env, "TERM": "xterm-256color"},
        stdin=slave,
        stdout=slave,
        stderr=slave,
    )
    os.close(slave)
    try:
        _read_until(master, b"ready")
        taken = []
        for _ in range(keys):
            # This is the pause between keys, and keeps a redrawn key from passing for an echo.
            while select.select([master], [], [], 0.005)[0]:
                os.read(master, 65536)
            began = time.perf_counter()
            os.write(master, _KEY)
            _read_until(master, _KEY)
            taken.append((time.perf_counter() - began) * 1000)
        return taken
    finally:
        client.kill()
        client.wait()
        os.close(master)


def _read_until(terminal: int, wanted: bytes) -> None:
    shown = b""
    while wanted not in shown:
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 65536)
