"""All that the keeper does differently from one system to another. `base.System` lists it."""

from __future__ import annotations

from strixcore.system import PORTABLE

from .base import System

system: System
if PORTABLE:
    from .portable import Portable

    system = Portable()
else:
    from .linux import Linux

    system = Linux()
