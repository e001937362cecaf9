"""Running strixd on another machine through the system's ssh."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable

from ..errors import BadRequest, Unavailable
from ..formats import jsontext
from ..formats.frames import STDIO_MARK
from ..formats.shapes import JsonObject, to_json
from ..results.nodes import SshRoute

# The PATH of a command that ssh runs often lacks ~/.local/bin, and the login shell may be fish.
FIND_STRIXD = (
    """sh -c 'PATH="$PATH:$HOME/.local/bin"; command -v strixd >/dev/null || exit 127; """
    """exec strixd "$@"' strixd"""
)
_NOT_FOUND = 127
# A user's own forwards would fail on the second connection, and RemoteCommand would replace ours.
_OPTIONS = ("-T", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none")
# As a master, a link would carry the user's own logins, and end them when it is dropped.
# A quiet ssh would not say that its key was refused, and the hub would keep trying.
_BATCH_OPTIONS = ("-o", "BatchMode=yes", "-o", "ControlMaster=no", "-o", "LogLevel=ERROR")


class StrixdMissing(Unavailable):
    """ssh works, but strixd is not installed there."""


def route_to(
    destination: str, ssh_command: str | None = None, remote_command: str | None = None
) -> SshRoute:
    if not destination or destination.startswith("-") or not destination.isprintable():
        raise BadRequest("bad_destination", "give ssh's destination, such as me@server")
    try:
        program, *options = shlex.split(ssh_command or "ssh")
    except ValueError:
        raise BadRequest(
            "bad_ssh_command", "the ssh command is empty or has an open quote"
        ) from None
    # The hub has another PATH and another folder than ours.
    found = shutil.which(os.path.expanduser(program))
    if found is None:
        raise Unavailable("ssh_missing", f"{program} was not found; install it, or give its path")
    return SshRoute(
        destination=destination,
        ssh_command=[os.path.abspath(found), *options],
        remote_command=remote_command or FIND_STRIXD,
        cwd=os.getcwd(),
    )


def command_line(route: SshRoute, remote: str, *, prompts: bool) -> list[str]:
    """The argv that runs the shell text `remote` at the route's destination."""
    program, *options = route.ssh_command
    if not prompts and os.path.basename(program) == "ssh":
        options = [option for option in options if option != "-q"]
    batch = () if prompts else _BATCH_OPTIONS
    return [program, *options, *_OPTIONS, *batch, "--", route.destination, remote]


def add_node(
    call: Callable[[str, JsonObject], JsonObject], name: str, route: SshRoute
) -> JsonObject:
    """Have the node allow the hub, while ssh may still prompt; then have the hub link to it."""
    hub = call("nodes_prepare_ssh", {"name": name, "destination": route.destination})
    node_id, strixd = _enrol(route, hub["hubId"], hub["name"])
    known = to_json(route)
    if route.remote_command == FIND_STRIXD:
        known["remoteCommand"] = shlex.quote(strixd)
    return call("nodes_add_ssh", {"name": name, "nodeId": node_id, "route": known})


def _enrol(route: SshRoute, hub_id: str, hub_name: str) -> tuple[str, str]:
    """The node's id, and where its strixd is."""
    arguments = shlex.join(["stdio", f"--enrol={hub_id}", f"--name={hub_name}"])
    command = command_line(route, f"{route.remote_command} {arguments}", prompts=True)
    # ssh asks its questions on /dev/tty, and what it says on stderr is for the user too.
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode == _NOT_FOUND:
        raise StrixdMissing(
            "strixd_missing",
            f"{route.destination} has no strixd; install it, or name it with --remote-command",
        )
    _, marked, rest = done.stdout.partition(STDIO_MARK)
    try:
        answer = jsontext.parse(rest.partition(b"\n")[0])
        return str(answer["nodeId"]), str(answer["strixd"])
    except (ValueError, KeyError, TypeError):
        what = "gave a broken answer" if marked else f"ended with status {done.returncode}"
        raise Unavailable(
            "ssh_failed",
            f"ssh to {route.destination} {what}; check that `ssh {route.destination}` works",
        ) from None
