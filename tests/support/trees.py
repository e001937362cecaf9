"""Trees of files: making them, and describing them so that two can be compared."""

import hashlib
import os
import random
import stat
from pathlib import Path


def write_tree(root, files):
    """`files` maps paths to contents."""
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return root


def write_noise(path, megabytes, seed=0):
    """No two of its megabytes are the same, so a block that is lost or moved shows."""
    block = random.Random(seed).randbytes(2**20 - 8)
    with open(path, "wb") as file:
        for number in range(megabytes):
            file.write(number.to_bytes(8) + block)
    return path


def describe(root, without=None):
    """Each path's type and mode, with its SHA-256 or where it points."""
    paths = [root]
    for folder, folders, files in os.walk(root):
        paths += (Path(folder, name) for name in folders + files)
    named = {os.path.relpath(path, root): path for path in paths}
    return {k: _describe_one(path) for k, path in named.items() if k.split("/")[0] != without}


def drafts(folder):
    return list(folder.rglob(".strix-*.part"))


def _describe_one(path):
    mode = os.lstat(path).st_mode
    if stat.S_ISREG(mode):
        with open(path, "rb") as file:
            return stat.filemode(mode), hashlib.file_digest(file, "sha256").hexdigest()
    return stat.filemode(mode), os.readlink(path) if stat.S_ISLNK(mode) else None
