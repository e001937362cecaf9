"""What happens to every operation: validation, permission, and routing to its machine.

These are the names that an operation is defined with.
"""

from strixcore.formats.shapes import arg

from ..caller import Access
from .definition import operation
from .directory import Origin
from .dispatcher import Call, OnDaemon, OnHub, OnMachine, OnSession, OnStrixd

__all__ = [
    "Access",
    "Call",
    "OnDaemon",
    "OnHub",
    "OnMachine",
    "OnSession",
    "OnStrixd",
    "Origin",
    "arg",
    "operation",
]
