"""Starting a program on a new terminal, with nothing of the keeper's left in it."""

from __future__ import annotations

import os
import resource
import signal
import termios

from ptyprocess import PtyProcess

from strixcore.errors import Unavailable

# Python's termios lacks this flag. Without it, backspace erases one byte of a character.
_IUTF8 = 0x4000


def spawn(
    argv: list[str], env: dict[str, str], cwd: str, size: tuple[int, int], file_limit: int
) -> tuple[int, int]:
    """The program's pid, and its terminal's master."""

    def prepare() -> None:
        # ptyprocess's own chdir is outside its error handling, and would leave a second keeper.
        os.chdir(cwd)
        signal.set_wakeup_fd(-1)
        for number in (
            signal.SIGPIPE,
            signal.SIGXFSZ,
            signal.SIGTERM,
            signal.SIGINT,
            signal.SIGHUP,
        ):
            signal.signal(number, signal.SIG_DFL)
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (file_limit, hard_limit))
        modes = termios.tcgetattr(0)
        modes[0] |= _IUTF8
        termios.tcsetattr(0, termios.TCSANOW, modes)

    cols, rows = size
    try:
        child = PtyProcess.spawn(argv, env=env, preexec_fn=prepare, dimensions=(rows, cols))
    except Exception as error:
        raise Unavailable(
            "cannot_spawn",
            f"{argv[0]} did not start: {error}; check the shell and the folder, or end some "
            "sessions if the machine is out of terminals or processes",
        ) from None
    # ptyprocess sleeps when it closes, so take the descriptor and tell it that it has.
    master = os.dup(child.fd)
    child.fileobj.close()
    child.closed = True
    os.set_blocking(master, False)
    return child.pid, master
