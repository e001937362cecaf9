"""A tunnel through a relay, beside `ssh -L` with ProxyJump, on loopback and at 80 ms."""

from __future__ import annotations

import contextlib
import functools
import random
import socket
import time
import zlib
from collections.abc import Callable

from tests.support.servers import dial, serving

from .routes import Routes
from .rows import Row, medians

Address = tuple[str, int]

_BLOCK = random.Random(0).randbytes(1_000_000)
_STALLED_READERS = 10


def _send_blocks(connection: socket.socket) -> None:
    for _ in range(int.from_bytes(connection.recv(4))):
        connection.sendall(_BLOCK)


@functools.cache
def _checksum(megabytes: int) -> int:
    return functools.reduce(lambda crc, _: zlib.crc32(_BLOCK, crc), range(megabytes), 0)


def _download(address: Address, megabytes: int) -> None:
    crc, buffer = 0, memoryview(bytearray(2**20))
    with dial(address) as connection:
        connection.sendall(megabytes.to_bytes(4))
        while count := connection.recv_into(buffer):
            crc = zlib.crc32(buffer[:count], crc)
    assert crc == _checksum(megabytes)


def _speeds(addresses: list[Address], megabytes: int, rounds: int = 3) -> list[float]:
    works = (functools.partial(_download, address, megabytes) for address in addresses)
    return [megabytes * 1000 / taken for taken in medians(*works, times=1, rounds=rounds)]


def _on_loopback(routes: Routes, both: list[Address]) -> list[Row]:
    stalled = _stalled_megabytes(routes, both[0])
    ours, peer = _speeds(both, 256, rounds=7)
    (tenfold,) = _speeds(both[:1], 2560, rounds=1)
    work = "A tunnel through a relay, beside `ssh -L` with ProxyJump"
    readers = f"Memory per stalled reader, most of hub, relay and node ({_STALLED_READERS} at once)"
    return [
        Row(work, ours, peer, "MB/s", "1.25x", ours >= 1.25 * peer),
        Row("Ten times as much through it", tenfold, None, "MB/s", "as fast", tenfold > ours * 0.7),
        Row(readers, stalled, None, "MB", "under 8 MB", stalled < 8),
    ]


def _stalled_megabytes(routes: Routes, address: Address) -> float:
    before = routes.peak_megabytes()
    with contextlib.ExitStack() as readers:
        for _ in range(_STALLED_READERS):
            readers.enter_context(dial(address)).sendall((10_000).to_bytes(4))
        time.sleep(3)
        assert routes.hub.tunnels()[0].connections == _STALLED_READERS
        after = routes.peak_megabytes()
    return max(now - then for now, then in zip(after, before, strict=True)) / _STALLED_READERS


def _far_away(routes: Routes, both: list[Address]) -> list[Row]:
    ours, peer = _speeds(both, 64)
    first, peers = medians(*(functools.partial(_download, each, 0) for each in both), times=2)
    return [
        Row("The tunnel at 80 ms round trip, 64 MB", ours, peer, "MB/s", "1x", ours >= peer),
        Row("A new connection's answer at 80 ms", first, peers, "ms", "faster", first < peers),
    ]


def _measure(round_trip: float, rows: Callable[[Routes, list[Address]], list[Row]]) -> list[Row]:
    with Routes(round_trip) as routes, serving(_send_blocks) as port:
        ours = routes.hub.add_tunnel(port, node="web")
        return rows(routes, [ours.address, routes.ssh_forward(port)])


def run() -> list[Row]:
    return _measure(0, _on_loopback) + _measure(0.08, _far_away)
