"""What `strix doctor` looks at. A check yields its findings, or raises what stopped it."""

from __future__ import annotations

import contextlib
import fcntl
import http.client
import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from strixcore import __version__
from strixcore.client.connection import connect_hub
from strixcore.engine.shells.attributes import handicaps
from strixcore.formats.shapes import JsonObject
from strixcore.home import locate
from strixcore.limits import MIB
from strixcore.system import LOCAL_NETWORK_ADVICE, WSL_ADVICE, guards_local_network, is_wsl

from ...daemon.relaying.address import RelayAddress
from ...daemon.relaying.exchange import relay_time
from ...runtime import loop
from .. import display
from ..node_socket import ask_if_running
from ..register.state import State, registrations
from .manager import HUB, NODE
from .programs import on_path, path_advice
from .service import Service

_ASK_THE_NODE = "run `strixd status` there"
_PRIVATE = ("mcp.token", "hub.key", "account.json", "strixd.key", "strixd.json")
_LOW_DISK_BYTES = 100 * MIB
_SKEW_SECONDS = 300
_PATIENCE_SECONDS = 20
_ROOM = "free some disk space, or run `strix sessions prune`"


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


Findings = Iterator[Finding]


def permissions() -> Findings:
    home = Path(locate())
    faults = []
    private = (home / name for name in (*_PRIVATE, HUB.record, NODE.record))
    for path in [home, *filter(Path.exists, private)]:
        status, quoted = path.stat(), shlex.quote(str(path))
        if status.st_uid != os.getuid():
            faults.append((f"{path} is another user's", f"sudo chown -R {os.getuid()} {quoted}"))
        elif status.st_mode & 0o077:
            faults.append((f"{path} is open to other users", f"chmod go= {quoted}"))
    for fault, remedy in faults:
        yield Finding("permissions", "fail", fault, f"run `{remedy}`")
    if not faults:
        yield Finding("permissions", "ok", f"{home} is yours alone")
    if (free := shutil.disk_usage(home).free) < _LOW_DISK_BYTES:
        yield Finding("disk", "warn", f"{display.size(free)} is left for output", _ROOM)


def path() -> Findings:
    if not (advice := path_advice("strix")):
        yield Finding("path", "ok", f"strix is {shutil.which('strix')}")
        return
    fault, _, remedy = advice.partition("; ")
    yield Finding(
        "path", "warn", fault, remedy if on_path("strix").exists() else "run `strix install`"
    )


def hub() -> Findings:
    status = _call("hub_status")
    running = f"{status['version']}, pid {status['pid']}"
    if status["version"] == __version__:
        yield Finding("hub", "ok", running)
    else:
        yield Finding(
            "hub", "warn", f"{running}; strix is {__version__}", "run `strix hub restart`"
        )


def service() -> Findings:
    if not (installed := Service(HUB)).program:
        yield Finding("service", "ok", f"none; `{HUB.command} install` starts the hub at boot")
    elif fault := _service_fault(installed):
        yield fault
    elif installed.supervisor:
        yield Finding("service", "ok", f"{installed.supervisor.name} keeps the hub running")
    else:
        yield Finding(
            "service", "ok", "no service manager runs, so the next command starts the hub"
        )


def _service_fault(service: Service) -> Finding | None:
    """What would keep its daemon down after a reboot or a logout."""
    name = "service" if service.role is HUB else "strixd"
    if service.program and not service.program.exists():
        fault = f"the service runs {service.program}, which has gone"
        return Finding(name, "fail", fault, f"run `{service.role.command} install`")
    if service.supervisor and (warning := service.supervisor.logout_warning()):
        fault, _, remedy = warning.partition("; ")
        return Finding(name, "warn", fault, remedy)
    return None


def mcp() -> Findings:
    home, port = Path(locate()), _call("hub_status")["port"]
    fault = None
    try:
        token = (home / "mcp.token").read_text().strip()
        if (home / "mcp.port").read_text().strip() != str(port):
            fault = f"mcp.port does not hold the hub's port, {port}"
        elif (answer := _ping(port, token)) != 200:
            fault = f"a call with the token in mcp.token got HTTP {answer}"
    except OSError as error:
        fault = f"{error.filename or f'port {port}'}: {error.strerror or 'no answer in time'}"
    except (ValueError, http.client.HTTPException):
        fault = "mcp.token or mcp.port is damaged"
    if fault:
        yield Finding("mcp", "fail", fault, "run `strix hub restart`, then `strix register`")
    else:
        yield Finding("mcp", "ok", f"http://127.0.0.1:{port}/mcp")


def keeper() -> Findings:
    locks = Path(locate(), "hub/keeper*.lock")
    try:
        (ran,) = _call("sessions_run", command="true", timeoutMs=10_000)["results"]
        fault = None if ran["exitCode"] == 0 else ran["error"] or f"`true` gave {ran['text']!r}"
    except TimeoutError:
        fault = "it does not answer"
    if fault:
        remedy = f"check your shell's start-up files, and that the pids in {locks} are not stopped"
        yield Finding("keeper", "fail", fault, remedy)
    else:
        pids = [pid for lock in sorted(locks.parent.glob(locks.name)) if (pid := _holder(lock))]
        detail = f"pid {' or '.join(pids)} ran a command"
        if len(pids) > 1:
            detail += "; a keeper from before an upgrade exits when its last session ends"
        yield Finding("keeper", "ok", detail)


def _holder(lock: Path) -> str | None:
    """The pid in a lock file, unless that process has gone."""
    with lock.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read().strip()
    return None


def limits() -> Findings:
    """Sessions inherit from the keeper, and commands on pipes from the daemon."""
    home, faults = Path(locate()), set()
    for lock in [*home.glob("*.lock"), *home.glob("*/keeper*.lock")]:
        if (pid := _holder(lock) or "").isdigit():
            faults.update(handicaps(int(pid)))
    if faults:
        fault = f"sessions inherit {' and '.join(sorted(faults))} from whoever started Strix"
        remedy = "end its sessions, stop it, and start it from a new terminal"
        yield Finding("limits", "warn", fault, remedy)
    else:
        yield Finding("limits", "ok", "no nice or hard limit was inherited")


def agents() -> Findings:
    found = registrations(locate())
    for each in found:
        if each.state is State.REGISTERED:
            yield Finding("agents", "ok", f"{each.agent.name}: {each.detail}")
        else:
            fault, _, remedy = each.detail.partition("; ")
            status: Literal["warn", "fail"] = "warn" if each.state is State.MISSING else "fail"
            yield Finding("agents", status, f"{each.agent.name}: {fault}", remedy or "mend that")
    if not found:
        yield Finding("agents", "ok", "none is installed")


def relay() -> Findings:
    account = _call("account_status")
    if not account["relay"]:
        yield Finding("relay", "ok", "none is set; local work and ssh nodes need none")
        yield Finding("clock", "ok", "not compared: it matters only with a relay")
        return
    address = RelayAddress.parse(account["relay"])
    theirs = loop.run(relay_time(address))
    skew = time.time() - theirs if theirs else 0
    if account["signedIn"] and not account["lastError"]:
        yield Finding("relay", "ok", f"{address.authority}, as {account['email']}")
    else:
        fault = account["lastError"] or f"not signed in to {address.authority}"
        status: Literal["warn", "fail"] = "fail" if account["lastError"] else "warn"
        yield Finding("relay", status, fault, "run `strix account login`")
    if abs(skew) < _SKEW_SECONDS:
        yield Finding("clock", "ok", f"within {display.span(abs(skew) + 1)} of the relay's")
    else:
        fault = f"{display.span(abs(skew))} {'ahead of' if skew > 0 else 'behind'} the relay's"
        yield Finding("clock", "fail", fault, "turn on network time on both machines")


def nodes() -> Findings:
    listed = _call("nodes_list")["nodes"]
    for node in listed:
        name, quoted = node["name"], shlex.quote(node["name"])
        if not node["online"]:
            cause = node["lastError"] or "it has not connected"
            fault = f"{name} is offline: {cause.removesuffix(f'; {_ASK_THE_NODE}')}"
            reach = "check that ssh gets there without a prompt, and " * (node["via"] == "ssh")
            yield Finding("nodes", "fail", fault, reach + _ASK_THE_NODE)
        elif node["version"] != __version__:
            fault = f"{name} has {node['version']}, and this is {__version__}"
            yield Finding("nodes", "warn", fault, f"run `strix nodes update {quoted}`")
        else:
            yield Finding("nodes", "ok", f"{name} is online, by {node['via']}")
    if not listed:
        yield Finding("nodes", "ok", "none is paired")


def network() -> Findings:
    """Only on a Mac with Local Network Privacy, whose setting no program can read."""
    if not guards_local_network():
        return
    offline = not all(node["online"] for node in _call("nodes_list")["nodes"])
    if offline or _call("account_status")["lastError"]:
        yield Finding("network", "warn", "a node or the relay is away", LOCAL_NETWORK_ADVICE)
    else:
        yield Finding("network", "ok", "Local Network Privacy keeps no node or relay away")


def wsl() -> Findings:
    if is_wsl():
        fault, _, remedy = WSL_ADVICE.partition("; ")
        yield Finding("wsl", "warn", fault, remedy)


def notify() -> Findings:
    targets = _call("notify_list")["targets"]
    for target in targets:
        name = target["name"]
        if target["lastError"]:
            remedy = f"mend that and run `strix notify test {name}`, or remove the target"
            yield Finding("notify", "fail", f"{name}: {target['lastError']}", remedy)
        else:
            last = display.ago(target["lastSentAt"])
            yield Finding("notify", "ok", f"{name}: {f'sent {last}' if last else 'nothing yet'}")
    if not targets:
        yield Finding("notify", "ok", "no target is set; `strix notify add` adds one")


def phone() -> Findings:
    served = _call("browsers_list")
    if served["error"]:
        fault, _, remedy = served["error"].rpartition("; ")
        yield Finding("phone", "fail", fault, remedy)
    elif served["origins"]:
        yield Finding("phone", "ok", f"port {served['port']} serves {', '.join(served['origins'])}")
    else:
        yield Finding("phone", "ok", "no page_origins are set, so the page is for this machine")


def strixd() -> Findings:
    """Only where this machine is a node too."""
    if not Path(locate(), "strixd.key").exists():
        return
    service, node = Service(), ask_if_running("strixd_status")
    if fault := _service_fault(service):
        yield fault
    if not node:
        command = "restart" if service.program and service.program.exists() else "install"
        yield Finding("strixd", "warn", "not running", f"run `strixd service {command}`")
    elif not fault:
        yield Finding("strixd", "ok", f"{node['version']}, pid {node['pid']}")


def _call(operation: str, **arguments: object) -> JsonObject:
    with contextlib.closing(connect_hub()) as connection:
        connection.socket.settimeout(_PATIENCE_SECONDS)
        return connection.call(operation, arguments)


def _ping(port: int, token: str) -> int:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=_PATIENCE_SECONDS)
    with contextlib.closing(client):
        client.request("POST", "/mcp", '{"jsonrpc":"2.0","id":1,"method":"ping"}', headers)
        return client.getresponse().status


# Permissions come first, because a hub that starts mends some. The flag: it needs the hub.
ALL: list[tuple[str, Callable[[], Findings], bool]] = [
    ("permissions", permissions, False),
    ("path", path, False),
    ("hub", hub, False),
    ("service", service, False),
    ("mcp", mcp, True),
    ("keeper", keeper, True),
    ("limits", limits, False),
    ("agents", agents, False),
    ("relay", relay, True),
    ("nodes", nodes, True),
    ("network", network, True),
    ("wsl", wsl, False),
    ("notify", notify, True),
    ("phone", phone, True),
    ("strixd", strixd, False),
]
