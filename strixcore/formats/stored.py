"""State files: versioned JSON that is replaced whole or not at all."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from ..errors import Unavailable
from . import jsontext
from .shapes import from_json, to_json

T = TypeVar("T")


def write_file(path: Path, data: bytes, *, mode: int = 0o600, sync: bool = True) -> None:
    """Replace a file in one step. `sync=False` is for files that a power cut makes moot."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise cannot_write(path, error) from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from editing a file. It gets replaced, so the lock is beside it."""
    try:
        lock = os.open(path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise cannot_write(path, error) from None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


def cannot_write(path: Path, error: OSError) -> Unavailable:
    return Unavailable(
        "cannot_write",
        f"{path}: {error.strerror}; free some disk space or check the folder's permissions",
    )


def save(
    path: Path, value: object, *, version: int = 1, mode: int = 0o600, sync: bool = True
) -> None:
    """Store a dataclass. Indenting is slow, and a file that is not worth a sync gets none."""
    text = json.dumps({"version": version, **to_json(value)}, indent=2 if sync else None)
    write_file(path, f"{text}\n".encode(), mode=mode, sync=sync)


def load(path: Path, shape: type[T], *, version: int = 1) -> T | None:
    """Read a dataclass back, or None if there is no file. A damaged file is an error."""
    try:
        data = jsontext.parse(path.read_bytes())
        found = data.get("version", version) if isinstance(data, dict) else version
        if not isinstance(found, int):
            raise ValueError("version must be a whole number")
        if found != version:
            raise Unavailable(
                "unknown_format",
                f"{path} has format {found!r} and this Strix reads {version}; upgrade Strix",
            )
        return from_json(shape, data)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Unavailable(
            "cannot_read", f"{path}: {error.strerror}; check its owner and permissions"
        ) from None
    except ValueError as error:
        raise Unavailable(
            "damaged_file",
            f"{path} is not valid ({error}); mend it (plain JSON, no comments) or move it away",
        ) from None
