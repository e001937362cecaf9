"""The few things that shells spell differently."""

from __future__ import annotations

import functools
import os
import re
from typing import NamedTuple


class Dialect(NamedTuple):
    name: str
    """`bash`, `zsh`, `fish`, `dash`, or `other` for a shell that gets no marks."""
    builtin: str = "\\command"
    """Goes before a builtin's name, so that no alias or function takes its place."""
    source: str = "\\."
    evaluate: str = "\\command eval"
    """Runs a string in this shell, and survives a syntax error in it.

    Not plain `eval`: POSIX makes the assignments before that last."""

    def quote(self, text: str) -> str:
        if self.name == "fish":
            return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
        # Never two quotes in a row: under zsh's RC_QUOTES they would stand for one.
        return "\\'".join(f"'{part}'" if part else "" for part in text.split("'")) or '""'


_DIALECTS = {
    "bash": Dialect("bash", "\\builtin", "\\builtin ."),
    "zsh": Dialect("zsh", "\\builtin", "\\builtin .", "$__strix_plain 'eval'"),
    "fish": Dialect("fish", "builtin", "builtin source", "eval"),
    "dash": Dialect("dash"),
}
_OTHER = Dialect("other")
_OTHER_POSIX_SHELLS = ("ash", "ksh", "mksh", "sh", "yash")


def reads_profile(shell: str) -> bool:
    """Whether `prepare_shell` has it read the login's files. If not, give it their variables."""
    return dialect_of(shell).name != "other" or os.path.basename(shell) in _OTHER_POSIX_SHELLS


@functools.lru_cache(maxsize=64)
def dialect_of(shell: str) -> Dialect:
    """By a shell's path or name. `bash-5.2` is bash; so is no `sh`, which reads other files."""
    name = re.sub(r"[-.\d]*$", "", os.path.basename(shell))
    if name not in _DIALECTS and os.path.isabs(shell):
        target = os.path.basename(os.path.realpath(shell))
        name = target if name != "sh" or target == "dash" else name
    return _DIALECTS.get(name, _OTHER)
