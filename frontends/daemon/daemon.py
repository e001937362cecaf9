"""What the hub and strixd have in common: the session engine, a dispatcher and a socket."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from strixcore.dispatch.dispatcher import Dispatcher

from .process import Process


@dataclass(frozen=True)
class Daemon:
    """What each part's `start` is given. Parts find each other in `dispatcher.services`."""

    home: Path
    folder: Path
    """This daemon's own folder in the home: `hub` or `node`."""
    process: Process
    dispatcher: Dispatcher
