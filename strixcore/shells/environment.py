"""The environment that sessions start with: the user's own, whoever launched the daemon."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import pwd
import signal
import sys
from dataclasses import dataclass

from .. import tasks
from .dialects import dialect_of

PAGERS_OFF = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GH_PAGER": "cat",
    "PSQL_PAGER": "cat",
    "BAT_PAGER": "",
    "SYSTEMD_PAGER": "",
    "AWS_PAGER": "",
}

# A call waits this long for start-up files, and then goes ahead without what they would add.
PATIENCE_S = 4.0
_GIVE_UP_S = 30.0
_CAPTURING = "STRIX_READING_ENVIRONMENT"
_SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")

# What describes one terminal or one running shell, and is wrong in any other.
_OF_ONE_SHELL = frozenset(
    f"_ COLUMNS GPG_TTY LINES OLDPWD PROMPT_COMMAND PS0 PS1 PS2 PWD SHLVL {_CAPTURING}".split()
)
# What a terminal, a multiplexer, an agent or a service manager sets for its own children.
# With sshd's SSH_CLIENT, `bash -c` would read .bashrc before every command.
_OF_THE_LAUNCHER = frozenset(
    """
    COLORFGBG COLORTERM INSIDE_EMACS LC_TERMINAL LC_TERMINAL_VERSION NVIM SSH_TTY STY TERM
    TERMCAP TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID TMUX TMUX_PANE VIM_TERMINAL
    VTE_VERSION WINDOW WINDOWID WT_PROFILE_ID WT_SESSION
    AGENT AI_AGENT CLAUDECODE CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_SESSION_ID
    CLAUDE_CODE_SSE_PORT CLAUDE_PROJECT_DIR CODEX_CI CODEX_THREAD_ID CURSOR_AGENT CURSOR_TRACE_ID
    GEMINI_CLI OPENCODE OPENCODE_PID GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE MAKEFLAGS MAKELEVEL
    INVOCATION_ID JOURNAL_STREAM LISTEN_FDS LISTEN_PID MANAGERPID NOTIFY_SOCKET SYSTEMD_EXEC_PID
    XPC_SERVICE_NAME SSH_CLIENT SSH2_CLIENT SSH_ORIGINAL_COMMAND
    STRIX_COMMAND STRIX_NONCE STRIX_ONE_SHOT STRIX_SESSION STRIX_SHELL
    """.split()  # noqa: SIM905
)
_LAUNCHER_PREFIXES = tuple(
    """
    ALACRITTY_ CODEX_SANDBOX GHOSTTY_ GNOME_TERMINAL_ ITERM_ KITTY_ KONSOLE_ VSCODE_ WEZTERM_ ZELLIJ
    """.split()  # noqa: SIM905
)
# How agents keep their own commands from asking. With any other value it is the user's choice.
_MUZZLES = {"GIT_EDITOR": "true", "GIT_PAGER": "cat", "GH_PAGER": "cat", "PAGER": "cat"}

_POSIX_PROFILES = ("/etc/profile", "/etc/profile.d", "/etc/environment", "~/.profile")
_STARTUP_FILES = {
    "bash": (
        *_POSIX_PROFILES,
        *("/etc/bash.bashrc", "/etc/bashrc", "~/.bash_profile", "~/.bash_login"),
        *("~/.bashrc", "~/.bashrc.d", "~/.bash_aliases"),
    ),
    "zsh": (
        *("/etc/zsh", "/etc/zshenv", "/etc/zprofile", "/etc/zshrc", "~/.zshenv"),
        *("{zsh}/.zshenv", "{zsh}/.zprofile", "{zsh}/.zshrc", "{zsh}/.zlogin"),
    ),
    "fish": (
        *("/etc/fish/config.fish", "/etc/fish/conf.d"),
        *("{fish}/config.fish", "{fish}/conf.d", "{fish}/fish_variables"),
    ),
}

_log = logging.getLogger(__name__)

Stamp = tuple[tuple[str, int, int, int], ...]
_Stamps = dict[tuple[str, ...], Stamp]
"""Those that one call has taken, by the files' paths."""


def user_shell() -> str:
    # The account is looked up last, since that may ask a directory server.
    shell = _if_usable(os.environ.get("SHELL", "")) or _if_usable(_account()["SHELL"])
    return shell or _if_usable("/bin/bash") or "/bin/sh"


def _if_usable(shell: str) -> str | None:
    refuses = shell.endswith(("/nologin", "/false"))
    return shell if shell.startswith("/") and os.access(shell, os.X_OK) and not refuses else None


@dataclass
class _Capture:
    """One run of a shell's start-up files, over or still going."""

    start: dict[str, str]
    stamp: Stamp
    deadline: float
    env: dict[str, str]
    done: tasks.Latch


class LoginEnvironment:
    """Runs each shell's start-up files once, and again when they change."""

    def __init__(self) -> None:
        self._inherited = _inherited()
        self._captures: dict[tuple[str, str], _Capture] = {}

    async def get(self, shell: str) -> dict[str, str]:
        """What a command typed in a new terminal would see. This is for `$SHELL -c`."""
        stamps: _Stamps = {}
        return await self._after(shell, "-i", await self._at_login(shell, stamps), stamps)

    async def at_login(self, shell: str) -> dict[str, str]:
        """What a new terminal would start with. This is for a shell that reads its own rc file."""
        return await self._at_login(shell, {})

    async def _at_login(self, shell: str, stamps: _Stamps) -> dict[str, str]:
        return await self._after(shell, "-l", {**self._inherited, "SHELL": shell}, stamps)

    async def _after(
        self, shell: str, flag: str, start: dict[str, str], stamps: _Stamps
    ) -> dict[str, str]:
        capture = self._captures.get((shell, flag))
        if capture is None or (
            capture.done.fired
            and (capture.start != start or capture.stamp != _stamp_once(shell, capture.env, stamps))
        ):
            known = capture.env if capture else start
            deadline = tasks.now() + PATIENCE_S
            capture = _Capture(start, _stamp(shell, known), deadline, known, tasks.Latch())
            self._captures[shell, flag] = capture
            tasks.Task(_complete(capture, shell, flag))
        if not capture.done.fired:
            await tasks.wait(capture.done, deadline=capture.deadline)
            stamps.clear()
        return dict(capture.env)


async def _complete(capture: _Capture, shell: str, flag: str) -> None:
    try:
        exported = await tasks.offload(lambda: _run_startup_files(shell, flag, capture.start))
        env = {name: value for name, value in exported.items() if name not in _OF_ONE_SHELL}
        if flag == "-l":
            env["PATH"] = _merged_path(env.get("PATH", ""), capture.start["PATH"])
        if _startup_paths(shell, env) != _startup_paths(shell, capture.env):
            capture.stamp = _stamp(shell, env)
        capture.env = env
    except OSError as error:
        _log.warning("could not read the environment of `%s %s`: %s", shell, flag, error)
        capture.env = capture.start
    finally:
        capture.done.fire()


def _run_startup_files(shell: str, flag: str, env: dict[str, str]) -> dict[str, str]:
    """With no terminal and no input, so a question is answered by end-of-file."""
    import subprocess
    import tempfile
    import threading

    # A file and not a pipe: an agent that the rc file starts would hold a pipe open for ever.
    with tempfile.NamedTemporaryFile(prefix="strix-env-") as dump:
        child = subprocess.Popen(
            [shell, flag, "-c", f"/usr/bin/env -0 >> {dialect_of(shell).quote(dump.name)}"],
            env={**env, _CAPTURING: "1"},
            cwd=env["HOME"] if os.path.isdir(env["HOME"]) else "/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        # `wait(timeout)` polls, which would add milliseconds to the first call.
        watchdog = threading.Timer(_GIVE_UP_S, _end_group, [child.pid])
        watchdog.daemon = True
        watchdog.start()
        status = child.wait()
        watchdog.cancel()
        entries = [os.fsdecode(entry).partition("=") for entry in dump.read().split(b"\0")]
    if not (exported := {name: value for name, equals, value in entries if name and equals}):
        raise OSError(f"its start-up files did not run to their end (status {status})")
    return exported


def _end_group(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _merged_path(login: str, inherited: str) -> str:
    """Debian's /etc/profile starts PATH afresh. Put back what it lost, ahead of the system's."""
    folders = [folder for folder in login.split(":") if folder]
    lost = [each for each in inherited.split(":") if os.path.isabs(each) and each not in folders]
    system = next((i for i, each in enumerate(folders) if each in _SYSTEM_PATH), len(folders))
    own = [each for each in lost if each not in _SYSTEM_PATH]
    return ":".join(dict.fromkeys([*folders[:system], *own, *folders[system:], *lost]))


def _account() -> dict[str, str]:
    try:
        entry = pwd.getpwuid(os.getuid())
    except KeyError:  # containers run under ids that have no entry
        return {"HOME": "/", "SHELL": ""}
    name = entry.pw_name
    return {"HOME": entry.pw_dir, "SHELL": entry.pw_shell, "USER": name, "LOGNAME": name}


def _inherited() -> dict[str, str]:
    env = {**_account(), "PATH": ":".join(_SYSTEM_PATH)}
    for name, value in os.environ.items():
        foreign = name in _OF_THE_LAUNCHER or name.startswith(_LAUNCHER_PREFIXES)
        stale = name in _OF_ONE_SHELL or _MUZZLES.get(name) == value
        if not foreign and not stale and (value or name not in env):
            env[name] = value
    env["TERM"] = "xterm-256color"
    # Python sets this for itself when it starts in the C locale.
    if env.get("LC_CTYPE") == "C.UTF-8":
        del env["LC_CTYPE"]
    for name in ("LC_ALL", "LC_CTYPE", "LANG"):
        if env.get(name) in ("", "C", "POSIX"):
            del env[name]
    env.setdefault("LANG", "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
    return env


def _startup_paths(shell: str, env: dict[str, str]) -> tuple[str, ...]:
    places = env.get("ZDOTDIR"), env.get("XDG_CONFIG_HOME"), env.get("ENV", "")
    return _paths_under(shell, env.get("HOME", "/"), *places)


@functools.lru_cache(maxsize=16)
def _paths_under(
    shell: str, home: str, zsh: str | None, config: str | None, rc: str
) -> tuple[str, ...]:
    patterns = _STARTUP_FILES.get(dialect_of(shell).name)
    if patterns is None:
        return (*_POSIX_PROFILES[:-1], f"{home}/.profile", rc)
    folders = {"home": home, "zsh": zsh or home, "fish": f"{config or home + '/.config'}/fish"}
    return tuple(each.replace("~", "{home}").format_map(folders) for each in patterns)


def _stamp_once(shell: str, env: dict[str, str], taken: _Stamps) -> Stamp:
    if (paths := _startup_paths(shell, env)) not in taken:
        taken[paths] = _stamp(shell, env)
    return taken[paths]


def _stamp(shell: str, env: dict[str, str]) -> Stamp:
    """Differs whenever a start-up file is made, changed or removed."""
    stamps = []
    paths = list(_startup_paths(shell, env))
    for path in paths[:]:
        if path.endswith((".d", "/etc/zsh")):
            with contextlib.suppress(OSError):
                paths += sorted(f"{path}/{name}" for name in os.listdir(path))
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            continue
        stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return tuple(stamps)
