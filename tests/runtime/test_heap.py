import platform
import subprocess
import sys

import pytest

PROGRAM = """
from strix_frontends.runtime import heap, loop
from strixcore.engine import tasks

def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1])

async def main():
    heap._SHORTEST_REST_SECONDS = 0
    heap.keep_trim()
    buffers = [b"x" * 50_000 for _ in range(2_000)]
    del buffers[:-1]
    before = resident()
    await tasks.sleep(0.5)
    print(resident() / before)

loop.run(main())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is trimmed")
def test_what_is_freed_below_a_living_buffer_goes_back_to_the_system():
    assert float(subprocess.check_output([sys.executable, "-c", PROGRAM])) < 0.5
