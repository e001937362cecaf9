"""Tunnels through a relay, beside `ssh -L` and `ssh -R` with ProxyJump."""

from __future__ import annotations

import functools
import random
import socket
import zlib
from collections.abc import Iterator

from tests.support.servers import dial, serving

from .routes import Routes
from .rows import Row, benchmark, faster, medians

Address = tuple[str, int]

_BLOCK = random.Random(0).randbytes(1_000_000)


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


@benchmark
def tunnel(short: bool) -> Iterator[Row]:
    megabytes = 8 if short else 256
    with Routes() as routes, serving(_send_blocks) as port:
        both = (routes.hub.add_tunnel(port, node="web").address, routes.ssh_forward(port))
        works = (functools.partial(_download, address, megabytes) for address in both)
        ours, peer = medians(*works, times=1)
    work = f"{megabytes} MB by a tunnel through a relay, beside `ssh -L` with ProxyJump"
    yield faster(work, ours, peer, "ms", 1.5)


@benchmark
def reverse_tunnel(short: bool) -> Iterator[Row]:
    megabytes = 8 if short else 256
    with Routes() as routes, serving(_send_blocks) as port:
        added = routes.hub.add_tunnel(0, node="web", local=port, reverse=True)
        both = (added.address, routes.ssh_reverse(port))
        works = (functools.partial(_download, address, megabytes) for address in both)
        ours, peer = medians(*works, times=1)
    work = f"{megabytes} MB by a reverse tunnel through a relay, beside `ssh -R` with ProxyJump"
    yield faster(work, ours, peer, "ms", 1.25)
