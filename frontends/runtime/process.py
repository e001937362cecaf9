"""What every daemon process does: hold its lock, keep a bounded log, own its socket, and stop."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import logging
import logging.handlers
import os
import resource
import signal
import sys
import time
from collections.abc import Callable

from strixcore import __version__
from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.errors import StrixError, Unavailable
from strixcore.formats import frames
from strixcore.limits import MIB

from . import loop, sockets
from .folder_watch import watch_folder
from .streams import SocketStream

_LOG_BYTES = MIB
_LOCK_WAIT_SECONDS = 3
_MOST_FILES = 65_536
# It may refuse more, whatever its hard limit says.
_MOST_FILES_ON_A_MAC = 10_240
_log = logging.getLogger(__name__)


class Process:
    """Keeps `NAME.lock`, `NAME.log` and `NAME.sock` in a folder."""

    def __init__(self, folder: str, name: str, *, detach: bool) -> None:
        self.stopping = tasks.Latch()
        self.user_file_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        """The soft limit that we were started with, and that sessions get."""
        self.folder, self.name = folder, name
        self._stem = os.path.join(folder, name)
        self.detach = detach
        self._listener: sockets.Listener | None = None

    def run(self, main: Callable[[], tasks.Work[None]]) -> None:
        """Take the lock, then run `main` on the loop. It should return when `stopping` fires."""
        if self.detach and os.fork():
            os._exit(0)
        try:
            self._lock()
            self._start_log()
            _raise_file_limit()
            _forget_inherited_signals()
            loop.run(self._main(main))
        except OSError as error:
            raise Unavailable(
                "cannot_start",
                f"{error.filename or self._stem}: {error.strerror}; check the disk and permissions",
            ) from error

    def listen(self, serve: Callable[[Channel], tasks.Work[None]], **about: object) -> None:
        """Greet and serve this user's connections to the socket. `about` joins the greeting."""
        greeting = {"v": frames.VERSION, "version": __version__, "pid": os.getpid(), **about}

        async def admit(stream: SocketStream) -> None:
            if sockets.is_own_user(stream.socket):
                channel = Channel(stream)
                channel.send(greeting)
                await serve(channel)

        # Holding the lock proves that a socket left here is stale.
        self._unlink_socket()
        self._listener = sockets.Listener(sockets.bind_unix(f"{self._stem}.sock"), admit)

    def stop_when_removed(self, is_removed: Callable[[], bool] | None = None) -> None:
        """Stop once the lock is gone from its place, since another could then start beside us.

        `is_removed` is another test, for whenever the folder moves or loses an entry.
        """

        def check() -> None:
            if is_removed() if is_removed else not self._holds_lock():
                self.stopping.fire()

        try:
            watch_folder(self.folder, check)
        except OSError as error:
            _log.warning("the removal of %s will go unnoticed: %s", self.folder, error.strerror)
        check()

    def ready(self) -> None:
        """Let go of whoever started us. What was printed on stderr until now reaches them."""
        _log.info("started: version %s, pid %d", __version__, os.getpid())
        if self.detach:
            sys.stderr.flush()
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)

    async def _main(self, main: Callable[[], tasks.Work[None]]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.current().on_signal(number, self.stopping.fire)
        try:
            await main()
        except Exception as error:
            _log.error("failed: %s", error, exc_info=not isinstance(error, StrixError))
            raise
        finally:
            if self._listener:
                self._listener.close()
                self._unlink_socket()
            # The collector would unwind unfinished tasks at exit, and they would clean up after
            # sessions that live on. Frozen, they just end with the process.
            gc.freeze()
        # One more turn sends the reply to whoever asked us to stop.
        await tasks.sleep(0)
        _log.info("stopped")

    def _unlink_socket(self) -> None:
        # In a home that was made anew, the socket is another process's.
        if self._holds_lock():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._stem}.sock")

    def _holds_lock(self) -> bool:
        try:
            return os.path.samestat(os.stat(f"{self._stem}.lock"), os.fstat(self._lock_fd))
        except OSError:
            return False

    def _lock(self) -> None:
        """The descriptor stays open for life. A daemon that is just stopping gets a moment."""
        fd = self._lock_fd = os.open(f"{self._stem}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    pid = os.pread(fd, 20, 0).decode(errors="replace").strip()
                    raise Unavailable(
                        "already_running", f"pid {pid} holds {self._stem}.lock; stop it first"
                    ) from None
                time.sleep(0.02)
        with contextlib.suppress(OSError):
            os.pwrite(fd, b"%-10d\n" % os.getpid(), 0)

    def _start_log(self) -> None:
        logging.raiseExceptions = False
        file = logging.handlers.RotatingFileHandler(
            f"{self._stem}.log", maxBytes=_LOG_BYTES, backupCount=1, delay=True
        )
        handlers: list[logging.Handler] = [file]
        if not self.detach:
            handlers.append(logging.StreamHandler())
        logging.basicConfig(
            level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=handlers
        )


def run_detached(folder: str, name: str, main: Callable[[Process], tasks.Work[None]]) -> None:
    """The `__main__` of a daemon that `launch` starts."""
    process = Process(folder, name, detach=True)
    try:
        process.run(lambda: main(process))
    except StrixError as error:
        sys.exit(error.message)


def _raise_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    for limit in (wanted, _MOST_FILES_ON_A_MAC):
        with contextlib.suppress(ValueError, OSError):
            return resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, limit), hard))
    return None


def _forget_inherited_signals() -> None:
    """What our launcher ignored or blocked would otherwise pass on to every shell."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
