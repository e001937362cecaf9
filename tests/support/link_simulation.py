"""Seeded schedules of drops, stalls, splits and restarts against the real link, in virtual time.

python -m tests.support.link_simulation [COUNT [FIRST_SEED]]
"""

import contextlib
import itertools
import logging
import random
import sys
from collections import Counter

from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import new_boot, receive_hello, send_hello
from strixcore.engine.link.ledger import Ledgers
from strixcore.engine.link.link import Link
from strixcore.engine.link.requests import Requests
from strixcore.engine.link.timing import Timing
from strixcore.errors import StrixError, Unavailable
from strixcore.formats import frames
from tests.support.virtual import Wire, run_virtually

TIMING = Timing()
FAULTY_SECONDS = 6
FAULTS = ["drop"] * 4 + ["stall"] * 3 + ["partition", "node restart", "hub restart"]
CONTENT = random.Random(0).randbytes(700_000)


class Process:
    """Tasks and links that all end at a kill."""

    def __init__(self):
        self.tasks, self.link, self.dead = [], None, False

    def start(self, work):
        self.tasks.append(tasks.Task(work))

    def kill(self):
        self.dead = True
        for task in self.tasks:
            task.cancel()
        if self.link:
            self.link.close("killed")


class Node(Process):
    def __init__(self, world):
        super().__init__()
        self.world, self.ledgers = world, Ledgers()

    async def serve(self, wire):
        with contextlib.closing(wire), contextlib.suppress(OSError), tasks.timeout(1000):
            channel = Channel(wire)
            hello = await receive_hello(channel)
            if self.link:
                self.link.close("replaced")
            ledger = self.ledgers.for_boot(hello.boot)
            link = self.link = Link(
                wire, TIMING, lambda stream: self.start(self._answer(ledger, link, stream))
            )
            send_hello(channel, ledger.boot)
            await link.run(channel.take_rest())

    async def _answer(self, ledger, link, stream):
        async def answer():
            if "change" in request:
                self.world.runs[request["change"]] += 1
            await tasks.sleep(request["takes"])
            return frames.pack_reply({"result": {"for": request.get("change", "read")}})

        channel = Channel(stream)
        with contextlib.closing(stream):
            try:
                request = await channel.receive()
                if "echo" in request:
                    stream.write(channel.take_rest())
                    while data := await stream.read():
                        stream.write(data)
                        await stream.drain()
                else:
                    stream.write(await ledger.reply(request, answer, link, stream))
            except StrixError as error:
                channel.send_error(error)
            except ConnectionError:
                stream.abort()


class Hub(Process):
    def __init__(self, world):
        super().__init__()
        self.world, self.boot, self.node_boot = world, new_boot(), None
        self.linked = tasks.Signal()
        self.requests = Requests(self._reach)
        self.start(self._keep_linked())

    async def _keep_linked(self):
        while True:
            wire = self.world.dial()
            with contextlib.closing(wire), contextlib.suppress(OSError):
                channel = Channel(wire)
                with tasks.timeout(TIMING.retry):
                    send_hello(channel, self.boot)
                    self.node_boot = (await receive_hello(channel)).boot
                self.link = Link(wire, TIMING)
                self.linked.fire()
                await self.link.run(channel.take_rest())
            await tasks.sleep(self.world.random.choice([0, 0.05, 1]))

    async def _reach(self):
        deadline = tasks.now() + TIMING.grace
        while not self.link or self.link.closed.fired:
            if not await tasks.wait(self.linked, deadline=deadline):
                raise Unavailable("node_offline")
        return self.link, self.node_boot


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.runs, self.tally = Counter(), Counter()
        self.delay = self.random.choice([0.0005, 0.04, 0.2])
        self.wires, self.parted_until = [], 0
        self.node = Node(self)
        self.hub = Hub(self)

    def dial(self):
        wire = Wire(self.delay, rate=2e6, split=self._split)
        wire.stalled_until = wire.peer.stalled_until = self.parted_until
        self.wires.append(wire)
        self.node.start(self.node.serve(wire.peer))
        return wire

    async def play(self):
        pick = self.random
        outcomes = {}
        await tasks.gather(
            [
                *(self._fault() for _ in range(pick.randint(1, 6))),
                *(self._change(name, outcomes) for name in range(12)),
                *(self._echo(pick.choice([1, 900, 70_000, len(CONTENT)])) for _ in range(2)),
                self._read(),
            ]
        )
        # Whatever is still held up on an old wire gets its chance to run twice.
        await tasks.sleep(3 * TIMING.dead)
        for name, outcome in outcomes.items():
            allowed = {"done": {1}, "node_offline": {0}}.get(outcome, {0, 1})
            assert self.runs[name] in allowed, f"change {name}: {outcome}, {self.runs[name]} runs"
            self.tally[outcome] += 1
        for end in (self.hub, self.node):
            assert not end.link.closed.fired, "the link did not come back"
            assert not end.link.multiplexer.states, "a stream was left behind"
            end.kill()
        await tasks.sleep(1)
        return self.tally

    def _split(self, data):
        cuts = self.random.sample(range(1, len(data)), min(len(data) - 1, self.random.randrange(3)))
        edges = [0, *sorted(cuts), len(data)]
        return [data[start:end] for start, end in itertools.pairwise(edges)]

    async def _some_time(self):
        await tasks.sleep(self.random.uniform(0, FAULTY_SECONDS))

    async def _fault(self):
        await self._some_time()
        wire = self.wires[-1]
        end = self.random.choice([wire, wire.peer])
        fault = self.random.choice(FAULTS)
        self.tally[fault] += 1
        if fault == "drop":
            end.stalled_until = tasks.now() + self.random.choice([0, 3])
            end.peer.abort()
        elif fault == "stall":
            for each in self.random.choice([[end], [end, end.peer]]):
                each.stalled_until = tasks.now() + self.random.choice([0.5, 5, 29, 45])
        elif fault == "partition":
            self.parted_until = tasks.now() + self.random.choice([4, 15])
            wire.abort()
        elif fault == "node restart":
            self.node.kill()
            self.node = Node(self)
        else:
            self.hub.kill()
            self.hub = Hub(self)

    async def _on_hub(self, work):
        """Its result, or None if the hub was killed."""
        task = tasks.Task(work, watched=True)
        self.hub.tasks.append(task)
        await tasks.wait(task.done)
        with contextlib.suppress(tasks.Cancelled):
            return task.result()

    async def _change(self, name, outcomes):
        await self._some_time()
        request = {"change": name, "takes": self.random.choice([0, 0.3, 4])}
        hub = self.hub
        try:
            result = await self._on_hub(hub.requests.change(request))
            assert result == {"for": name} or (result is None and hub.dead), result
            outcomes[name] = "done" if result else "caller died"
        except Unavailable as error:
            outcomes[name] = error.code
            excused = self.tally["node restart"] or hub.link is None or hub.link.closed.fired
            if not excused:
                raise AssertionError(f"{error} with no restart and the link up") from error

    async def _read(self):
        await self._some_time()
        try:
            assert await self._on_hub(self.hub.requests.read({"takes": 2})) in (
                {"for": "read"},
                None,
            )
        except Unavailable as error:
            if error.code != "node_offline":
                raise AssertionError(f"a read failed with {error}") from error

    async def _echo(self, size):
        """Send bytes there and back, resuming by offset after each reset."""
        await self._some_time()
        received = bytearray()

        async def attempt():
            stream = (await self.hub.requests.open({"echo": True})).stream
            try:
                for at in range(len(received), size, 50_000):
                    stream.write(CONTENT[at : min(size, at + 50_000)])
                stream.write_eof()
                while data := await stream.read():
                    received.extend(data)
                assert len(received) == size, "a cut stream ended as if it were whole"
                return True
            finally:
                stream.abort()

        while True:
            with contextlib.suppress(ConnectionError, Unavailable):
                if await self._on_hub(attempt()):
                    break
            self.tally["stream resumed"] += 1
        assert received == CONTENT[:size], "bytes were lost, repeated or reordered"


class _Faults(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.seen = []

    def emit(self, record):
        self.seen.append(self.format(record))


def simulate(seeds):
    """How often each fault and outcome came up. A broken promise raises, naming its seed."""

    async def play(seed):
        with tasks.timeout(600):
            return await World(seed).play()

    tally, faults = Counter(), _Faults()
    logging.getLogger("strixcore").addHandler(faults)
    try:
        for seed in seeds:
            try:
                tally += run_virtually(play(seed))
                assert not faults.seen, faults.seen
            except (AssertionError, TimeoutError) as error:
                raise AssertionError(f"seed {seed}: {error!r}") from error
    finally:
        logging.getLogger("strixcore").removeHandler(faults)
    return tally


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    first = int(sys.argv[2]) if sys.argv[2:] else 0
    for what, times in simulate(range(first, first + count)).most_common():
        print(f"{times:8,}  {what}")
    print(f"{count:,} schedules: no byte lost or reordered, and no change run twice")
