"""Argument parsing that loads only the command that was asked for."""

from __future__ import annotations

import argparse
import os
import sys

from strixcore.errors import BadRequest, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    Handler = Callable[[Any], int | None]
    """It is given the `Invocation`."""

# What tmux, docker and the like call our commands.
_HABITS = {
    "ls": "list",
    "ps": "list",
    "rm": "remove",
    "delete": "remove",
    "new": "spawn",
    "send-keys": "send",
    "exec": "run",
    "copy": "cp",
}

# Strix has no translations, and argparse would search the disk for them twice for each command.
vars(argparse)["_"] = lambda message: message


class UsageError(BadRequest):
    """The command line is wrong."""

    def __init__(self, message: str) -> None:
        super().__init__("usage", message)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def __init__(self, prog: str) -> None:
        # Left to find the width itself, argparse imports shutil and the compressors with it.
        width = os.get_terminal_size(1).columns if os.isatty(1) else 0
        super().__init__(prog, max_help_position=28, width=min(max(width or 80, 40), 100) - 2)


class Parser(argparse.ArgumentParser):
    """A command. `--json` and `--quiet` are accepted at every level."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, formatter_class=_Formatter, add_help=False, allow_abbrev=False)
        self.commands: dict[str, Parser] = {}
        self.surplus_advice = ""
        """What to tell someone who gives one word too many."""
        self._subparsers_action: Any = None
        self._definer: str | None = None
        self._loaded = False
        self._passed_on: str | None = None

    def command(self, name: str, summary: str, run: Handler | None = None) -> Parser:
        """Add a subcommand that `run` carries out, or a group of them."""
        if self._subparsers_action is None:
            self._subparsers_action = self.add_subparsers(
                title="commands", metavar="COMMAND", prog=self.prog
            )
        child: Parser = self._subparsers_action.add_parser(name, help=summary, description=summary)
        child.set_defaults(run=run, parser=child)
        self.commands[name] = child
        return child

    def lazy(self, name: str, summary: str, definer: str) -> None:
        """Add a subcommand that `module:function` of this package fills in when it is used."""
        self.command(name, summary)._definer = definer

    def runs(self, run: Handler) -> None:
        self.set_defaults(run=run)

    def passes_on(self, name: str) -> None:
        """Whatever follows `--` is another program's, and is given under this name."""
        self._passed_on = name
        self.description = f"{self.description}. Arguments after -- are passed on."

    def examples(self, *lines: str) -> None:
        self.epilog = "examples:\n" + "\n".join(f"  {line}" for line in lines)

    def load(self) -> None:
        if self._loaded:
            return
        self._loaded = True
        if self._definer:
            module, _, function = self._definer.partition(":")
            __import__(name := f"{__package__}.{module}")
            getattr(sys.modules[name], function or "define")(self)
        unset = argparse.SUPPRESS
        self.add_argument(
            "--json", action="store_true", default=unset, help="print one JSON object"
        )
        self.add_argument(
            "-q", "--quiet", action="store_true", default=unset, help="give only the exit code"
        )
        self.add_argument("-h", "--help", action="help", help="show this help")

    def load_all(self) -> Parser:
        """The whole tree, for manual pages and completions."""
        self.load()
        for child in self.commands.values():
            child.load_all()
        return self

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.load()
        theirs: list[str] = []
        if self._passed_on and "--" in args:
            args, theirs = args[: args.index("--")], args[args.index("--") + 1 :]
        parsed, unknown = super().parse_known_args(args, namespace)
        if self._passed_on:
            setattr(parsed, self._passed_on, theirs)
        if unknown and not self._take_late_positional(parsed, unknown):
            flags = [flag for action in self._actions for flag in action.option_strings]
            advice = did_you_mean(word := unknown[0], flags)
            if self.surplus_advice and (word == "--" or not word.startswith("-")):
                advice = f" ({self.surplus_advice})"
            self.error(f"unknown argument {word}{advice}")
        return parsed, []

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")

    def _take_late_positional(self, parsed: argparse.Namespace, unknown: list[str]) -> bool:
        """Before Python 3.12, an optional positional that follows a flag is left unparsed."""
        *separator, word = unknown
        if separator != ["--"] and (separator or word.startswith("-")):
            return False
        for action in self._get_positional_actions():
            if action.nargs == "?" and getattr(parsed, action.dest) is None:
                setattr(parsed, action.dest, word)
                return True
        return False

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action is self._subparsers_action and value not in self.commands:
            self.error(f"unknown command {value!r}{self._meant(value)}")
        super()._check_value(action, value)

    def _meant(self, word: str) -> str:
        """A command by another name, one whose group was left out, or a near spelling."""
        meant = _HABITS.get(word, word)
        if meant in self.commands:
            return f" (did you mean {meant}?)"
        groups = [
            name for name, group in self.load_all().commands.items() if meant in group.commands
        ]
        if groups:
            return f" (did you mean {' or '.join(f'`{name} {meant}`' for name in groups[:2])}?)"
        return did_you_mean(word, list(self.commands))
