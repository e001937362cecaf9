"""`python docs/make_manuals.py` writes share/, and the install scripts' search for Python."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path

from argparse_manpage.manpage import Manpage

from strix_frontends.cli import strix, strix_relay, strixd
from strix_frontends.cli.parser import Parser
from strix_frontends.cli.setup.completion import script
from strixcore import __version__

CHECKOUT = Path(__file__).parents[1]
SHARE = CHECKOUT / "share"

_PROGRAMS = (strix, strixd, strix_relay)
_COMPLETIONS = {"bash": "strix", "zsh": "_strix", "fish": "strix.fish"}
_GLOBAL = ("json", "quiet", "help")
_EXIT_STATUS = """\
0 on success, 1 on an error, 2 for a wrong command line, and 5 if the daemon cannot be reached.
"""
_ENVIRONMENT = """\
.TP
.B STRIX_HOME
Where Strix keeps its files. The default is ~/.strix.
.TP
.B STRIX_MCP_PORT
The hub's MCP port, in place of 7843. 0 picks a free one.
.TP
.B NO_COLOR
Turns colour off.
"""


def render() -> dict[Path, str]:
    files = {SHARE / "completions" / name: script(s, "strix") for s, name in _COMPLETIONS.items()}
    for program in _PROGRAMS:
        parser = program.build_parser().load_all()
        files[SHARE / "man" / f"{parser.prog}.1"] = _page(parser)
    return files | {path: _with_finder(path) for path in CHECKOUT.glob("install*.sh")}


def _with_finder(installer: Path) -> str:
    """Each installer must work when it is the only file that was fetched."""
    before, opening, rest = installer.read_text().partition("# Generated: find_python.sh\n")
    finder = (CHECKOUT / "frontends/cli/setup/scripts/find_python.sh").read_text()
    return before + opening + finder + rest[rest.index("# End of generated lines") :]


def _page(parser: Parser) -> str:
    examples = _tidy(parser, top=True)
    about = {
        "description": (parser.description or "").rstrip("."),
        "version": __version__,
        "manual_title": "Strix manual",
        # A date would make the page stale every day.
        "date": " ",
    }
    page = Manpage(parser, _data=about, format="single-commands-section")
    shown = "\n".join(examples).replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    others = [f"{each.build_parser().prog}(1)" for each in _PROGRAMS]
    others.remove(f"{parser.prog}(1)")
    page.add_section("examples", "=", f".nf\n{shown}\n.fi")
    page.add_section("exit status", "=", _EXIT_STATUS)
    page.add_section("environment", "=", _ENVIRONMENT)
    page.add_section("see also", "=", ", ".join(others))
    return str(page)


def _tidy(parser: Parser, *, top: bool) -> list[str]:
    """Say each thing once, the same on any terminal and Python. Returns the examples."""
    parser.formatter_class = functools.partial(argparse.HelpFormatter, width=10_000)
    examples = [line.strip() for line in (parser.epilog or "").splitlines()[1:]]
    parser.epilog = None
    if not top:
        parser.description = None
        for action in parser._actions:
            if action.dest in _GLOBAL:
                action.help = argparse.SUPPRESS
    for child in parser.commands.values():
        examples += _tidy(child, top=False)
    return list(dict.fromkeys(examples))


if __name__ == "__main__":
    for path, text in render().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
