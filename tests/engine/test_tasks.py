"""Tasks free what they used without the collector, and many cost no more each than a few."""

import contextlib
import gc
import sys
import weakref

import pytest

from strixcore.engine import tasks
from tests.support.virtual import run_virtually


class Stream:
    pass


async def fail(stream):
    raise ConnectionResetError


async def hang(stream):
    await tasks.wait()


async def time_out(stream):
    with tasks.timeout(1):
        await hang(stream)


ENDINGS = {
    "timeout": time_out,
    "race": lambda stream: tasks.race(hang(stream), time_out(stream)),
    "gather": lambda stream: tasks.gather([hang(stream), fail(stream)]),
    "shield": lambda stream: tasks.shield(fail(stream)),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failure_leaves_no_cycle_that_holds_its_stream(ending):
    async def use(stream):
        with contextlib.suppress(ConnectionError, TimeoutError):
            await ENDINGS[ending](stream)

    async def main():
        left = weakref.WeakSet([stream := Stream()])
        await use(stream)
        del stream
        await tasks.sleep(1)
        return len(left)

    gc.disable()
    try:
        assert run_virtually(main()) == 0
    finally:
        gc.enable()


async def gather_one_by_one(count):
    async def nap(number):
        await tasks.sleep(count - number)
        return number

    assert await tasks.gather(map(nap, range(count))) == list(range(count))


async def race_many(count):
    await tasks.race(*(tasks.sleep(1 + number) for number in range(count)))
    await tasks.sleep(1)


async def queue_for_a_lock(count):
    lock, admitted = tasks.Lock(), []

    async def hold(number):
        async with lock:
            admitted.append(number)
            await tasks.sleep(1)

    queued = [tasks.Task(hold(number)) for number in range(count)]
    await tasks.sleep(0.5)
    for task in queued[::-2]:
        task.cancel()
    await queued[-2]
    assert admitted == list(range(0, count, 2))


@pytest.mark.parametrize("work", [gather_one_by_one, race_many, queue_for_a_lock])
def test_work_grows_no_faster_than_the_number_of_tasks(work, monkeypatch):
    # A search through a list shows only as comparisons.
    monkeypatch.setattr(tasks.Latch, "__eq__", lambda one, other: one is other)

    def calls(count):
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        try:
            run_virtually(work(count))
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(600) < 5 * calls(150)


def test_gather_raises_the_first_failure_and_cancels_the_rest():
    cancelled = []

    async def linger():
        try:
            await tasks.wait()
        finally:
            cancelled.append(tasks.now())

    async def main():
        with pytest.raises(TimeoutError):
            await tasks.gather([linger(), tasks.sleep(0.5), time_out(None)])
        await tasks.sleep(5)

    run_virtually(main())
    assert cancelled == [pytest.approx(1)]
