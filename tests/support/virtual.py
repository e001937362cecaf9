"""A scheduler whose clock jumps to the next timer, and a faulty network to go with it."""

from collections import deque

from strixcore.engine import tasks
from strixcore.engine.tasks.scheduler import Scheduler


class VirtualClock(Scheduler):
    def __init__(self):
        super().__init__()
        self._now = 0.0

    def now(self):
        return self._now

    def in_thread(self, work, then):
        work()
        self.soon(then)

    def run(self, work):
        main = tasks.Task(work, watched=True)
        while True:
            pause = self.run_due()
            if main.done.fired:
                return main.result()
            assert pause is not None, "every task waits, and nothing will wake one"
            if pause:
                self._now += pause + 1e-9


def run_virtually(work):
    return VirtualClock().run(work)


class Wire:
    """One end of a `ByteStream` with a delay, which can split, stall and lose what it carries."""

    def __init__(self, delay=0.0, *, rate=float("inf"), split=lambda data: [data], peer=None):
        self.hung_up = tasks.Latch()
        self.peer = peer or Wire(delay, rate=rate, split=split, peer=self)
        self.stalled_until = 0.0
        self.written = bytearray()
        self._delay, self._rate, self._split = delay, rate, split
        self._in_flight = deque()
        self._arrived = tasks.Signal()
        self._busy_until = 0.0

    async def read(self):
        while not self.hung_up.fired:
            due = max(self._in_flight[0][0], self.stalled_until) if self._in_flight else None
            if due is None or due > tasks.now():
                await tasks.wait(self._arrived, self.hung_up, deadline=due)
            elif data := self._in_flight.popleft()[1]:
                return data
            else:
                self.hung_up.fire()
        raise ConnectionResetError

    def write(self, data):
        if not self.hung_up.fired:
            self.written += data
            for piece in self._split(data):
                self._launch(piece)

    async def drain(self):
        await tasks.wait(deadline=self._busy_until)

    def abort(self):
        """The peer learns of it after whatever is still on its way."""
        if not self.hung_up.fired:
            self._launch(b"")
            self.hung_up.fire()

    close = abort

    def _launch(self, piece):
        self._busy_until = max(self._busy_until, tasks.now()) + len(piece) / self._rate
        self.peer._in_flight.append((self._busy_until + self._delay, piece))
        self.peer._arrived.fire()
