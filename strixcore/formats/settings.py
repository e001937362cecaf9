"""`settings.toml` in the home: the few things that a user may change."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import Unavailable, did_you_mean
from ..limits import GIB, KIB, RETAINED_BYTES

_FILE = "settings.toml"
_SMALLEST_RING = 4 * KIB


@dataclass(frozen=True)
class Settings:
    retained_bytes: int = RETAINED_BYTES


_DEFAULTS = Settings()


def load_settings(home: Path) -> Settings:
    # Every spawn asks, and most homes have no such file.
    if not os.path.exists(f"{home}/{_FILE}"):
        return _DEFAULTS
    import tomllib

    path = home / _FILE
    try:
        values = tomllib.loads(path.read_bytes().decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise _bad(path, f"it cannot be read as UTF-8 TOML ({error})") from None
    if (version := values.pop("version", 1)) != 1:
        raise _bad(path, f"its version is {version!r}, and this Strix reads 1")
    retained = values.pop("retained_bytes", RETAINED_BYTES)
    for key in values:
        raise _bad(path, f"{key!r} is not a setting{did_you_mean(key, ['retained_bytes'])}")
    if type(retained) is not int or not _SMALLEST_RING <= retained <= GIB:
        raise _bad(path, f"retained_bytes must be a whole number from {_SMALLEST_RING} to {GIB}")
    return Settings(retained)


def _bad(path: Path, cause: str) -> Unavailable:
    return Unavailable("bad_settings", f"{path}: {cause}; mend it or move it away")
