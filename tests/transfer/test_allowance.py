"""What a node's stalled connections hold of their targets' bytes."""

import contextlib
import socket

from strix_frontends.daemon.tunnels import allowance
from strix_frontends.runtime.streams import SocketStream
from strixcore.engine import tasks
from strixcore.limits import KIB, MIB
from tests.support.relay import on_loop


@on_loop
async def test_large_reads_are_lent_up_to_a_bound_and_nothing_is_lost(monkeypatch):
    monkeypatch.setattr(allowance, "REVERSE_BULK_BYTES", MIB)
    shared, data = allowance.Allowance(), bytes(range(256)) * 600
    with contextlib.ExitStack() as stack:
        sockets, targets, firsts = [], [], []
        for _ in range(40):
            near, far = socket.socketpair()
            with far:
                far.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MIB)
                far.sendall(data)
            sockets.append(SocketStream(near))
            targets.append(
                stack.enter_context(contextlib.closing(allowance.Metered(sockets[-1], shared)))
            )
            firsts.append(await targets[-1].read())
        await tasks.sleep(0.01)
        assert len(firsts[0]) > 128 * KIB
        assert sum(map(len, firsts)) <= MIB + len(firsts) * 8 * KIB
        assert max(each._unread for each in sockets) <= 8 * KIB
        for target, whole in zip(targets, firsts, strict=True):
            while more := await target.read():
                whole += more
            assert whole == data
        assert shared.borrowed_bytes == 0
