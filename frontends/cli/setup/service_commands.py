"""`strixd service`, `strix hub service`, and the part of `strixd --init` that does the same."""

from __future__ import annotations

import os
from collections.abc import Callable

from strixcore.formats.shapes import JsonObject
from strixcore.home import require_hub
from strixcore.system import WSL_ADVICE, is_wsl

from .. import display
from ..invocation import HUB_UNAVAILABLE, OK, Invocation
from ..parser import Parser
from .install import put_on_path
from .manager import HUB, NODE, Role
from .programs import own_program
from .service import Service


def define(parser: Parser, role: Role = NODE) -> None:
    def add(name: str, summary: str, act: Callable[[Invocation, Service], int | None]) -> Parser:
        def run(cli: Invocation) -> int | None:
            if role is HUB:
                require_hub("`strix hub`")
            return act(cli, Service(role))

        return parser.command(name, summary, run)

    add("status", "Show whether the service is installed and running", status)
    add("restart", f"Start the {role.noun} afresh; sessions live on", restart)
    installer = add("install", f"Run the {role.noun} now, and after every boot", install)
    installer.add_argument("--no-start", action="store_true", help="do not start it now")
    if role is NODE:
        installer.add_argument(
            "--no-copy", action="store_true", help="do not put strixd on your PATH"
        )
    installer.add_argument(
        "-y", "--force", action="store_true", help=f"take the place of another {role.label} service"
    )
    add("uninstall", "Stop and remove the service; sessions live on", uninstall)
    parser.examples(f"{role.command} install", f"{role.command} restart")


def define_hub(parser: Parser) -> None:
    define(parser, HUB)


def settle(cli: Invocation, *, service: bool) -> None:
    """Put strixd on the PATH and install the service, as far as the flags allow."""
    if not cli.args.no_copy:
        put_on_path(cli, own_program("strixd"))
    if service:
        _install(cli, Service(), start=True)


def install(cli: Invocation, service: Service) -> None:
    if service.role is NODE:
        settle(cli, service=False)
    _install(cli, service, start=not cli.args.no_start)
    cli.show(_standing(service))


def restart(cli: Invocation, service: Service) -> None:
    service.start(own_program(service.role.program), again=True)
    result = _standing(service)
    cli.show(result, f"Restarted, as pid {result['pid']}. Sessions were not touched.")


def uninstall(cli: Invocation, service: Service) -> None:
    removed = service.uninstall()
    text = f"Removed the service. The {service.role.noun}'s key, pairings and sessions stay."
    cli.show({"removed": removed}, text if removed else "No service is installed.")


def status(cli: Invocation, service: Service) -> int:
    result, role = _standing(service), service.role
    text = display.fields(
        service=result["manager"] or f"not installed; run `{role.command} install`",
        **{role.label: f"running, pid {result['pid']}" if result["running"] else "not running"},
        version=result["version"],
        program=result["program"],
        file=result["file"],
    )
    cli.show(result, text)
    if result["warning"] and not cli.json:
        cli.say(f"Note: {result['warning']}.")
    return OK if result["running"] else HUB_UNAVAILABLE


def _install(cli: Invocation, service: Service, *, start: bool) -> None:
    role = service.role
    program = own_program(role.program)
    changed = service.install(program, force=cli.args.force)
    manager = service.supervisor
    if manager:
        manager.stay_after_logout()
    if start:
        daemon = service.status()
        managed = daemon and manager and manager.pid() == daemon["pid"]
        if daemon and daemon.get("foreground") and not managed:
            pid = daemon["pid"]
            cli.say(f"{role.label} already runs in the foreground, as pid {pid}, and was left so.")
            return
        if not daemon or changed or (manager and not managed):
            service.start(program, again=bool(daemon))
    if manager:
        cli.say(f"{role.label} is a {manager.name} service{', and is running' if start else ''}.")
        if warning := manager.logout_warning():
            cli.say(f"Note: {warning}.")
    else:
        runs = "runs" if start else "will run"
        cli.say(
            f"No service manager is running for this user, so {role.label} {runs} detached. "
            f"After a crash or a reboot, start it with `{role.command} restart`."
        )
        if os.path.isdir("/run/systemd/system"):
            cli.say(
                f"To get one, run `sudo loginctl enable-linger {os.getuid()}`, then this again."
            )
    if is_wsl():
        cli.say(f"Note: {WSL_ADVICE}.")


def _standing(service: Service) -> JsonObject:
    daemon = service.status() or {}
    manager, program = service.supervisor, service.program
    return {
        "installed": program is not None,
        "manager": manager.name if manager else program and "detached",
        "running": bool(daemon),
        "pid": daemon.get("pid"),
        "version": daemon.get("version"),
        "program": program and str(program),
        "file": str(service.manager.file) if service.manager and service.has_file else None,
        "warning": manager and manager.logout_warning(),
    }
