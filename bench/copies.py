"""`strix cp` through a relay, beside `scp -r` with ProxyJump."""

from __future__ import annotations

import functools
import random
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from tests.support.trees import describe, write_noise, write_tree

from .routes import Routes
from .rows import Row, milliseconds

Copier = Callable[[Path, Path], object]


def _large_file(folder: Path, megabytes: int) -> None:
    folder.mkdir()
    write_noise(folder / "large", megabytes)


def _small_files(folder: Path, count: int) -> None:
    noise = random.Random(0)
    files = {f"{n // 50}/{n}": noise.randbytes(noise.randrange(100, 4000)) for n in range(count)}
    write_tree(folder, files)


def _seconds(source: Path, copiers: list[Copier], rounds: int) -> list[float]:
    """Each copier's median. They take turns, and every copy is compared with its source."""
    wanted, target = describe(source), source.with_name("target")

    def once(copier: Copier) -> float:
        (taken,) = milliseconds(lambda: copier(source, target), times=1)
        assert describe(target) == wanted
        shutil.rmtree(target)
        return taken / 1000

    taken = [[once(copier) for copier in copiers] for _ in range(rounds)]
    shutil.rmtree(source)
    return [statistics.median(samples) for samples in zip(*taken, strict=True)]


def _rows(what: str, make: Callable[[Path, int], None], size: int, lead: int) -> list[Row]:
    with Routes() as routes:

        def strix_cp(source: Path, target: Path) -> None:
            routes.box.strix("cp", source, f"web:{target}")

        make(source := routes.folder / "source", size)
        scp_connected = functools.partial(routes.scp, connected=True)
        ours, peer, connected = _seconds(source, [strix_cp, routes.scp, scp_connected], rounds=3)
        memory = max(routes.peak_megabytes())
        make(source, 10 * size)
        (tenfold,) = _seconds(source, [strix_cp], rounds=1)
        most = max(routes.peak_megabytes())
    work = f"`strix cp` of {size:,} {what} through a relay, beside `scp -r` with ProxyJump"
    work += f" ({connected:.3g} s with a ControlMaster)"
    more = f"{10 * size:,} {what}"
    return [
        Row(work, ours, peer, "s", f"{lead}x", ours * lead <= peer),
        Row(f"The same with {more}", tenfold, None, "s", "linear", tenfold < 15 * ours),
        Row(f"Peak memory of a daemon with {more}", most, None, "MB", "flat", most < 1.5 * memory),
    ]


def run() -> list[Row]:
    return _rows("MiB", _large_file, 256, lead=1) + _rows(
        "small files", _small_files, 5_000, lead=3
    )
