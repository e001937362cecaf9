"""The keeper: the one process that parents the shells, so that daemons may come and go.

It never looks at what a terminal prints, and touches no file of the user's, since a hung mount
would stop every terminal. It imports all of its code as it starts: it may outlive those files by
months. `strixcore.formats.keeper_protocol` is what it speaks.
"""

from __future__ import annotations

import importlib.util
import os
import sys
from collections.abc import Iterable

_PACKAGES = ("strixcore", "strix_frontends")


def loaded_files() -> list[str]:
    """Our source files that this process has imported, each as `PACKAGE/PATH`."""
    paths = [getattr(module, "__file__", None) or "" for module in sys.modules.values()]
    return [
        package + path.removeprefix(root)
        for package, root in _roots().items()
        for path in paths
        if path.startswith(f"{root}/")
    ]


def fingerprint(files: Iterable[str]) -> str | None:
    """A hash of those files as this installation has them, and of its Python.

    A keeper greets with its files and their hash. A daemon that gets the same hash knows that it
    would start the same keeper, whatever the version numbers say.
    """
    roots, digest = _roots(), sys.version.encode()
    for file in files:
        package, _, path = file.partition("/")
        try:
            with open(os.path.join(roots[package], path), "rb") as source:
                digest = importlib.util.source_hash(digest + source.read())
        except (OSError, KeyError):
            return None
    return digest.hex()


def _roots() -> dict[str, str]:
    return {name: sys.modules[name].__path__[0] for name in _PACKAGES}
