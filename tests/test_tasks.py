"""What a task used is freed when it ends, without waiting for the collector."""

import contextlib
import gc
import weakref

import pytest

from strixcore import tasks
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
