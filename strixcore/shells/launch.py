"""How to start a shell, or hand one a command, so that the command's text means what it says.

A command is never typed. It goes in an argument or a file, where length, `!` and newlines
are nothing special. The scripts beside this module add the marks, `ESC ]7843;NONCE;X BEL`:

    C          a typed command starts (in dash: a line goes on)
    D;status   the shell is about to prompt
    S          a command of ours starts
    E;status   it has ended. After Ctrl-C there may be only a D.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from ..errors import BadRequest
from ..keeper_protocol import BIRTHMARK
from ..keys import bracket_paste, encode_text
from .dialects import Dialect, dialect_of

_SCRIPTS = Path(__file__).parent / "scripts"
# Linux takes 128 KiB in one argument, and macOS 256 KiB in all, the environment included.
_ARGUMENT_BYTES = 64 * 1024
# Ctrl-E and Ctrl-U drop what was half typed. S does that in vi's command mode, and elsewhere
# it keeps an empty line from ringing the bell.
_CLEAR_LINE = "S\x05\x15"
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_NEXT_IS_LITERAL = b"\x16"
_NOT_POSIX = ("csh", "tcsh", "nu", "elvish", "pwsh", "xonsh")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    marked: bool
    """Whether marks will come."""
    owes_command: bool = False
    """Whether a prompt with no S before it calls for `prepare_owed_line`."""
    umask: int | None = None
    limits: dict[str, int] | None = None
    """Soft limits, by their names in `resource`, such as `RLIMIT_CORE`."""


def prepare_command(folder: Path, shell: str, env: dict[str, str], command: str) -> Launch:
    """`$SHELL -c COMMAND`, which reads no rc file."""
    return Launch([shell, "-c", _as_argument(folder, dialect_of(shell), command)], env, False)


def prepare_shell(
    folder: Path, shell: str, env: dict[str, str], nonce: str, command: str | None, keep_open: bool
) -> Launch:
    """The user's interactive shell, which runs `command` after its start-up files and mark S.

    If it comes to a prompt with no S, it never will: an rc file has `exec`ed another shell,
    or we have no script for this one. Then the command must be typed, with `prepare_owed_line`.
    """
    dialect = dialect_of(shell)
    marked = dialect.name != "other"
    argv, env = [shell], {**env, BIRTHMARK: shell}
    if marked:
        env["STRIX_NONCE"] = nonce
    if marked and command is not None and not keep_open:
        env["STRIX_ONE_SHOT"] = "1"
    # An interactive bash turns Ctrl-C in `-c` into status 1, so it always gets a file.
    by_argument = not keep_open and dialect.name != "bash"
    owes_command = command is not None and (marked or keep_open)
    if command is not None and owes_command:
        _check_takes_lines(shell)
        path = _write(folder / "command", command)
        if marked:
            env["STRIX_COMMAND"] = path
    if dialect.name == "bash":
        argv += ["--rcfile", str(_SCRIPTS / "start.bash")]
    elif dialect.name == "zsh":
        _divert(env, "ZDOTDIR", _SCRIPTS / "zsh")
    elif dialect.name == "dash":
        _divert(env, "ENV", _SCRIPTS / "start.sh")
    elif dialect.name == "fish":
        argv += ["-C", f"source {dialect.quote(str(_SCRIPTS / 'start.fish'))}"]
    # Terminals on macOS start login shells, so that is where people keep their aliases.
    if sys.platform == "darwin" and dialect.name in ("zsh", "fish"):
        argv.append("-l")
    argv.append("-i")
    if command is not None and by_argument:
        # zsh has no hook between the user's last file and the command.
        ready = "__strix_ready 2>/dev/null; " if dialect.name == "zsh" else ""
        argv += ["-c", ready + _as_argument(folder, dialect, command)]
    return Launch(argv, env, marked, owes_command)


def prepare_line(
    folder: Path, shell: str, nonce: str, command: str, cwd: str | None, env: dict[str, str]
) -> bytes:
    """A short line that, entered at the prompt, runs `command` in that shell between S and E.

    `shell` is the path or name of the one that is prompting. The change to `cwd` lasts;
    `env` holds for this command alone.
    """
    dialect = dialect_of(shell)
    quote = dialect.quote
    for name in env:
        if not _VARIABLE.fullmatch(name):
            raise BadRequest("invalid_env", f"a shell cannot set a variable named {name!r}")
    words = [f"{name}={quote(value)}" for name, value in env.items()]
    if env and dialect.name == "zsh":  # where assignments before a builtin are not exported
        command = f"export {' '.join(env)}; {command}"
    run = " ".join([*words, dialect.evaluate, quote(_not_an_option(command))])
    if cwd is not None:
        run = f"cd {quote(_not_an_option(cwd, './'))} && {run}"
    return _line(folder, shell, _marked(dialect, nonce, run))


def prepare_owed_line(folder: Path, shell: str, nonce: str, *, keep_open: bool) -> bytes:
    """As `prepare_line`, for the command that `prepare_shell` was given and did not get to."""
    dialect, path = dialect_of(shell), folder / "command"
    command = _not_an_option(os.fsdecode(path.read_bytes()))
    script = _marked(dialect, nonce, f"{dialect.evaluate} {dialect.quote(command)}")
    if keep_open:
        # The shell that we started may only be waiting for this one, and must not run it again.
        empty = "true >" if dialect.name == "fish" else ": >|"
        return _line(folder, shell, f"{empty}{dialect.quote(str(path))}\n{script}")
    last = _script(dialect, "last").replace("@STATUS@", dialect.quote(f"{path}.status"))
    leave = "" if dialect.name == "fish" else '{ \\exit "$?"; } 2>/dev/null\n'
    return _line(folder, shell, last + script + leave)


def forget_line(folder: Path) -> None:
    """The last line's script has its caller's `env`, which must not be kept with the output."""
    with contextlib.suppress(OSError):
        os.unlink(f"{folder}/line")


def prepare_prefill(shell: str, text: str) -> bytes:
    """Keys that put `text` on the command line, with no line submitted and nothing completed."""
    data = encode_text(text)
    if not _CONTROL.search(data):
        return data
    if dialect_of(shell).name in ("bash", "zsh", "fish"):
        return bracket_paste(data)
    return _CONTROL.sub(_NEXT_IS_LITERAL + rb"\g<0>", data)


def _marked(dialect: Dialect, nonce: str, run: str) -> str:
    return _script(dialect, "line").replace("@NONCE@", nonce).replace("@RUN@", run)


def _script(dialect: Dialect, name: str) -> str:
    return (_SCRIPTS / f"{name}.{'fish' if dialect.name == 'fish' else 'sh'}").read_text()


def _line(folder: Path, shell: str, script: str) -> bytes:
    _check_takes_lines(shell)
    dialect, path = dialect_of(shell), _write(folder / "line", script)
    return os.fsencode(f"{_CLEAR_LINE} {dialect.source} {dialect.quote(path)}")


def _check_takes_lines(shell: str) -> None:
    if (name := os.path.basename(shell)) in _NOT_POSIX:
        raise BadRequest(
            "unsupported_shell",
            f"Strix cannot hand a command to a {name} that stays open; type it with "
            "sessions_send_input, or use bash, zsh, fish or a POSIX shell",
        )


def _divert(env: dict[str, str], name: str, script: Path) -> None:
    """Point a variable at our script, which puts the user's value back."""
    if name in env:
        env[f"STRIX_{name}"] = env[name]
    env[name] = str(script)


def _as_argument(folder: Path, dialect: Dialect, command: str) -> str:
    text = _not_an_option(command)
    if dialect.name == "fish":  # 3.6 exits with 0 from a syntax error in `-c`
        text = f"eval {dialect.quote(text)}"
    if len(_encoded(text)) <= _ARGUMENT_BYTES:
        return text
    return f"{dialect.source} {dialect.quote(_write(folder / 'script', command))}"


def _not_an_option(text: str, prefix: str = " ") -> str:
    return prefix + text if text.startswith(("-", "+")) else text


def _encoded(text: str) -> bytes:
    if "\0" in text:
        raise BadRequest("invalid_command", "a shell cannot take a NUL character; leave it out")
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        raise BadRequest("invalid_command", "the command is not valid Unicode text") from None


def _write(path: Path, text: str) -> str:
    data = _encoded(text)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A new file, because a shell may still be reading the last one.
    with contextlib.suppress(FileNotFoundError):
        path.unlink()
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
    return str(path)
