"""`strix install`: a link on the PATH, and after an upgrade, daemons that run the new code."""

from __future__ import annotations

import os
from pathlib import Path

import strixcore
from strixcore.home import is_in_node, locate

from .. import display
from ..invocation import Invocation
from ..parser import Parser
from .manager import HUB, NODE
from .programs import data_folder, link_on_path, on_path, own_program, path_advice, point
from .service import Service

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
    if not is_in_node(locate()):
        _renew(cli, Service(HUB), program)
    if (node := Service(NODE)).program == program.with_name("strixd"):
        _renew(cli, node, program.with_name("strixd"))


def _renew(cli: Invocation, service: Service, program: Path) -> None:
    """A daemon loads code as it needs it, so one whose files were replaced would mix versions."""
    if not (daemon := service.status()):
        return
    role, pid = service.role, daemon["pid"]
    is_older = service.started_at() < os.stat(strixcore.__file__).st_mtime
    if daemon["version"] == strixcore.__version__ and not is_older:
        return
    manager = service.supervisor
    if not (_is_detached(pid) or (manager and manager.pid() == pid)):
        cli.say(f"The {role.noun} runs older code in the foreground, as pid {pid}; restart it.")
        return
    if service.program:
        service.repoint(program)
    service.start(program, again=True)
    cli.say(f"Restarted the {role.noun} on the new code. Sessions were not touched.")


def _is_detached(pid: int) -> bool:
    """Its launcher led the session, and has left. A hub of 0.1.0 does not say this itself."""
    try:
        os.getsid(os.getsid(pid))
    except ProcessLookupError:
        return True
    return False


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
