"""One typed definition per operation. Every module here is part of the table."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from typing import Any

from ..dispatch import OnDaemon, OnHub
from ..dispatch.definition import DEFINED, Operation, Routed


@cache
def table() -> dict[str, type[Operation[Any]]]:
    """Every operation, by name."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return dict(sorted(DEFINED.items()))


def served_with(own: type[OnDaemon[Any]]) -> dict[str, type[Operation[Any]]]:
    """What a daemon serves. strixd stands in for a hub, as far as one machine goes."""
    return {
        name: shape
        for name, shape in table().items()
        if issubclass(shape, (own, OnHub, Routed)) and (own is OnHub or not shape.spec.hub_only)
    }
