"""`strix hub`: the hub's own life."""

from __future__ import annotations

import contextlib
import os

from strixcore import __version__
from strixcore.client.connection import stop_if_running
from strixcore.home import HUB_SERVICE, HUB_SOCKET, locate, require_hub

from . import display
from .invocation import Invocation
from .parser import Parser
from .sessions import every_session


def define(parser: Parser) -> None:
    parser.command("status", "Show the hub's version, pid, port and sessions", status)
    parser.command("version", "Show the running hub's version", version)
    parser.lazy("peers", "List the nodes that are connected now", "nodes:define_peers")
    starter = parser.command("start", "Start the hub; any other command does so too", start)
    starter.add_argument("--foreground", action="store_true", help="stay, and log to stderr")
    stopper = parser.command("stop", "Stop the hub; its sessions live on", stop)
    stopper.add_argument("--kill-sessions", action="store_true", help="end local sessions first")
    parser.command("restart", "Stop the hub and start it again; sessions live on", restart)
    parser.lazy(
        "service", "Keep the hub running, also after a reboot", "setup.service_commands:define_hub"
    )
    parser.command("rotate-token", "Replace the MCP token", rotate_token)
    reader = parser.command("logs", "Print the end of the hub's log", logs)
    reader.add_argument("-n", "--lines", type=int, default=200, help="how many (default 200)")
    parser.examples("strix hub status", "strix hub stop --kill-sessions")


def status(cli: Invocation) -> None:
    hub = cli.call("hub_status")
    text = display.fields(
        hub="running",
        version=hub["version"],
        pid=hub["pid"],
        uptime=display.span(hub["uptimeS"]),
        sessions=hub["sessionCount"],
        mcp=f"http://127.0.0.1:{hub['port']}/mcp",
    )
    cli.show(hub, text)
    if hub["version"] != __version__:
        cli.say(f"strix is {__version__}; `strix hub restart` brings the hub up to it")


def version(cli: Invocation) -> None:
    running = cli.call("hub_status")["version"]
    cli.show({"version": running}, running)


def start(cli: Invocation) -> None:
    if not cli.args.foreground:
        return status(cli)
    require_hub("`strix hub`")
    from ..daemon.hub import run_hub
    from ..runtime.process import Process

    home = locate()
    process = Process(home, "hub", detach=False)
    return process.run(lambda: run_hub(process, home))


def stop(cli: Invocation) -> None:
    require_hub("`strix hub`")
    if cli.args.kill_sessions:
        live = [view["uuid"] for view in every_session(cli) if not view["exited"]]
        _kill_all(live)
    stopped = _stop_hub()
    cli.show({"stopping": True, "wasRunning": stopped}, "stopped" if stopped else "not running")


def restart(cli: Invocation) -> None:
    require_hub("`strix hub`")
    if os.path.exists(os.path.join(locate(), HUB_SERVICE)):
        _restart_service()
    else:
        _stop_hub()
    status(cli)


def rotate_token(cli: Invocation) -> None:
    cli.show(cli.call("hub_rotate_token"), f"the new token is in {locate()}/mcp.token")
    cli.say("agents that were registered with --http may need `strix register --http` again")


def logs(cli: Invocation) -> None:
    require_hub("`strix hub`")
    lines: list[str] = []
    for name in ("hub.log.1", "hub.log"):
        path = os.path.join(locate(), name)
        with contextlib.suppress(FileNotFoundError), open(path, errors="replace") as log:
            lines += log.read().splitlines()
    lines = lines[-cli.args.lines :] if cli.args.lines > 0 else []
    cli.show({"lines": lines}, "\n".join(map(display.printable, lines)))


def _kill_all(uuids: list[str]) -> None:
    from concurrent.futures import ThreadPoolExecutor

    from strixcore.client.connection import connect_hub

    def kill(uuid: str) -> None:
        with contextlib.closing(connect_hub()) as hub:
            hub.call("sessions_kill", {"uuid": uuid})

    # A stubborn session takes seconds to end, so they must not queue.
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(kill, uuids))


def _restart_service() -> None:
    """As without a service, the new hub is this installation's."""
    from .setup.manager import HUB
    from .setup.programs import own_program
    from .setup.service import Service

    service, program = Service(HUB), own_program("strix")
    service.repoint(program)
    service.start(program, again=True)


def _stop_hub() -> bool:
    return stop_if_running(os.path.join(locate(), HUB_SOCKET), "hub_stop", {"confirm": True})
