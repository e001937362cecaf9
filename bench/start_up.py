"""A whole CLI process, beside the least that a Python client could import."""

from __future__ import annotations

import subprocess
import sys

from .rows import Row, medians
from .tmux import new_home


def run() -> list[Row]:
    with new_home() as box:
        for name in ("build", "server", "agent"):
            box.strix("sessions", "spawn", "--name", name)
        floor = [sys.executable, "-c", "import argparse, json, socket"]

        def list_sessions() -> None:
            assert "server" in box.strix("sessions", "list", timeout=None).stdout

        def start_python() -> None:
            subprocess.run(floor, env=box.env, capture_output=True, check=True)

        ours, least = medians(list_sessions, start_python, times=10)
    work = '`strix sessions list`, beside `python -c "import argparse, json, socket"`'
    return [Row(work, ours, least, "ms", "within 1.4x", ours <= 1.4 * least)]
