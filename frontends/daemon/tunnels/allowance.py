"""What one untrusted node may take of the hub by the way back: connections, their rate, memory.

Each connection has a little room of its own. Beyond that it borrows: a larger window from the link,
and large reads of its target from the allowance. So a busy connection has full speed, and many
stalled ones hold little.
"""

from __future__ import annotations

from strixcore.engine import tasks
from strixcore.limits import (
    KIB,
    REVERSE_BULK_BYTES,
    REVERSE_CONNECTIONS_A_SECOND,
    REVERSE_CONNECTIONS_PER_NODE,
)

from ...runtime.streams import SocketStream

_ROOM_SECONDS = 1
_BURST_SECONDS = 0.05
_OWN_BYTES, _BULK_BYTES = 8 * KIB, 512 * KIB


class Allowance:
    """All of a node's listeners share it."""

    def __init__(self) -> None:
        self.borrowed_bytes = 0
        self._open = 0
        self._released = tasks.Signal()
        self._last_taken = self._next_turn = 0.0

    async def take(self, places: int) -> bool:
        """A burst waits for as long as connections go on ending. False if there is no room."""
        now = tasks.now()
        self._next_turn = max(self._next_turn, now - _BURST_SECONDS)
        self._next_turn += 1 / REVERSE_CONNECTIONS_A_SECOND
        if self._next_turn > now:
            await tasks.wait(deadline=self._next_turn)
        while self._open + places > REVERSE_CONNECTIONS_PER_NODE:
            if not await tasks.wait(self._released, deadline=self._last_taken + _ROOM_SECONDS):
                return False
        self._open, self._last_taken = self._open + places, tasks.now()
        return True

    def release(self, places: int) -> None:
        self._open -= places
        self._released.fire()


class Metered:
    """A target's socket. Its reader must have passed on one read before it asks for the next."""

    def __init__(self, target: SocketStream, allowance: Allowance) -> None:
        target.narrow(_OWN_BYTES)
        self._target, self._allowance, self._borrowed = target, allowance, 0
        self.hung_up = target.hung_up
        self.write, self.drain, self.write_eof = target.write, target.drain, target.write_eof
        self.close, self.abort = target.close, target.abort

    async def read(self) -> bytes:
        self.give_back()
        await self._target.peek()
        spare = REVERSE_BULK_BYTES - self._allowance.borrowed_bytes
        # The less is left, the less one takes, so that it lasts for many.
        self._borrowed = self._target.read_further(min(_BULK_BYTES, spare // 8))
        self._allowance.borrowed_bytes += self._borrowed
        return await self._target.read()

    def give_back(self) -> None:
        self._allowance.borrowed_bytes -= self._borrowed
        self._borrowed = 0
