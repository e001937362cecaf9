"""Making a release the current one, and going back if the node does not come up on it."""

from __future__ import annotations

import contextlib
import shutil
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from strixcore.errors import StrixError, Unavailable

from ..node_socket import ask_if_running
from . import releases
from .programs import current_release, is_ours, link_on_path, on_path, point
from .releases import Release
from .service import Service


def switch_to(release: Release, *, restart: bool) -> bool:
    """Returns whether the node was restarted. Sessions belong to the keeper, and go on."""
    service, link = Service(), current_release()
    program, earlier = link / "bin/strixd", releases.current()
    earlier_program = service.program or _program_on_path()
    node = ask_if_running("strixd_status")
    manager = service.supervisor
    # One in a terminal or under another supervisor, say a container's, is not ours to end.
    ours = node and (not node["foreground"] or (manager and manager.pid() == node["pid"]))
    with _undisturbed():
        point(link, release.folder)
        try:
            if node or service.program:
                service.repoint(program)
            if node and ours and restart:
                service.start(program, again=True)
                _check(release, node["nodeId"])
        except (StrixError, OSError) as error:
            _go_back(service, earlier, earlier_program, restart=bool(ours and restart))
            releases.prune(earlier.folder if earlier else None)
            cause = error.message if isinstance(error, StrixError) else error
            raise Unavailable(
                "rolled_back",
                f"strixd {release.build.version} did not take over, so the earlier version is "
                f"back and sessions were not touched: {cause}",
            ) from None
        if is_ours(on_path("strixd")):
            link_on_path(program)
        releases.prune(release.folder, earlier.folder if earlier else None)
    return bool(ours and restart)


def _check(release: Release, node_id: str) -> None:
    node = ask_if_running("strixd_status")
    if not node or (node["version"], node["nodeId"]) != (release.build.version, node_id):
        raise Unavailable("wrong_node", "it stopped, or came up as another node or version")


def _go_back(
    service: Service, release: Release | None, program: Path | None, restart: bool
) -> None:
    if release:
        point(current_release(), release.folder)
    else:
        current_release().unlink()
    # With no program known, the hub's next ssh starts the one that it always has.
    if program:
        service.repoint(program)
        if restart:
            service.start(program, again=True)


def _program_on_path() -> Path | None:
    places = (sys.argv[0], on_path("strixd"), shutil.which("strixd"))
    return next((Path(each).resolve() for each in places if each and is_ours(Path(each))), None)


@contextlib.contextmanager
def _undisturbed() -> Iterator[None]:
    """Ctrl-C or a dropped ssh must not leave the node stopped."""
    signals = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in signals}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
