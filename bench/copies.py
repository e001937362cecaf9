"""`strix cp` through a relay, beside `scp -r` with ProxyJump."""

from __future__ import annotations

import random
import shutil
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.support.trees import describe, write_noise, write_tree

from .routes import Routes
from .rows import TENFOLD, Row, benchmark, faster, milliseconds, within

Copier = Callable[[Path, Path], object]


def _large_file(folder: Path, megabytes: int) -> None:
    folder.mkdir()
    write_noise(folder / "large", megabytes)


def _small_files(folder: Path, count: int) -> None:
    noise = random.Random(0)
    files = {f"{n // 50}/{n}": noise.randbytes(noise.randrange(100, 4000)) for n in range(count)}
    write_tree(folder, files)


def _seconds(source: Path, copier: Copier, times: int) -> float:
    """The median. Every copy is compared with its source."""
    wanted, target, taken = describe(source), source.with_name("target"), []
    for _ in range(times):
        taken += milliseconds(lambda: copier(source, target), times=1)
        assert describe(target) == wanted
        shutil.rmtree(target)
    return statistics.median(taken) / 1000


def _strix_cp(routes: Routes) -> Copier:
    return lambda source, target: routes.box.strix("cp", source, f"web:{target}")


def _beside_scp(what: str, make: Callable[[Path], None], scp_times: int, lead: int) -> Row:
    with Routes() as routes:
        make(source := routes.folder / "source")
        ours, peer = _seconds(source, _strix_cp(routes), 3), _seconds(source, routes.scp, scp_times)
    work = f"`strix cp` of {what} through a relay, beside `scp -r` with ProxyJump"
    return faster(work, ours, peer, "s", lead)


@benchmark
def copy_large(short: bool) -> Iterator[Row]:
    size = 4 if short else 256
    yield _beside_scp(f"{size} MiB", lambda to: _large_file(to, size), scp_times=3, lead=1)


@benchmark
def copy_many(short: bool) -> Iterator[Row]:
    count = 50 if short else 5_000
    yield _beside_scp(f"{count:,} files", lambda to: _small_files(to, count), scp_times=1, lead=10)


@benchmark
def more_files(short: bool) -> Iterator[Row]:
    count = 20 if short else 2_000
    with Routes() as routes:

        def copy(files: int, times: int) -> tuple[float, float]:
            _small_files(source := routes.folder / f"source-{files}", files)
            return _seconds(source, _strix_cp(routes), times), routes.peak_megabytes()

        (few, before), (many, after) = copy(count, times=3), copy(10 * count, times=1)
    yield within(f"`strix cp` of {10 * count:,} files, beside {count:,}", many, few, "s", TENFOLD)
    yield within("The largest daemon's peak memory", after, before, "MB", 10)
