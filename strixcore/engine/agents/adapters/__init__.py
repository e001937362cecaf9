"""One adapter for each known agent. Every module here is part of the table."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache

from ..adapter import Adapter


@cache
def adapters() -> dict[str, type[Adapter]]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {adapter.name: adapter for adapter in Adapter.__subclasses__()}
