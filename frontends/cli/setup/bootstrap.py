"""What a bundle's `./strixd` runs, straight from the wheel: install, then hand over.

Nothing is installed yet, so all that this imports must need the standard library alone.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from strixcore.errors import StrixError

from ..node_socket import ask_if_running
from . import releases, sources
from .programs import current_release
from .service import Service
from .switching import switch_to
from .update import outcome
from .wheels import build_in

TAKE_OVER = "--take-over"
"""In place of a command: become the current release, and stop there."""


def main() -> None:
    """The arguments: the wheel, where updates come from (or nothing), then strixd's own."""
    wheel, source, *arguments = sys.argv[1:]
    try:
        program = _install(Path(wheel), source, arguments)
    except StrixError as error:
        sys.exit(f"strixd: {error.message} ({error.code})")
    except OSError as error:
        sys.exit(f"strixd: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    if arguments != [TAKE_OVER]:
        os.execv(program, [str(program), *arguments])


def _install(wheel: Path, source: str, arguments: list[str]) -> Path:
    build, earlier = build_in(wheel), releases.current()
    with releases.locked():
        if not (release := releases.find(build)):
            print(f"Installing strixd {build}...", file=sys.stderr)
            release = releases.install(wheel)
        kept_source = earlier.source if earlier else None
        release = release.with_source(sources.normalised(source) if source else kept_source)
        if not {"--init", TAKE_OVER} & set(arguments):
            return release.folder / "bin/strixd"
        if earlier and earlier.folder == release.folder and _is_in_use(release):
            print(f"strixd {build} is up to date.", file=sys.stderr)
        else:
            print(outcome(build, switch_to(release, restart=True)), file=sys.stderr)
    return current_release() / "bin/strixd"


def _is_in_use(current: releases.Release) -> bool:
    node = ask_if_running("strixd_status")
    recorded = Service().program in (None, current_release() / "bin/strixd")
    return recorded and (not node or node["version"] == current.build.version)
