"""`.worktreeinclude`: files that git does not track, such as `.env`, which a worktree needs too."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable, Mapping

from strixcore.errors import BadRequest, Unavailable

from .. import tasks
from .git import Git

LIST_FILE = ".worktreeinclude"


async def copy_included(source: Git, worktree: str) -> dict[str, str]:
    """Copy what the list at `source` names. Gives each copy's digest."""
    paths = await _listed(source)
    try:
        return await tasks.offload(lambda: _copy(paths, source.folder, worktree))
    except OSError as error:
        raise Unavailable(
            "cannot_include",
            f"{error.filename}: {error.strerror}; mend that, or take it out of {LIST_FILE}",
        ) from None


async def changed_included(worktree: Git, copied: Mapping[str, str]) -> list[str]:
    """Listed files that are not as they were copied, or were made in the worktree."""
    paths = sorted({*copied, *await _listed(worktree)})

    def differs(path: str) -> bool:
        try:
            return _digest(os.path.join(worktree.folder, path)) != copied.get(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            return True

    return await tasks.offload(lambda: list(filter(differs, paths)))


async def _listed(git: Git) -> list[str]:
    patterns = os.path.join(git.folder, LIST_FILE)
    if not await tasks.offload(lambda: _has_list(patterns)):
        return []
    paths = await git.entries("ls-files", "--others", "--ignored", f"--exclude-from={patterns}")
    # A folder in this list is a repository of its own.
    return [path for path in paths if not path.endswith("/")]


def _has_list(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            if b"\0" not in file.read(100):
                return True
        cause = "it is not UTF-8 text; save it as that"
    except OSError as error:
        cause = f"{error.strerror}; check its permissions"
    raise BadRequest("cannot_include", f"{path}: {cause}")


def _copy(paths: Iterable[str], top: str, worktree: str) -> dict[str, str]:
    copied = {}
    for path in paths:
        source, target = os.path.join(top, path), os.path.join(worktree, path)
        # The worktree's commit may have a file there, or a link on the way that leads out of it.
        if os.path.lexists(target) or os.path.realpath(target) != target:
            continue
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.islink(source):
            link = os.readlink(source)
            leaves = os.path.normpath(os.path.join(os.path.dirname(path), link)).startswith("../")
            os.symlink(os.path.realpath(source) if leaves else link, target)
        else:
            shutil.copy2(source, target)
        copied[path] = _digest(target)
    return copied


def _digest(path: str) -> str:
    if os.path.islink(path):
        return f"link to {os.readlink(path)}"
    if os.path.lexists(path) and not os.path.isfile(path):
        return "not a file"
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
