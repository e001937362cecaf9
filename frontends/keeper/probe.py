"""What the kernel shows of the programs on a terminal. It reports; the daemon judges.

This runs in the keeper, because Yama shows a process's system call only to its ancestors.
So it imports little and never raises.
"""

from __future__ import annotations

import os

from strixcore.formats.keeper_protocol import Probe

from .system import system


def probe(master_fd: int, shell_pid: int, shell_argv: int | None = None) -> Probe:
    found = Probe()
    try:
        # The order matters. Input that is gone by now has woken its reader, and whatever a
        # sleeping program printed is in the terminal by the time we look there.
        unread = _has_unread_input(master_fd)
        found = system.look(master_fd, shell_pid, shell_argv)
        unread_output = system.is_readable(master_fd)
        if unread is False and not unread_output:
            return found
        return found._replace(
            unread_input=found.unread_input or bool(unread),
            unread_output=unread_output,
            in_transit=found.in_transit or unread is None,
        )
    except Exception:
        return found


def _has_unread_input(master_fd: int) -> bool | None:
    """None if the system won't say."""
    if (slave := system.open_slave(master_fd)) is None:
        return None
    try:
        return system.is_readable(slave)
    finally:
        os.close(slave)
