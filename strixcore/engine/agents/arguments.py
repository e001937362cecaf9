"""An agent's arguments: those that someone typed, and which of them a resume keeps."""

from __future__ import annotations

import contextlib
import os
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from strixcore.system import PORTABLE

_INTERPRETER = re.compile(r"node|nodejs|bun|deno|(ba|da|z)?sh|python[\d.]*")
_MOST_PROCESSES = 256


class Options(NamedTuple):
    """An agent's options, between spaces, by what follows them."""

    flags: str
    valued: str
    listed: str = ""
    """Each takes all the words up to the next option."""
    only_at_first: str = ""
    """They name a conversation, give a prompt or make something."""

    def lasting(self, args: list[str]) -> list[str]:
        """Any other word may be a prompt, so it goes, and so does an unknown option before it."""
        groups: list[list[str]] = [[""]]
        for word in args[: args.index("--")] if "--" in args else args:
            is_value = len(groups[-1]) == 1 and groups[-1][0] in self.valued.split()
            if word.startswith("-") and not is_value:
                groups.append([])
            groups[-1].append(word)
        kept = []
        for option, *words in groups[1:]:
            # As in `-iPROMPT`, or `-yi PROMPT`.
            is_joined = len(option.partition("=")[0]) > 2 and not option.startswith("--")
            if is_joined and any(f"-{each}" in self.only_at_first.split() for each in option[1:]):
                continue
            if option.partition("=")[0] in self.only_at_first.split():
                continue
            if option in self.listed.split():
                kept += [option, *words]
            elif option in self.valued.split():
                kept += [option, *words[:1]]
            elif option in self.flags.split() or "=" in option or not words:
                kept.append(option)
        return kept


class Typed(NamedTuple):
    args: list[str]
    cwd: str


def typed_below(pid: int, program: str) -> Typed | None:
    """How that program was started, by this process or a descendant. It may block."""
    waiting = [pid]
    for each in islice(waiting, _MOST_PROCESSES):
        with contextlib.suppress(OSError):
            argv, cwd, children = _by_psutil(each) if PORTABLE else _by_proc(each)
            if (start := _first_argument(argv, program)) is not None:
                return Typed(argv[start:], cwd)
            # An older job may be suspended behind the one in front.
            waiting += reversed(children)
    return None


def _first_argument(argv: list[str], program: str) -> int | None:
    for at, word in enumerate(argv):
        name = os.path.basename(word)
        if name.lstrip(".").partition(".")[0] == program:
            return at + 1
        if word == "-c" or not (word.startswith("--") if at else _INTERPRETER.fullmatch(name)):
            break
    return None


def _by_proc(pid: int) -> tuple[list[str], str, list[int]]:
    folder = Path("/proc", str(pid))
    argv = os.fsdecode((folder / "cmdline").read_bytes()).removesuffix("\0").split("\0")
    children = " ".join(each.read_text() for each in folder.glob("task/*/children"))
    return argv, os.readlink(folder / "cwd"), [*map(int, children.split())]


def _by_psutil(pid: int) -> tuple[list[str], str, list[int]]:
    import psutil

    try:
        process = psutil.Process(pid)
        children = sorted(process.children(), key=lambda child: child.create_time())
        return process.cmdline(), process.cwd(), [child.pid for child in children]
    except psutil.Error:
        raise ProcessLookupError from None
