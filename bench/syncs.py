"""`strix sync` beside rsync, both over a real sshd; and the round trips of a read and an edit."""

from __future__ import annotations

import itertools
import random
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support.conditions import need
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.relay import Relay
from tests.support.sshd import Sshd
from tests.support.trees import describe, write_tree

from .rows import TENFOLD, Row, benchmark, faster, medians, milliseconds, under, within

_ROUND_TRIP_MS = 80


def _project(folder: Path, count: int) -> Path:
    """A repository with every file added. Its `.git` is elsewhere, and rsync leaves that out."""
    noise = random.Random(0)
    files = {f"{n // 50}/{n}": noise.randbytes(noise.randrange(100, 4000)) for n in range(count)}
    write_tree(folder, {**files, ".gitignore": b"*.o\nbuild/\nnode_modules/\n.env\n"})
    git = [need("git"), "-C", str(folder)]
    subprocess.run([*git, "init", "-q", f"--separate-git-dir={folder}.git"], check=True)
    subprocess.run([*git, "add", "--intent-to-add", "."], check=True)
    return folder


def _check(source: Path, *copies: Path) -> None:
    wanted = describe(source)
    del wanted[".git"]
    assert all(describe(copy) == wanted for copy in copies)


def _first(sync: Callable[[], object], source: Path, copy: Path, times: int) -> float:
    taken = []
    for _ in range(times):
        shutil.rmtree(copy, ignore_errors=True)
        taken += milliseconds(sync, times=1)
        _check(source, copy)
    return statistics.median(taken)


@benchmark
def sync(short: bool) -> Iterator[Row]:
    count, times = (100, 1) if short else (20_000, 3)
    with tempfile.TemporaryDirectory() as name, Fleet(folder := Path(name)) as fleet:
        node = fleet.new_node("web")
        sshd = fleet.enter_context(Sshd(folder / "ssh", node.env))
        host = sshd.start_master()
        fleet.hub.strix("nodes", "add", "web", "--ssh", host, "--ssh-command", sshd.ssh_command)
        source, ours, theirs = _project(folder / "source", count), folder / "a", folder / "b"
        rsync_command = [need("rsync"), "-a", "--exclude=.git", "-e", sshd.ssh_command]
        numbers = itertools.count()

        def strix(tree: Path = source, copy: Path = ours) -> None:
            fleet.hub.strix("sync", tree, f"web:{copy}")

        def rsync() -> None:
            subprocess.run([*rsync_command, f"{source}/", f"{host}:{theirs}"], check=True)

        def after_a_change(work: Callable[[], None]) -> Callable[[], None]:
            def changed() -> None:
                # rsync would miss a change of the same size in the same second.
                (source / "0/0").write_text("x" * next(numbers))
                work()

            return changed

        def beside(what: str) -> str:
            return f"`strix sync` of {count:,} files, {what}, beside `rsync -a` over ssh"

        first = _first(strix, source, ours, times), _first(rsync, source, theirs, times)
        yield within(beside("the first time"), *first, "ms", 2)
        yield faster(beside("none changed"), *medians(strix, rsync, times=times), "ms", 1.5)
        changed = medians(after_a_change(strix), after_a_change(rsync), times=times)
        _check(source, theirs)
        after_a_change(strix)()
        _check(source, ours)
        yield faster(beside("one changed"), *changed, "ms", 1.5)
        small, copy = _project(folder / "small", count // 10), folder / "c"
        tenth = _first(lambda: strix(small, copy), small, copy, times)
        yield within(
            f"That first sync, beside one of {count // 10:,}", first[0], tenth, "ms", TENFOLD
        )


@benchmark
def file_round_trips(short: bool) -> Iterator[Row]:
    with (
        tempfile.TemporaryDirectory() as name,
        Relay((folder := Path(name)) / "relay") as relay,
        Proxy(relay.port, round_trip=_ROUND_TRIP_MS / 1000) as proxy,
        Fleet(folder) as fleet,
    ):
        fleet.add_relayed_node(relay, "web", node_url=proxy.in_place_of(relay))
        hub = fleet.enter_context(fleet.hub.library())
        text = "a line of source\n" * 500
        (path := folder / "file").write_text(f"{text}count = 0\n")
        numbers = itertools.count()

        def read() -> None:
            assert hub.read_file(path, node="web").text.startswith(text)

        def edit() -> None:
            old = next(numbers)
            assert hub.edit_file(path, f"= {old}\n", f"= {old + 1}\n", node="web").replaced == 1

        taken = medians(read, edit, times=1 if short else 5)
    for tool, each in zip(("files_read", "files_edit"), taken, strict=True):
        work = f"`{tool}` on a node at {_ROUND_TRIP_MS} ms"
        yield under(work, each / _ROUND_TRIP_MS, "round trips", 1.5)
