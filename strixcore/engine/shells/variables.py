"""Which of a process's variables may reach a session: a launcher's, a caller's or a login's."""

from __future__ import annotations

import os
import pwd
import sys
from collections.abc import Mapping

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
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
CAPTURING = "STRIX_READING_ENVIRONMENT"


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These say whose login it is, so they go with the start-up files that were read.
_ACCOUNT = _names("HOME LOGNAME SHELL USER")
_BASICS = _ACCOUNT | _names(
    """
    LANG LANGUAGE TZ TMPDIR DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_BUS_ADDRESS
    WSL_DISTRO_NAME WSL_INTEROP
    """
)
_BASIC_PREFIXES = ("LC_", "XDG_", "STRIX_")

# What describes one running shell, and is wrong in any other.
OF_ONE_SHELL = _names(
    f"_ COLUMNS GPG_TTY LINES OLDPWD PROMPT_COMMAND PS0 PS1 PS2 PS4 PWD SHLVL {CAPTURING}"
)
_AGENT_MARKS = _names(
    """
    AGENT AI_AGENT CLAUDECODE CLAUDE_CODE_CHILD_SESSION CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH
    CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SSE_PORT CLAUDE_PROJECT_DIR CODEX_CI CODEX_THREAD_ID
    CURSOR_AGENT CURSOR_TRACE_ID GEMINI_CLI OPENCODE OPENCODE_PID
    """
)
# What a terminal, a multiplexer, an agent or a service manager sets for its own children.
# With sshd's SSH_CLIENT, `bash -c` would read .bashrc before every command.
_MARKS = _AGENT_MARKS | _names(
    """
    COLORFGBG COLORTERM INSIDE_EMACS LC_TERMINAL LC_TERMINAL_VERSION NVIM SSH_TTY STY TERM
    TERMCAP TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID TMUX TMUX_PANE VIM_TERMINAL
    VTE_VERSION WINDOW WINDOWID WT_PROFILE_ID WT_SESSION
    INVOCATION_ID JOURNAL_STREAM LISTEN_FDS LISTEN_PID MANAGERPID NOTIFY_SOCKET SYSTEMD_EXEC_PID
    XPC_SERVICE_NAME SSH_CLIENT SSH2_CLIENT SSH_ORIGINAL_COMMAND
    STRIX_COMMAND STRIX_ENV STRIX_NEW_HISTFILE STRIX_NONCE STRIX_ONE_SHOT STRIX_SESSION STRIX_SHELL
    STRIX_BIN STRIX_KEEP_ENVIRONMENT STRIX_NODE_HOME STRIX_ZDOTDIR
    """
)
_MARK_PREFIXES = tuple(
    _names(
        """
        ALACRITTY_ CODEX_SANDBOX GHOSTTY_ GNOME_TERMINAL_ ITERM_ KITTY_ KONSOLE_ VSCODE_ WEZTERM_
        ZELLIJ STRIX_FORCED
        """
    )
)
# Right for a command that git or make is waiting for, and wrong for whatever outlives them.
_OF_ONE_JOB = _names("GIT_DIR GIT_INDEX_FILE GIT_WORK_TREE MAKEFLAGS MAKELEVEL")
# How agents keep their own commands from asking. With any other value it is the user's choice.
_AGENT_SETTINGS = {"GIT_EDITOR": "true", "GIT_PAGER": "cat", "GH_PAGER": "cat", "PAGER": "cat"}


def before_login(given: Mapping[str, str], *, on_purpose: bool) -> dict[str, str]:
    """What start-up files begin with, in a daemon that was `given` these variables."""
    env = {**_account(), "PATH": ":".join(SYSTEM_PATH)}
    for name, value in _unmarked(given, lasting=True).items():
        wanted = on_purpose or name in _BASICS or name.startswith(_BASIC_PREFIXES)
        if wanted and (value or name not in env):
            env[name] = value
    env["TERM"] = "xterm-256color"
    for name in ("LC_ALL", "LC_CTYPE", "LANG"):
        if env.get(name) in ("", "C", "POSIX"):
            del env[name]
    env.setdefault("LANG", "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8")
    return env


def from_caller(given: Mapping[str, str], *, lasting: bool) -> dict[str, str]:
    """What a caller adds to its session. A `lasting` one may have been started days ago."""
    return {
        name: value
        for name, value in _unmarked(given, lasting=lasting).items()
        if name not in _ACCOUNT and name != "SSH_AUTH_SOCK"
    }


def is_valid(name: str, value: str) -> bool:
    return bool(name) and "=" not in name and "\0" not in name + value


def user_shell() -> str:
    # The account is looked up last, since that may ask a directory server.
    shell = _if_usable(os.environ.get("SHELL", "")) or _if_usable(_account()["SHELL"])
    return shell or _if_usable("/bin/bash") or "/bin/sh"


def _unmarked(given: Mapping[str, str], *, lasting: bool) -> dict[str, str]:
    by_agent = lasting or not _AGENT_MARKS.isdisjoint(given)
    return {
        name: value
        for name, value in given.items()
        if not (name in _MARKS or name in OF_ONE_SHELL or name.startswith(_MARK_PREFIXES))
        and not (lasting and name in _OF_ONE_JOB)
        and not (by_agent and _AGENT_SETTINGS.get(name) == value)
        # Python sets this for itself when it starts in the C locale.
        and (name, value) != ("LC_CTYPE", "C.UTF-8")
    }


def _if_usable(shell: str) -> str | None:
    refuses = shell.endswith(("/nologin", "/false"))
    return shell if shell.startswith("/") and os.access(shell, os.X_OK) and not refuses else None


def _account() -> dict[str, str]:
    try:
        entry = pwd.getpwuid(os.getuid())
    except KeyError:  # containers run under ids that have no entry
        return {"HOME": "/", "SHELL": ""}
    name = entry.pw_name
    return {"HOME": entry.pw_dir, "SHELL": entry.pw_shell, "USER": name, "LOGNAME": name}
