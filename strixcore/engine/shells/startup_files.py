"""The files that a login depends on, and whether any has changed.

A shell's own are known by name. The rest are found in its trace (`-x`), which shows each command
with its arguments expanded: the files that were sourced or read, and those that were looked for.
"""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from .dialects import dialect_of

_POSIX = ("/etc/profile", "/etc/profile.d", "/etc/environment", "{home}/.profile")
_BY_SHELL = {
    "bash": (
        *(*_POSIX, "/etc/bash.bashrc", "/etc/bashrc"),
        *("{home}/.bash_profile", "{home}/.bash_login", "{home}/.bashrc"),
    ),
    "zsh": (
        *("/etc/zsh", "/etc/zshenv", "/etc/zprofile", "/etc/zshrc", "{home}/.zshenv"),
        *("{zsh}/.zshenv", "{zsh}/.zprofile", "{zsh}/.zshrc", "{zsh}/.zlogin"),
    ),
    "fish": (
        *("/etc/fish/config.fish", "/etc/fish/conf.d"),
        *("{fish}/config.fish", "{fish}/conf.d", "{fish}/fish_variables"),
    ),
}
_READERS = r"\.|source|cat|grep|sed|awk|head|tail|cut|jq"
# After the trace's prefix, which ends in `+ ` or `> `.
_COMMAND = re.compile(rf"[+>] (?:builtin |command )?({_READERS}|cd|test|'?\[\[?'?) (.+)")
_FILE_TEST = re.compile(r"(?:^| )-[defrs] (.+?)(?= '?\]| &&| \|\|| -[ao] |$)")
# A trace misses what is behind a redirection, and plain paths there can be found in the text.
_WRITTEN_PATH = re.compile(
    r"""(?:\bsource\s|(?:^|[\s;&|])\.\s|(?<!<)<)\s*"?((?:~|\$\{?\w+\}?"?)?/[^\s"';&|)]+)""", re.M
)
_VARIABLE = re.compile(r"^~|\$\{?(\w+)\}?")
_MOST_FILES = 1000
_MOST_TEXT = 256 * 1024

Stamp = dict[str, object]


@dataclass
class StartupFiles:
    read: set[str] = field(default_factory=set)
    """Files whose content counts, and folders whose list of names does."""
    sought: set[str] = field(default_factory=set)
    """Files of which only the presence counts."""

    def add_standard(self, shell: str, env: Mapping[str, str]) -> None:
        home = env.get("HOME", "/")
        fish = f"{env.get('XDG_CONFIG_HOME') or home + '/.config'}/fish"
        for pattern in _BY_SHELL.get(dialect_of(shell).name, _POSIX):
            path = pattern.format(home=home, zsh=env.get("ZDOTDIR") or home, fish=fish)
            self.read.add(path)
            with contextlib.suppress(OSError):
                self.read.update(f"{path}/{name}" for name in os.listdir(path))
        self.read.update(filter(None, (_expanded(env.get("ENV", ""), env),)))

    def add_traced(self, trace: str, home: str) -> set[str]:
        """Returns the files that were sourced."""
        folder, sourced = home, set()
        for command, rest in _COMMAND.findall(trace):
            if command == "cd":
                folder = os.path.join(folder, _words(rest)[-1])
            elif command in (".", "source"):
                sourced |= set(_paths([_words(rest)[0], rest], folder, home))
            elif "[" in command or command == "test":
                for operand in _FILE_TEST.findall(rest):
                    self.sought.update(_paths([_words(operand)[0], operand], folder, home))
            else:
                self.read.update(filter(os.path.isfile, _paths(_words(rest), folder, home)))
        self.read |= sourced
        # A new file beside a sourced one, or where a pattern matched none, may be sourced too.
        patterns = {path for path in self.sought if "*" in path}
        folders = {os.path.dirname(path) for path in sourced | patterns}
        self.read |= folders - {home, "/", "/etc", "/tmp"}
        return sourced

    def add_written(self, env: Mapping[str, str]) -> None:
        unread = [path for path in self.read if path.startswith(env.get("HOME", "/"))]
        while unread and len(self.read) < _MOST_FILES:
            if not os.path.isfile(path := unread.pop()):
                continue
            with contextlib.suppress(OSError), open(path, errors="surrogateescape") as file:
                named = {
                    _expanded(each, env) for each in _WRITTEN_PATH.findall(file.read(_MOST_TEXT))
                }
                unread += (new := set(filter(_is_stored, named)) - self.read)
                self.read |= new

    def stamp(self) -> Stamp:
        """Differs whenever one of them is made, changed or removed."""
        present: Stamp = {path: os.access(path, os.F_OK) for path in self.sought - self.read}
        return present | {path: _version(path) for path in self.read}

    def changed_since(self, time_ns: int) -> set[str]:
        versions = ((path, _version(path)) for path in self.read)
        return {path for path, each in versions if isinstance(each, tuple) and each[0] >= time_ns}


def _version(path: str) -> object:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            return frozenset(os.listdir(path))
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return True
    return status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size


def _words(text: str) -> list[str]:
    """dash quotes nothing, so callers try the whole text too."""
    with contextlib.suppress(ValueError):
        return shlex.split(text) or [text]
    return [text]


def _paths(words: list[str], folder: str, home: str) -> Iterator[str]:
    """A trace does not show where a subshell's `cd` ends, so the home is tried as well."""
    paths = (os.path.normpath(os.path.join(at, word)) for word in words for at in (folder, home))
    return filter(_is_stored, paths)


def _is_stored(path: str) -> bool:
    return path[:1] == "/" and "\0" not in path and not path.startswith(("/dev/", "/proc/"))


def _expanded(path: str, env: Mapping[str, str]) -> str:
    return _VARIABLE.sub(lambda found: env.get(found[1] or "HOME", "?"), path.replace('"', ""))
