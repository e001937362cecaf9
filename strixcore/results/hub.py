"""Results about the hub itself."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HubStatus:
    running: bool
    version: str
    pid: int
    session_count: int
    """Live sessions on the hub's machine."""
    port: int
    uptime_s: float


@dataclass(frozen=True)
class Stopping:
    stopping: bool = True


@dataclass(frozen=True)
class Rotated:
    rotated: bool = True
