"""A home as version 0.1.0 left it. Never edit it: a new format gets a new fixture."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.mcp import McpClient

FIXTURE = Path(__file__).parents[1] / "fixtures/home-1"
# Made for the fixture. It opens nothing else.
VIEWER = "mcp-stx-E5LLef65FbT3fpdY-DeoypArH3DMQXXjI-xL3IPbXZE"
HUB_THAT_KEEPS_OLD_SESSIONS = """
import runpy, strixcore.limits
strixcore.limits.ENDED_SESSION_DAYS = 36_500
runpy.run_module("strix_frontends.daemon.hub", run_name="__main__")
"""


def test_an_old_home_opens_whole(sandbox):
    shutil.copytree(FIXTURE, sandbox.strix_home)
    start = [sys.executable, "-c", HUB_THAT_KEEPS_OLD_SESSIONS, sandbox.strix_home]
    subprocess.run(start, env=sandbox.env, stdout=subprocess.DEVNULL, check=True)
    with sandbox.library() as hub:
        build, long, lost = map(hub.session, ("build", "long", "lost"))
        assert (build.text(), build.view().exit_code) == ("built\n", 3)
        assert long.read().frames[0].dropped_before == long.view().end_cursor - 4096
        assert long.text().endswith("1999\n2000\n")
        assert lost.view().liveness == "lost"
        assert (lost.screen().cols, lost.screen().lines[:3]) == (60, ["wide 界", "go", "10 60"])
        assert b'"r", "60x10"' in lost.export().replace(b'","', b'", "')
        assert "seq 2000" in sandbox.strix("audit").stdout
    viewer = McpClient(sandbox, VIEWER)
    assert len(viewer.call("sessions_list")["sessions"]) == 3
    assert viewer.failure("sessions_run", command="true").startswith("Forbidden")
