"""One machine's share of a run: what to start, where its output goes, and how Ctrl-C reaches it."""

from __future__ import annotations

import contextlib
import errno
import os
import select
import signal
import threading

from strixcore.errors import StrixError

from ..display import printable, write_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import NoReturn

_LONGEST_LINE = 64 * 1024
_SIGNAL_SECONDS = 1.0
_writing = threading.Lock()
_began_at_terminal = os.isatty(0)


class Lines:
    """An output. With a label, whole lines go out behind it, so that machines do not mix."""

    def __init__(self, fd: int | None, label: str | None = None, width: int = 0) -> None:
        self._fd = fd
        self._mark = label and os.fsencode(f"{printable(label):<{width}} | ")
        self._begun = b""

    def write(self, data: bytes) -> None:
        if not self._mark:
            return self._put(data)
        *lines, self._begun = (self._begun + data).split(b"\n")
        self._put(b"".join(self._mark + line + b"\n" for line in lines))
        return self.end_line() if len(self._begun) > _LONGEST_LINE else None

    def end_line(self) -> None:
        if self._begun:
            self.write(b"\n")

    def _put(self, data: bytes) -> None:
        if self._fd is not None:
            with _writing:
                write_all(self._fd, data)


class Interrupts:
    """The first Ctrl-C goes to the commands. The second ends `strix run` itself."""

    def __init__(self) -> None:
        self.count = 0
        self._heard = threading.Event()
        self._catching = False
        self._listeners: list[Callable[[], object]] = []

    @contextlib.contextmanager
    def passed_on(self, listener: Callable[[], object] | None = None) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        catch = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if catch:
            signal.signal(signal.SIGINT, self._interrupted)
            signal.signal(signal.SIGURG, lambda *_: self._heard.set())
            self._catching = True
        if listener:
            self._listeners.append(listener)
            if self.count:
                _tell(listener)
        try:
            yield
        finally:
            if listener:
                self._listeners.remove(listener)
            if catch:
                self._catching = False
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def have_come(self) -> bool:
        """For another thread, which may see what a Ctrl-C did before the main one has heard it."""
        if self._catching:
            # Python runs its handlers in the order of their signals' numbers.
            self._heard.clear()
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
            self._heard.wait(_SIGNAL_SECONDS)
        return self.count > 0

    def _interrupted(self, *_: object) -> None:
        self.count += 1
        if self.count > 1:
            raise KeyboardInterrupt
        for listener in list(self._listeners):
            _tell(listener)


def _tell(listener: Callable[[], object]) -> None:
    """In a thread, since the interrupted code may be in the middle of a frame."""

    def tell() -> None:
        with contextlib.suppress(StrixError, OSError):
            listener()

    threading.Thread(target=tell, daemon=True).start()


class Job:
    def __init__(
        self,
        *,
        node: str | None,
        command: str,
        cwd: str | None,
        env: dict[str, str] | None,
        name: str | None,
        out: Lines,
        err: Lines,
        interrupts: Interrupts,
    ) -> None:
        self.node, self.name, self.env = node, name, env
        self.what = {"command": command, "cwd": cwd, "env": env}
        self.out, self.err, self.interrupts = out, err, interrupts

    def say(self, text: str) -> None:
        self.err.write(os.fsencode(f"strix: {printable(text)}\n"))


def read_stdin() -> bytes:
    """The next piece. A terminal that belongs to another job counts as ended."""
    with contextlib.suppress(OSError):
        if _began_at_terminal and os.tcgetpgrp(0) != os.getpgrp():
            return b""
    while True:
        try:
            select.select([0], [], [])
            data = os.read(0, 256 * 1024)
        except BlockingIOError:
            continue
        except OSError as error:
            # nohup gives a stdin that cannot be read, to mean none.
            if error.errno == errno.EBADF:
                return b""
            abandon(f"cannot read stdin: {error.strerror}")
        if not data and _began_at_terminal and not os.isatty(0):
            abandon("the terminal was closed")
        return data


def abandon(cause: str) -> NoReturn:
    """Ending the process hangs up on commands on pipes. An EOF would pass for whole input."""
    with contextlib.suppress(OSError):
        os.write(2, f"strix: {cause}\n".encode())
    os._exit(1)
