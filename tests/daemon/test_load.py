"""Many sessions and much output. What they cost in time and memory is for `bench/`."""

import os
import resource
from pathlib import Path

import pytest

from strixcore import Unavailable
from strixcore.limits import LIVE_SESSIONS, RETAINED_BYTES
from tests.support.conditions import eventually

pytestmark = pytest.mark.long


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def test_a_thousand_sessions_leave_no_descriptor_and_no_zombie(sandbox):
    sandbox.env["SHELL"] = "/bin/sh"
    with sandbox.library() as hub:
        hub.run("true")
        daemons = sandbox.pid("hub.lock"), sandbox.pid("hub/keeper.lock")
        before = list(map(descriptors, daemons))
        assert {hub.run("true").exit_code for _ in range(1000)} == {0}
        eventually(lambda: all(descriptors(p) <= n for p, n in zip(daemons, before, strict=True)))
        # A leader gives its command's status just before its own end.
        children = [Path(f"/proc/{pid}/task/{pid}/children") for pid in daemons]
        eventually(lambda: not any(map(Path.read_text, children)))


def test_as_many_sessions_as_allowed_under_a_lower_descriptor_limit(sandbox):
    def limit():
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))

    sandbox.env["SHELL"] = "/bin/sh"
    (sandbox.home / ".profile").write_text("ulimit -Sn 1024")
    sandbox.strix("hub", "start", preexec_fn=limit)
    asked = {"command": "read x; ulimit -Sn", "timeoutMs": 0}
    with sandbox.library() as hub:
        # A run takes far more memory than a shell, so only those with the last descriptors are.
        for _ in range(LIVE_SESSIONS - 200):
            hub.spawn(cwd="/")
        uuids = [hub.call("sessions_run", asked)["results"][0]["uuid"] for _ in range(200)]
        assert hub.status().session_count == LIVE_SESSIONS
        with pytest.raises(Unavailable, match="too_many_sessions"):
            hub.run("true")
        for uuid in uuids:
            hub.call("sessions_send_input", uuid=uuid, submit=True)
        assert {hub.session(uuid).wait("never").text for uuid in uuids} == {"\n1024\n"}
        assert sandbox.strix("run", "--", "ulimit -Sn").stdout == "1024\n"


def test_a_flood_is_counted_and_others_still_answer(sandbox):
    size = 600_000_000
    with sandbox.library() as hub:
        asked = {"command": f"stty raw; head -c {size} /dev/zero | tr '\\0' x", "timeoutMs": 0}
        flood = hub.session(hub.call("sessions_run", asked)["results"][0]["uuid"])
        flood.read(wait=60)
        assert hub.run("echo fine").text == "fine\n"
        waited = flood.wait(max_chars=100)
        assert (waited.exit_code, waited.next_cursor) == (0, size)
        assert flood.read().frames[0].dropped_before == size - RETAINED_BYTES
    stored = sum(path.stat().st_size for path in sandbox.strix_home.rglob("*") if path.is_file())
    assert stored < 1.1 * RETAINED_BYTES
