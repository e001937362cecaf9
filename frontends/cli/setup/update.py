"""`strixd update`: install beside the old version, see the new one work, then switch."""

from __future__ import annotations

import tempfile
from pathlib import Path

from strixcore.errors import BadRequest

from .. import display
from ..invocation import Invocation
from ..node_socket import ask_if_running
from ..parser import Parser, UsageError
from . import releases, sources
from .programs import current_release
from .releases import Release
from .service import Service
from .switching import switch_to
from .wheels import Build, build_in, own_build


def define(parser: Parser) -> None:
    parser.add_argument("--check", action="store_true", help="only say whether there is an update")
    parser.add_argument("--force", action="store_true", help="install the same or an older version")
    parser.add_argument("--no-restart", action="store_true", help="leave the old version running")
    parser.add_argument(
        "--from", dest="source", metavar="SOURCE", help="default: where it was installed from"
    )
    parser.runs(update)
    parser.examples("strixd update --check", "strixd update --from strixd-1.2.0.tar.gz")


def update(cli: Invocation) -> None:
    release = _release_in_use()
    installed, source = release.build if release else own_build(), _source(cli, release)
    cli.say(display.printable(f"Looking at {sources.shown(source)}..."))
    with tempfile.TemporaryDirectory(prefix="strixd-update-") as scratch:
        wheel = sources.fetch_wheel(source, Path(scratch))
        offered = build_in(wheel)
        older = offered.is_older_than(installed)
        available = offered != installed and not older
        result = {
            "installed": installed.version,
            "available": offered.version,
            "updateAvailable": available,
            "updated": False,
            "restarted": False,
        }
        if older and not (cli.args.force or cli.args.check):
            raise BadRequest(
                "older_version", f"that is {offered}, older than {installed}; --force goes back"
            )
        if cli.args.check or not (available or cli.args.force):
            news = f"{offered} is available; this is {installed}. `strixd update` installs it."
            cli.show(result, news if available else f"strixd {installed} is up to date.")
            return
        cli.say(f"Installing {offered}...")
        with releases.locked():
            new = releases.install(wheel).with_source(source)
            restarted = switch_to(new, restart=not cli.args.no_restart)
    cli.show({**result, "updated": True, "restarted": restarted}, outcome(offered, restarted))


def outcome(build: Build, restarted: bool) -> str:
    if restarted:
        return f"strixd {build} is installed and running."
    installed, node = f"strixd {build} is installed", ask_if_running("strixd_status")
    if not node:
        return f"{installed}."
    if node["foreground"] and not Service().supervisor:
        return f"{installed}; to use it, have `{current_release()}/bin/strixd run` replace the old."
    return f"{installed}; `strixd service restart` runs it."


def _release_in_use() -> Release | None:
    """A strixd that pip installed may still be first on the PATH after an update."""
    program = Service().program
    return releases.current() if not program or program.is_relative_to(current_release()) else None


def _source(cli: Invocation, release: Release | None) -> str:
    if cli.args.source:
        return sources.normalised(cli.args.source)
    if source := release.source if release else sources.own_source():
        return source
    raise UsageError(
        "this strixd has no source of its own; run `strix nodes update` on its hub, or pass --from"
    )
