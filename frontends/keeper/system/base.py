"""What the keeper asks of a system, and the parts of the answer that are the same on all."""

from __future__ import annotations

import os
import termios
from abc import ABC, abstractmethod
from collections.abc import Iterable

from strixcore.formats.keeper_protocol import Probe


class System(ABC):
    """No method blocks, or touches a file of the user's."""

    longest_line: int
    """In canonical mode, the kernel drops what a line holds past about this many bytes."""

    @abstractmethod
    def look(self, master: int, shell_pid: int, shell_argv: int | None) -> Probe:
        """The programs in front of a terminal, and its modes. May raise: processes go.

        `shell_argv` is the `hash` of the shell's arguments, if it was started as one of ours.
        """

    @abstractmethod
    def open_slave(self, master: int) -> int | None:
        """The program's side of a terminal, if it can be had."""

    @abstractmethod
    def is_readable(self, terminal: int) -> bool: ...

    @abstractmethod
    def discard_input(self, master: int) -> None:
        """Drop the input that the kernel has taken and nobody has read, and none of the output."""

    @abstractmethod
    def check_spare_terminals(self) -> None:
        """Raises `Unavailable` if one more would leave too few for the user's other programs."""

    @abstractmethod
    def all_pids(self) -> list[int]: ...

    def newest_pid(self) -> int | None:
        """The one most recently given to a process or a thread, where the system says."""
        return None

    def is_extra_thread(self, pid: int) -> bool:
        """Whether it is a thread's pid, which `all_pids` leaves out."""
        return False

    @abstractmethod
    def start_time(self, pid: int) -> float | None:
        """As `time.time()` gives it. None if the process has ended."""

    @abstractmethod
    def with_descendants(self, pids: list[int]) -> list[int]:
        """Those that are alive, and all that descends from them."""


def by_session(pids: Iterable[int]) -> dict[int, list[int]]:
    sessions: dict[int, list[int]] = {}
    for pid in pids:
        try:
            sessions.setdefault(os.getsid(pid), []).append(pid)
        except OSError:
            continue
    return sessions


def with_modes(found: Probe, fd: int) -> Probe:
    input_flags, _, _, local_flags, *_ = termios.tcgetattr(fd)
    canonical = bool(local_flags & termios.ICANON)
    # A line editor wants to tell Enter from Ctrl-J: it stops the mapping, or swaps the two.
    tells_enter = bool(not input_flags & termios.ICRNL or input_flags & termios.INLCR)
    return found._replace(
        canonical=canonical,
        echo=bool(local_flags & termios.ECHO),
        line_editor=tells_enter and not canonical,
    )


def are_interactive(arguments: list[str]) -> bool:
    """Whether a shell with these arguments prompts: it was given no script and no `-c`."""
    words = iter(arguments)
    for word in words:
        if word in ("--rcfile", "--init-file", "--init-command", "-C", "-o", "-O"):
            next(words, None)
        elif not word.startswith("-") or ("c" in word and not word.startswith("--")):
            return False
    return True
