"""What a process inherits beside its variables: the umask, resource limits and niceness."""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from pathlib import Path
from typing import NamedTuple

from strixcore.limits import KIB, MIB

# For each limit that a start-up file can set: `ulimit`'s letters in /bin/sh, and its unit there.
_ULIMIT = {
    "RLIMIT_AS": ("v", KIB),
    "RLIMIT_CORE": ("c", 512),
    "RLIMIT_CPU": ("t", 1),
    "RLIMIT_DATA": ("d", KIB),
    "RLIMIT_FSIZE": ("f", 512),
    "RLIMIT_MEMLOCK": ("l", KIB),
    "RLIMIT_NOFILE": ("n", 1),
    "RLIMIT_NPROC": ("up", 1),  # bash's letter, then dash's
    "RLIMIT_RSS": ("m", KIB),
    "RLIMIT_STACK": ("s", KIB),
}
RESOURCES: dict[str, int] = {name: getattr(resource, name) for name in _ULIMIT}
# The kernel's own. Every other soft limit starts at its hard one.
_USUAL_SOFT = {
    "RLIMIT_CORE": 0,
    "RLIMIT_STACK": 8 * MIB,
    "RLIMIT_NOFILE": 256 if sys.platform == "darwin" else 1024,
}
_UNLIMITED = resource.RLIM_INFINITY


class Attributes(NamedTuple):
    umask: int
    limits: dict[str, int]
    """The soft ones, by their names in `RESOURCES`."""

    @classmethod
    def current(cls) -> Attributes:
        """Reading the umask changes it for a moment, so this is for before any thread starts."""
        os.umask(umask := os.umask(0o077))
        return cls(umask, {name: resource.getrlimit(n)[0] for name, n in RESOURCES.items()})

    def adopt(self) -> None:
        os.umask(self.umask)
        for name, soft in self.limits.items():
            hard = resource.getrlimit(RESOURCES[name])[1]
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(RESOURCES[name], (min(soft, hard, key=_size), hard))

    def around(self, argv: list[str]) -> list[str]:
        """`argv` under these. A daemon has threads, so no Python may run between fork and exec."""
        steps = [f"umask {self.umask:03o}"]
        for name, soft in self.limits.items():
            if soft != resource.getrlimit(RESOURCES[name])[0]:
                letters, unit = _ULIMIT[name]
                value = "unlimited" if soft == _UNLIMITED else soft // unit
                steps.append(" || ".join(f"ulimit -S{each} {value}" for each in letters))
        return ["/bin/sh", "-c", f'{{ {"; ".join(steps)}; }} 2>/dev/null; exec "$@"', "sh", *argv]


def before_login() -> Attributes:
    """What the system gave the login that we descend from, whatever has been changed since."""
    if pid := _first_of_login():
        with contextlib.suppress(OSError, KeyError):
            limits = {name: _limit_of(pid, number)[0] for name, number in RESOURCES.items()}
            return Attributes(int(_status(pid)["Umask"], 8), limits)
    hard = {name: resource.getrlimit(number)[1] for name, number in RESOURCES.items()}
    return Attributes(0o022, {**hard, **_USUAL_SOFT})


def handicaps(pid: int) -> list[str]:
    """What holds process `pid` back, compared with a new login, and only root could undo."""
    found = []
    login = _first_of_login() or os.getpid()
    with contextlib.suppress(OSError):
        nice = os.getpriority(os.PRIO_PROCESS, pid)
        if nice > max(0, os.getpriority(os.PRIO_PROCESS, login)):
            found.append(f"nice {nice}")
        for name, number in RESOURCES.items():
            if _size(hard := _limit_of(pid, number)[1]) < _size(_limit_of(login, number)[1]):
                letters, unit = _ULIMIT[name]
                found.append(f"a hard limit of {hard // unit} (ulimit -H{letters[0]}, {name})")
    return found


def _size(limit: int) -> float:
    return float("inf") if limit == _UNLIMITED else limit


def _limit_of(pid: int, number: int) -> tuple[int, int]:
    if sys.platform != "linux":
        raise OSError("only Linux shows another process's limits")
    return resource.prlimit(pid, number)


def _first_of_login() -> int | None:
    """Our oldest ancestor in this login, such as sshd or the terminal. Never our own parent."""
    first = None
    with contextlib.suppress(OSError, KeyError):
        login, pid = _login_of(os.getpid()), int(_status(os.getppid())["PPid"])
        while pid and _login_of(pid) == login:
            status = _status(pid)
            # An init has limits of its own. In a container, though, pid 1 may be the only shell.
            if status["Name"] == "systemd" or (pid == 1 and first):
                break
            first, pid = pid, int(status["PPid"])
    return first


def _login_of(pid: int) -> tuple[str, str]:
    audit = Path(f"/proc/{pid}/sessionid")
    return _status(pid)["Uid"], audit.read_text() if audit.exists() else ""


def _status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
