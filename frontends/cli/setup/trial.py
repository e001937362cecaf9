"""What a new release runs to show that it works: a node, in a home of its own, draws a screen.

Older releases run this module by name, and read its exit status.
"""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from strixcore.errors import StrixError
from strixcore.formats.shapes import JsonObject
from strixcore.limits import UNLIMITED

from ..node_socket import connect_node, stop_node

_PATIENCE_SECONDS = 60


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="strixd-trial-", ignore_cleanup_errors=True) as home:
        os.environ.update(HOME=home, STRIX_HOME=home, SHELL="/bin/sh")
        strixd = [str(Path(sys.executable).with_name("strixd")), "run", "--detach"]
        try:
            if subprocess.run(strixd).returncode:
                sys.exit(1)
            _run_a_command()
        except StrixError as error:
            sys.exit(error.message)
        except TimeoutError:
            sys.exit("a session did not end")
        finally:
            stop_node()


def _run_a_command() -> None:
    with contextlib.closing(connect_node()) as node:
        node.socket.settimeout(_PATIENCE_SECONDS)
        session = {"uuid": node.call("sessions_spawn", {"cwd": "/", "execCmd": "echo ok"})["uuid"]}
        page: JsonObject = {"exited": False, "nextCursor": 0}
        while not page["exited"]:
            onward = {"cursor": page["nextCursor"], "waitMs": UNLIMITED}
            page = node.call("sessions_read_output", {**session, **onward})
        if "ok" not in "".join(node.call("sessions_screen", session)["lines"]):
            sys.exit("a session did not show its output")


if __name__ == "__main__":
    main()
