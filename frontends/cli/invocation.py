"""One run of a command: its arguments, its hub, its output and its exit code."""

from __future__ import annotations

import gc
import json
import os
import sys

from strixcore import __version__
from strixcore.client.connection import Connection, ConnectionLost, connect_hub, connect_if_running
from strixcore.errors import HubUnavailable, Internal, StrixError, Unavailable
from strixcore.home import HUB_SOCKET, is_in_node, locate

from .display import printable, without_escapes
from .parser import Parser, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Callable
    from typing import Any

OK, ERROR, USAGE, HUB_UNAVAILABLE = 0, 1, 2, 5
UNDECIDED, TIMED_OUT, INTERRUPTED, CLOSED_PIPE = 123, 124, 130, 141
HUB_STOPPED = "the hub is stopped; `strix hub start` starts it"

# The hub says what to do in words that fit every front end. This is the command for it.
_COMMANDS = {"session_not_found": "`strix sessions list`"}
# What a hub says that lacks something new, or whose files an upgrade has replaced.
_OLD_HUB_CODES = ("unexpected", "unknown_operation", "bad_argument")


class Invocation:
    """Results go to stdout, and talk to stderr."""

    def __init__(self, args: Namespace) -> None:
        self.args = args
        self.json: bool = getattr(args, "json", False)
        self.quiet: bool = getattr(args, "quiet", False)
        self.connect: Callable[[], Connection] = connect_hub
        """`strixd terms` puts its own daemon in the hub's place."""
        self._hub: Connection | None = None

    @property
    def hub(self) -> Connection:
        if self._hub is None:
            self._hub = self.connect()
        return self._hub

    def hub_was_stopped(self) -> bool:
        """Only a hub that died leaves its socket behind."""
        is_hub = self.connect is connect_hub and not is_in_node(locate())
        return is_hub and not os.path.exists(os.path.join(locate(), HUB_SOCKET))

    def reconnect(self) -> Connection:
        """Another connection. It starts a hub in place of one that died, not of a stopped one."""
        if self.hub_was_stopped():
            raise HubUnavailable("hub_stopped", HUB_STOPPED)
        return self.connect()

    def call(self, operation: str, /, **arguments: object) -> dict[str, Any]:
        """Call the hub. Keys are the tool's own, and None means "not given"."""
        return self.hub.call(operation, {k: v for k, v in arguments.items() if v is not None})

    def call_again(self, operation: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """As `call`, but after a lost connection the next one finds or starts a hub."""
        try:
            return self.call(operation, **arguments)
        except ConnectionLost:
            self.hub.close()
            self._hub = None
            raise

    def show(self, result: object, text: str = "") -> None:
        """Print the result: as JSON if that was asked for, else as `text`."""
        if self.json:
            print(json.dumps(result))
        elif text and not self.quiet:
            print(without_escapes(text), end="" if text.endswith("\n") else "\n")

    def say(self, text: str) -> None:
        if not self.quiet:
            print(without_escapes(text), file=sys.stderr, flush=True)

    def ask(self, question: str, flag: str) -> str:
        """Ask the person at the terminal. With nobody there, name the flag that answers it."""
        if not sys.stdin.isatty():
            raise UsageError(f"there is no terminal to ask {question.strip()!r}; pass {flag}")
        print(question, end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline()
        if not answer:
            raise KeyboardInterrupt
        return answer.strip()


def run_program(parser: Parser, argv: list[str] | None = None) -> int:
    """Parse, run, and turn every failure into a message and an exit code."""
    argv = sys.argv[1:] if argv is None else argv
    ours = argv[: argv.index("--")] if "--" in argv else argv
    _fill_closed_streams()
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        try:
            status = _run(parser, argv)
        except StrixError as error:
            status = _report(parser.prog, error, ours)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # Python would try the flush again on its way out, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return CLOSED_PIPE
        print(f"{parser.prog}: cannot write the output: {error.strerror}", file=sys.stderr)
        return ERROR
    # The process is about to end, and its last collection would take longer than most calls.
    gc.freeze()
    return status


def _fill_closed_streams() -> None:
    """Or the hub's socket would take a closed stream's number, and be printed to."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


def _run(parser: Parser, argv: list[str]) -> int:
    if os.name == "nt":
        raise Unavailable("needs_wsl", "on Windows, run this inside WSL (`wsl --install`)")
    args = parser.parse_args([*argv[1:], "--help"] if argv[:1] == ["help"] else argv)
    invocation = Invocation(args)
    if invocation.json and invocation.quiet:
        raise UsageError("--json and --quiet cannot be used together")
    if getattr(args, "run", None) is None:
        group = getattr(args, "parser", parser)
        if not (invocation.json or invocation.quiet):
            group.print_help(sys.stderr)
        raise UsageError(f"`{group.prog}` needs a command")
    try:
        return args.run(invocation) or OK
    except StrixError as error:
        if error.code in _OLD_HUB_CODES and parser.prog == "strix":
            _blame_old_hub(error)
        raise
    except BrokenPipeError:
        raise
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        raise Unavailable("system_error", f"{where}{error.strerror or error}") from None
    except Exception as error:
        if os.environ.get("STRIX_DEBUG"):
            raise
        raise Internal("unexpected", f"{error!r}; STRIX_DEBUG=1 shows where") from None


def _blame_old_hub(error: StrixError) -> None:
    if is_in_node(home := locate()):
        return
    if hub := connect_if_running(os.path.join(home, HUB_SOCKET)):
        hub.close()
        if (running := hub.greeting["version"]) != __version__:
            raise type(error)(
                error.code,
                f"{error.message}. The hub runs {running} and this strix is {__version__}, "
                "so run `strix hub restart`: sessions live on",
            )


def _report(program: str, error: StrixError, argv: list[str]) -> int:
    usage = isinstance(error, UsageError)
    if "--json" in argv:
        print(json.dumps({"error": error.to_json()}))
    elif usage or not {"--quiet", "-q"} & set(argv):
        message = error.message or error.code
        if command := _COMMANDS.get(error.code):
            message = f"{message}; see {command}"
        lines = message.split("\n")
        # The last of several lines may be a command to copy.
        gap = "\n" if lines[1:] else " "
        code = "" if usage or not error.message else f"{gap}({printable(error.code)})"
        print(f"{program}: " + "\n".join(map(printable, lines)) + code, file=sys.stderr)
    if usage:
        return USAGE
    return HUB_UNAVAILABLE if isinstance(error, HubUnavailable) else ERROR
