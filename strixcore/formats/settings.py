"""`settings.toml` in the home: the few things that a user may change."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path

from ..errors import Unavailable, did_you_mean
from ..limits import GIB, KIB, RETAINED_BYTES

_FILE = "settings.toml"
_SMALLEST_RING = 4 * KIB
_PORTS = range(1, 2**16)
_ORIGIN = r"(https://(?:[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:]+\]))(?::([0-9]{1,5}))?/?"


@dataclass(frozen=True)
class Settings:
    retained_bytes: int = RETAINED_BYTES
    page_origins: tuple[str, ...] = ()
    """The HTTPS fronts that the page is served to, as `https_origin` spells them."""
    page_port: int = 7845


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
    known = [each.name for each in fields(Settings)]
    for key in values:
        if key not in known:
            raise _bad(path, f"{key!r} is not a setting{did_you_mean(key.lower(), known)}")
    retained = values.get("retained_bytes", RETAINED_BYTES)
    if type(retained) is not int or not _SMALLEST_RING <= retained <= GIB:
        raise _bad(path, f"retained_bytes must be a whole number from {_SMALLEST_RING} to {GIB}")
    port = values.get("page_port", _DEFAULTS.page_port)
    if type(port) is not int or port not in _PORTS:
        raise _bad(path, f"page_port must be a whole number from 1 to {_PORTS[-1]}")
    return Settings(retained, _origins(path, values.get("page_origins", [])), port)


def https_origin(text: str) -> str | None:
    """The origin as a browser would send it, or None if it is not https and a host alone."""
    found = re.fullmatch(_ORIGIN, text.strip().lower())
    if not found or (port := int(found[2] or 443)) not in _PORTS:
        return None
    return found[1] if port == 443 else f"{found[1]}:{port}"


def _origins(path: Path, given: object) -> tuple[str, ...]:
    origins = []
    for text in given if isinstance(given, list) else [given]:
        if not (origin := isinstance(text, str) and https_origin(text)):
            raise _bad(
                path,
                f'page_origins has {text!r:.80}, and takes only "https://HOST" or '
                '"https://HOST:PORT", in ASCII, with no path and no wildcard',
            )
        origins.append(origin)
    return tuple(dict.fromkeys(origins))


def _bad(path: Path, cause: str) -> Unavailable:
    return Unavailable("bad_settings", f"{path}: {cause}; mend it or move it away")
