"""`counter.py NOTES STOP` prints numbered lines until the file STOP appears.

Before each batch it notes the time and the count, in a file that no fault can touch.
"""

import os
import sys
import time

LINE_BYTES = 32
STATUS = 7
_BATCH_LINES = 60


def line(number):
    """As a terminal passes it on."""
    return b"line %08d %016x\r\n" % (number, number * 0x9E3779B97F4A7C15 % 2**64)


def count(notes_path, stop_path):
    lines = 0
    with open(notes_path, "w", buffering=1) as notes:
        while not os.path.exists(stop_path):
            batch = b"".join(map(line, range(lines, lines := lines + _BATCH_LINES)))
            print(time.monotonic(), lines, file=notes)
            sys.stdout.buffer.write(batch.replace(b"\r", b""))
            sys.stdout.buffer.flush()
            time.sleep(0.5)
    return STATUS


if __name__ == "__main__":
    sys.exit(count(*sys.argv[1:]))
