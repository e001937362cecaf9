"""Python loads this first in every program of a fault run."""

import os
import select
import time

# With the monotonic clock left alone, libfaketime 0.9.10 makes Python's sleep fail with EINVAL.
time.sleep = lambda seconds: select.select([], [], [], seconds)

if bug := os.environ.get("PLANTED_BUG"):
    from plants import PLANTS

    PLANTS[bug]()
