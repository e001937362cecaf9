"""The hub: the session engine, and the parts that open it to agents, people and other machines."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

from strixcore.engine import tasks
from strixcore.engine.dispatch import OnHub
from strixcore.engine.ops.hub import HubProcess

from ..runtime.process import Process, run_detached
from .daemon import forget_launcher, start_daemon

# Modules of this package with an `async def start(daemon)`, in the order that they start.
_PARTS = ["access", "endpoint", "fleet.registry", "transfer", "page", "notify"]


class _Hub:
    def __init__(self, process: Process) -> None:
        self.started = tasks.now()
        self.stop = process.stopping.fire


async def run_hub(process: Process, home: str) -> None:
    daemon = await start_daemon(process, Path(home), "hub", OnHub)
    daemon.dispatcher.services[HubProcess] = _Hub(process)
    for part in _PARTS:
        await importlib.import_module(f"{__package__}.{part}").start(daemon)
    await daemon.serve()


if __name__ == "__main__":
    forget_launcher()
    run_detached(sys.argv[1], "hub", lambda process: run_hub(process, sys.argv[1]))
