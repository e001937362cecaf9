"""One typed definition per operation. Every module here is part of the table."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from typing import Any

from ..dispatch.definition import DEFINED, Operation


@cache
def table() -> dict[str, type[Operation[Any]]]:
    """Every operation, by name."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(DEFINED.items()))
