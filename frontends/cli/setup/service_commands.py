"""`strixd service`, and the part of `strixd --init` that does the same."""

from __future__ import annotations

import os

from strixcore.formats.shapes import JsonObject

from .. import display
from ..invocation import HUB_UNAVAILABLE, OK, Invocation
from ..node_socket import ask_if_running
from ..parser import Parser
from .install import put_on_path
from .programs import own_program
from .service import Service


def define(parser: Parser) -> None:
    parser.command("status", "Show whether the service is installed and running", status)
    parser.command("restart", "Start strixd afresh; sessions live on", restart)
    installer = parser.command("install", "Run strixd now, and after every boot", install)
    installer.add_argument("--no-start", action="store_true", help="do not start it now")
    installer.add_argument("--no-copy", action="store_true", help="do not put strixd on your PATH")
    installer.add_argument(
        "-y", "--force", action="store_true", help="take the place of another strixd service"
    )
    parser.command("uninstall", "Stop and remove the service; sessions live on", uninstall)
    parser.examples("strixd service install", "strixd service restart")


def settle(cli: Invocation, *, service: bool, start: bool = True) -> None:
    """Put strixd on the PATH and install the service, as far as the flags allow."""
    program = own_program("strixd")
    if not cli.args.no_copy:
        put_on_path(cli, program)
    if not service:
        return
    ours = Service()
    changed = ours.install(program, force=cli.args.force)
    manager = ours.supervisor
    if manager:
        manager.stay_after_logout()
    if start:
        node = ask_if_running("strixd_status")
        managed = node and manager and manager.pid() == node["pid"]
        if node and node["foreground"] and not managed:
            cli.say(
                f"strixd already runs in the foreground, as pid {node['pid']}, and was left so."
            )
            return
        if not node or changed or (manager and not managed):
            ours.start(program, again=bool(node))
    if manager:
        cli.say(f"strixd is a {manager.name} service{', and is running' if start else ''}.")
        if warning := manager.logout_warning():
            cli.say(f"Note: {warning}.")
    else:
        runs = "runs" if start else "will run"
        cli.say(
            f"No service manager is running for this user, so strixd {runs} detached. "
            "After a crash or a reboot, start it with `strixd service restart`."
        )
        if os.path.isdir("/run/systemd/system"):
            cli.say(
                f"To get one, run `sudo loginctl enable-linger {os.getuid()}`, then this again."
            )


def install(cli: Invocation) -> None:
    settle(cli, service=True, start=not cli.args.no_start)
    cli.show(_standing())


def restart(cli: Invocation) -> None:
    Service().start(own_program("strixd"), again=True)
    result = _standing()
    cli.show(result, f"Restarted, as pid {result['pid']}. Sessions were not touched.")


def uninstall(cli: Invocation) -> None:
    removed = Service().uninstall()
    text = "Removed the service. The node's key, pairings and sessions stay."
    cli.show({"removed": removed}, text if removed else "No service is installed.")


def status(cli: Invocation) -> int:
    result = _standing()
    text = display.fields(
        service=result["manager"] or "not installed; run `strixd service install`",
        strixd=f"running, pid {result['pid']}" if result["running"] else "not running",
        version=result["version"],
        program=result["program"],
        file=result["file"],
    )
    cli.show(result, text)
    if result["warning"] and not cli.json:
        cli.say(f"Note: {result['warning']}.")
    return OK if result["running"] else HUB_UNAVAILABLE


def _standing() -> JsonObject:
    service, node = Service(), ask_if_running("strixd_status") or {}
    manager, program = service.supervisor, service.program
    return {
        "installed": program is not None,
        "manager": manager.name if manager else program and "detached",
        "running": bool(node),
        "pid": node.get("pid"),
        "version": node.get("version"),
        "program": program and str(program),
        "file": str(service.manager.file) if service.manager and service.has_file else None,
        "warning": manager and manager.logout_warning(),
    }
