"""Waiting for conditions, and for outside programs."""

import os
import shutil
import time
from pathlib import Path

import pytest


def eventually(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    pause = 0.002
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def missing(what):
    """Skip for want of something outside Strix. CI has everything, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need(program):
    """The path of an outside program."""
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    return shutil.which(program, path=path) or missing(program)


def is_running(pid):
    """A process looks dead as soon as its first thread is, though others may hold its files."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        return state not in "ZX" or len(os.listdir(f"/proc/{pid}/task")) > 1
    except OSError:
        return False
