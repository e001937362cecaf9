"""Sending this very Strix to a node: for `strix nodes add --ssh` and `strix nodes update`."""

from __future__ import annotations

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from strixcore import __version__
from strixcore.client import ssh
from strixcore.client.commands import run_to_end
from strixcore.engine.shells.variables import PAGERS_OFF
from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import UNLIMITED
from strixcore.results.nodes import SshRoute

from .. import display
from ..invocation import Invocation
from .bootstrap import TAKE_OVER
from .bundle import FIND_PYTHON, bundle_of_this_machine

# Each is one line with no single quote or backslash, so that any login shell can pass it to sh.
_RECEIVE = 'folder=$(mktemp -d) && cat > "$folder/bundle"'
_INSTALL = (
    f'clean() {{ rm -rf "$folder"; }}; trap clean EXIT; {FIND_PYTHON}; '
    '"$python" -I -W ignore -m tarfile -e "$folder/bundle" "$folder" && '
    f'STRIXD_SOURCE= sh "$folder/strixd" {TAKE_OVER}'
)
_SERVICE = '"$HOME/.local/share/strixd/current/bin/strixd" service install'
_INSTALL_MS = 30 * 60 * 1000
_KEPT_CHARS = 2000


def offer_install(cli: Invocation, route: SshRoute) -> None:
    question = display.printable(
        f"{route.destination} has no strixd. Install {__version__} in ~/.local there, "
        "as a service? [y/N] "
    )
    if not cli.args.yes and cli.ask(question, "--yes").lower() not in ("y", "yes"):
        raise BadRequest("declined", "nothing was installed, and no node was added")
    with tempfile.TemporaryDirectory() as scratch:
        bundle = bundle_of_this_machine(Path(scratch))
        cli.say(f"Sending strixd ({display.size(bundle.stat().st_size)})...")
        said = _over_ssh(route, bundle, f"{_INSTALL} && {_SERVICE}")
    for line in said.splitlines():
        cli.say(display.printable(f"{route.destination}: {line}"))


def update_over_ssh(route: SshRoute, bundle: Path) -> str:
    """Returns what the node said."""
    return _over_ssh(route, bundle, _INSTALL)


def update_over_link(cli: Invocation, node_id: str, bundle: Path) -> str:
    """The installer runs in a session, so it goes on while the link is down for the restart."""
    folder = _in_session(cli, node_id, "mktemp -d").splitlines()[-1]
    copy = {"from": {"path": str(bundle)}, "to": {"nodeId": node_id, "path": f"{folder}/bundle"}}
    cli.hub.call("files_copy", {**copy, "timeoutMs": UNLIMITED})
    # The restarted strixd would hand these on to every later session.
    unset = f"unset {' '.join(PAGERS_OFF)}"
    return _in_session(cli, node_id, f"{unset}; folder=$0; {_INSTALL}", folder)


def _in_session(cli: Invocation, node_id: str, script: str, *arguments: str) -> str:
    command = shlex.join(["sh", "-c", script, *arguments])
    asked = {"command": command, "nodeId": node_id, "timeoutMs": _INSTALL_MS}
    (result,) = run_to_end(cli.call_again, {**asked, "maxChars": _KEPT_CHARS})
    if result.exit_code != 0:
        raise _failure(result.error or result.text or result.hint or "it did not finish")
    return result.text


def _over_ssh(route: SshRoute, bundle: Path, script: str) -> str:
    remote = shlex.join(["sh", "-c", f"{_RECEIVE} || exit; {script}"])
    with bundle.open("rb") as content:
        done = subprocess.run(
            ssh.command_line(route, remote, prompts=sys.stdin.isatty()),
            stdin=content,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
            cwd=route.cwd if Path(route.cwd).is_dir() else "/",
        )
    if done.returncode:
        raise _failure(done.stderr or f"ssh ended with status {done.returncode}")
    return done.stderr[-_KEPT_CHARS:]


def _failure(said: str) -> Unavailable:
    return Unavailable("install_failed", said[-_KEPT_CHARS:].strip())
