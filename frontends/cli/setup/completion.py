"""`completion SHELL`: a script that asks the program itself, and so is never out of date."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import sys

from strixcore.client.connection import connect_if_running
from strixcore.errors import StrixError
from strixcore.formats.shapes import JsonObject
from strixcore.home import HUB_SOCKET, NODE_SOCKET, is_in_node, locate

from .. import display
from ..invocation import Invocation
from ..parser import Parser

# With no candidates, each shell falls back on file names.
_SCRIPTS = {
    "bash": """\
_PROGRAM_complete() {
    local word
    COMPREPLY=()
    while IFS=$'\\t' read -r word _; do
        printf -v word %q "$word"
        COMPREPLY+=("$word")
    done < <(printf '%s\\0' "${COMP_WORDS[@]:1:COMP_CWORD}" | PROGRAM completion bash --suggest)
}
complete -o default -F _PROGRAM_complete PROGRAM
""",
    "zsh": """\
#compdef PROGRAM
_PROGRAM() {
    local -a found
    found=(${(f)"$(print -rN -- "${(@Q)words[2,CURRENT]}" | PROGRAM completion zsh --suggest)"})
    found=("${(@)found//:/\\\\:}")
    found=("${(@)found/$'\\t'/:}")
    [[ -n $found ]] && _describe PROGRAM found || _files
}
if [[ $funcstack[1] == _PROGRAM ]]; then _PROGRAM; else compdef _PROGRAM PROGRAM; fi
""",
    "fish": """\
function __PROGRAM_complete
    set -l words (commandline -opc) (commandline -ct)
    set -g __PROGRAM_found (printf '%s\\0' $words[2..] | PROGRAM completion fish --suggest)
    set -q __PROGRAM_found[1]
end
complete -c PROGRAM -f -n __PROGRAM_complete -a '$__PROGRAM_found'
""",
}
_ANSWER_SECONDS = 1

Candidates = dict[str, str]
"""Each word, with what it means."""


def define(parser: Parser) -> None:
    program = parser.prog.split()[0]
    parser.add_argument("shell", choices=list(_SCRIPTS), help="the shell to print it for")
    parser.add_argument("--suggest", action="store_true", help=argparse.SUPPRESS)
    parser.runs(lambda cli: (_suggest if cli.args.suggest else _print_script)(cli, program))
    parser.examples(
        f'eval "$({program} completion bash)"',
        f'eval "$({program} completion zsh)"',
        f"{program} completion fish | source",
    )


def script(shell: str, program: str) -> str:
    return _SCRIPTS[shell].replace("PROGRAM", program)


def _print_script(cli: Invocation, program: str) -> None:
    text = script(cli.args.shell, program)
    cli.show({"script": text}, text)


def _suggest(cli: Invocation, program: str) -> None:
    """Stdin has the words up to the cursor, each ended by a NUL."""
    *before, word = os.fsdecode(sys.stdin.buffer.read()).removesuffix("\0").split("\0")
    module = importlib.import_module(f"..{program.replace('-', '_')}", __package__)
    for candidate, meaning in _candidates(module.build_parser(), before, word).items():
        if candidate.startswith(word) and candidate.isprintable():
            print(f"{candidate}\t{display.printable(meaning)}".rstrip("\t"))


def _candidates(parser: Parser, before: list[str], word: str) -> Candidates:
    parser.load()
    awaited, given = None, 0
    for each in before:
        if each == "--":
            return {}
        if awaited:
            awaited = None
        elif each in parser.commands:
            parser = parser.commands[each]
            parser.load()
        elif each.startswith("-"):
            flag = parser._option_string_actions.get(each)
            awaited = flag if flag and flag.nargs != 0 else None
        else:
            given += 1
    if awaited:
        return _values(parser, awaited)
    if word.startswith("-"):
        flags = parser._option_string_actions.items()
        return {name: flag.help or "" for name, flag in flags if flag.help != argparse.SUPPRESS}
    if parser.commands:
        return {name: child.description or "" for name, child in parser.commands.items()}
    for place, action in enumerate(parser._get_positional_actions()):
        if place == given or action.nargs in ("+", "*"):
            return _values(parser, action)
    return {}


def _values(parser: Parser, action: argparse.Action) -> Candidates:
    on_node = parser.prog.startswith("strixd ") or is_in_node(locate())
    if action.choices:
        return dict.fromkeys(map(str, action.choices), "")
    if action.dest in ("uuid", "uuids"):
        views = _listed("sessions_list", "sessions", NODE_SOCKET if on_node else HUB_SOCKET)
        return {view["name"] or view["uuid"]: view["execCmd"] or view["cwd"] for view in views}
    if action.dest in ("node", "nodes") and not on_node:
        nodes = _listed("nodes_list", "nodes", HUB_SOCKET)
        return {node["name"]: "online" if node["online"] else "offline" for node in nodes}
    return {}


def _listed(operation: str, key: str, socket: str) -> list[JsonObject]:
    """Pressing Tab starts no daemon."""
    with contextlib.suppress(StrixError, OSError):
        if daemon := connect_if_running(os.path.join(locate(), socket)):
            with contextlib.closing(daemon):
                daemon.socket.settimeout(_ANSWER_SECONDS)
                return list(daemon.call(operation)[key])
    return []
