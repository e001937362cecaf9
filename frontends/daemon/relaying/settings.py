"""What a device stores about its relay, in a file that other settings and processes may share."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore import stored
from strixcore.shapes import to_json


@dataclass(kw_only=True, repr=False)
class Settings:
    relay: str | None = None
    relay_key: str | None = None
    email: str | None = None
    token: str | None = None
    entitlement: str | None = None
    revoked: bool = False
    """Whether it was the relay that ended the last sign-in."""
    next_relay: str | None = None
    """Where a code was last requested. The old sign-in stands until that code is verified."""

    def sign_out(self, *, revoked: bool = False) -> None:
        self.email = self.token = self.entitlement = None
        self.revoked = revoked


def read(path: Path) -> Settings:
    return stored.load(path, Settings) or Settings()


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Settings]:
    """Change the settings as they are now on disk. The file's other keys stay."""
    with stored.locked(path):
        settings = read(path)
        yield settings
        everything: dict[str, Any] = stored.load(path, dict[str, Any]) or {}
        stored.save(path, {**everything, **to_json(settings)})
