"""`strix install`: a link on the PATH, which follows upgrades of this installation."""

from __future__ import annotations

from pathlib import Path

from .. import display
from ..invocation import Invocation
from ..parser import Parser
from .programs import data_folder, link_on_path, on_path, own_program, path_advice, point

# In the installation's share folder. man, bash and fish each look in the user's own too.
_SHARED = (
    "man/man1/{}.1",
    "bash-completion/completions/{}",
    "fish/vendor_completions.d/{}.fish",
)


def define(parser: Parser) -> None:
    parser.runs(install)


def install(cli: Invocation) -> None:
    program, link = own_program("strix"), on_path("strix")
    changed = put_on_path(cli, program)
    text = f"Linked {link} to {program}." if changed else f"{link} is already in place."
    result = {"path": str(link), "target": str(program), "changed": changed}
    cli.show(result, display.printable(text))


def put_on_path(cli: Invocation, program: Path) -> bool:
    """With its manual page and completions. False if the program was there already."""
    changed = link_on_path(program)
    for pattern in _SHARED:
        name = pattern.format(program.name)
        ours, link = program.parent.parent / "share" / name, data_folder() / name
        if ours.exists() and not link.exists():
            point(link, ours)
    if advice := path_advice(program.name):
        cli.say(display.printable(advice))
    return changed
