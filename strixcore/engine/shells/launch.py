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
import functools
import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from strixcore.errors import BadRequest
from strixcore.formats.keeper_protocol import BIRTHMARK
from strixcore.keys import bracket_paste, encode_text
from strixcore.system import PORTABLE

from .dialects import Dialect, dialect_of, reads_profile

_SCRIPTS = Path(__file__).parent / "scripts"
_FILTERS = Path(__file__).parent / "filters.py"
# Linux takes 128 KiB in one argument, and macOS 256 KiB in all, the environment included.
_ARGUMENT_BYTES = 64 * 1024
# Ctrl-E and Ctrl-U drop what was half typed. S does that in vi's command mode, and elsewhere
# it keeps an empty line from ringing the bell.
_CLEAR_LINE = "S\x05\x15"
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_NEXT_IS_LITERAL = b"\x16"
_NOT_POSIX = ("csh", "tcsh", "nu", "elvish", "pwsh", "xonsh")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_TIMEOUT = re.compile(r"""(?<![\w.-])g?timeout\s+[-\d$"']""")
_LONE_PROGRAM = re.compile(r"[^\s=;&|(`]+ [^;&|(`$\n]*")
# With job control the kernel would obey Ctrl-Z, so that key goes. An editor suspends itself unless
# SIGTSTP is ignored, which zsh and fish do not pass on. So zsh has job control only for the
# statements that need it, and fish, which cannot, never has.
_NO_CTRL_Z = "\\command stty susp undef 2>/dev/null; "
_JOB_CONTROL = {
    **dict.fromkeys(("bash", "dash"), _NO_CTRL_Z + "\\trap '' TSTP; \\set -m; "),
    "zsh": _NO_CTRL_Z + "\\set +o hup; "
    "\\trap '[[ $ZSH_DEBUG_CMD == *timeout* ]] && \\set -m || \\set +m' DEBUG; ",
}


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
    led: bool = False
    """Whether it ends with its command, and so runs under `leader.py`."""


def prepare_command(folder: Path, shell: str, env: dict[str, str], command: str) -> Launch:
    """`$SHELL -c COMMAND`, which reads no rc file."""
    argv = [shell, "-c", _as_argument(folder, dialect_of(shell), command)]
    return Launch(argv, env, marked=False, led=True)


def prepare_shell(
    folder: Path,
    shell: str,
    env: dict[str, str],
    nonce: str,
    command: str | None,
    keep_open: bool,
    *,
    forced: dict[str, str] | None = None,
) -> Launch:
    """The user's interactive login shell, which runs `command` after its start-up files and mark S.

    It starts with `env` and `forced`, and sets `forced` again once those files have run.
    If it comes to a prompt with no S, it never will: an rc file has `exec`ed another shell,
    or we have no script for this one. Then the command must be typed, with `prepare_owed_line`.
    """
    dialect = dialect_of(shell)
    marked = dialect.name != "other"
    one_shot = command is not None and not keep_open
    env = {**env, **(forced or {}), BIRTHMARK: shell}
    if marked:
        env |= {"STRIX_NONCE": nonce, **_copies(forced or {})}
    if marked and one_shot:
        env["STRIX_ONE_SHOT"] = "1"
        command = command and _job_control_for(dialect, command) + command
    owes_command = command is not None and (marked or keep_open)
    if command is not None and owes_command:
        _check_takes_lines(shell)
        path = _write(folder / "command", command)
        if marked:
            env["STRIX_COMMAND"] = path
    argv = [shell, *_start_up(shell, env), "-i"]
    # An interactive bash turns Ctrl-C in `-c` into status 1, so it always gets a file.
    if command is not None and one_shot and dialect.name != "bash":
        # No prompt will offer `fg`. Without job control, the kernel drops a request to suspend.
        argv += ["+m"] if reads_profile(shell) and dialect.name != "fish" else []
        # zsh has no hook between the user's last file and the command.
        ready = "__strix_ready 2>/dev/null; " if dialect.name == "zsh" else ""
        argv += ["-c", ready + _as_argument(folder, dialect, command)]
    return Launch(argv, env, marked, owes_command, led=one_shot)


def _job_control_for(dialect: Dialect, command: str) -> str:
    """What goes before a command that cannot do without job control.

    `timeout` moves to a group of its own and counts on the shell to have put that in front.
    No signal tells of the move, so the text must. A lone program has the shell's own group.
    """
    is_lone = dialect.name != "dash" and _LONE_PROGRAM.fullmatch(command)
    return "" if is_lone or not _TIMEOUT.search(command) else _JOB_CONTROL.get(dialect.name, "")


def _start_up(shell: str, env: dict[str, str]) -> list[str]:
    """The options that lead a shell to the user's files and to ours. Adds to `env` likewise."""
    dialect = dialect_of(shell)
    if dialect.name == "bash":
        if PORTABLE and shell == "/bin/bash":  # Apple's ignores ENV
            return ["--rcfile", str(_SCRIPTS / "start.bash")]
        _divert(env, "ENV", _SCRIPTS / "start.bash")
        if "HISTFILE" not in env:
            env["STRIX_NEW_HISTFILE"] = "1"
        return ["--posix", "-l"]
    if dialect.name == "dash":
        _divert(env, "ENV", _SCRIPTS / "start.sh")
        return []
    if dialect.name == "fish":
        return ["-C", f"{dialect.source} {dialect.quote(str(_SCRIPTS / 'start.fish'))}", "-l"]
    if dialect.name == "zsh":
        _divert(env, "ZDOTDIR", _SCRIPTS / "zsh")
    return ["-l"] if reads_profile(shell) else []


def _copies(forced: dict[str, str]) -> dict[str, str]:
    """For our script, which in fish runs only after the user's files have changed the originals."""
    names = [name for name in forced if _VARIABLE.fullmatch(name)]
    copies = {f"STRIX_FORCED_{name}": forced[name] for name in names}
    return {**copies, "STRIX_FORCED": " ".join(names)} if names else {}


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
    words.append(dialect.evaluate)
    if env and dialect.name == "zsh":  # where assignments before a builtin are not exported
        words.append(quote(f"{dialect.builtin} export {' '.join(map(quote, env))};"))
    if cwd is not None:
        # With no ./ a folder could be taken for an option, or be found in CDPATH.
        words.insert(0, f"{dialect.builtin} cd {quote(os.path.join('.', cwd))} &&\n")
    return _line(folder, shell, _marked(dialect, nonce, " ".join(words), command))


def prepare_owed_line(folder: Path, shell: str, nonce: str, *, keep_open: bool) -> bytes:
    """As `prepare_line`, for the command that `prepare_shell` was given and did not get to."""
    dialect, path = dialect_of(shell), folder / "command"
    script = _marked(dialect, nonce, dialect.evaluate, os.fsdecode(path.read_bytes()))
    if keep_open:
        # The shell that we started may only be waiting for this one, and must not run it again.
        empty = "builtin true >" if dialect.name == "fish" else "\\: >|"
        return _line(folder, shell, f"{empty}{dialect.quote(str(path))}\n{script}")
    last = _script(dialect, "last", STATUS=dialect.quote(f"{path}.status"))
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
    if dialect_of(shell).name == "bash":
        # Where bash knows no pastes, start.bash has a paste's start quote one character.
        return _CONTROL.sub(lambda found: bracket_paste(found[0]), data)
    if dialect_of(shell).name in ("zsh", "fish"):
        return bracket_paste(data)
    return _CONTROL.sub(_NEXT_IS_LITERAL + rb"\g<0>", data)


def _marked(dialect: Dialect, nonce: str, evaluate: str, command: str) -> str:
    """A script that gives `command` to the words in `evaluate`, between S and E."""
    if dialect.name == "fish":
        run = f"{evaluate} {dialect.quote(_not_an_option(command))}"
        return _script(dialect, "run", NONCE=nonce, RUN=run)
    history = _read(f"history.{dialect.name}") if dialect.name in ("bash", "zsh") else ""
    run, text = f'{evaluate} " $__strix_text"', dialect.quote(command)
    return _script(dialect, "run", NONCE=nonce, RUN=run, TEXT=text, HISTORY=history)


def _script(dialect: Dialect, name: str, **parts: str) -> str:
    parts["BUILTIN"] = dialect.builtin
    parts["WAIT"] = f"{dialect.quote(sys.executable)} '-IS' {dialect.quote(str(_FILTERS))}"
    template = _read(f"{name}.{'fish' if dialect.name == 'fish' else 'sh'}")
    return re.sub(r"@([A-Z]+)@", lambda blank: parts[blank[1]], template)


@functools.cache
def _read(name: str) -> str:
    return (_SCRIPTS / name).read_text()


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


def _not_an_option(text: str) -> str:
    return " " + text if text.startswith(("-", "+")) else text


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
