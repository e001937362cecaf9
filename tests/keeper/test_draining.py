"""After an upgrade, new sessions go to a new keeper and the older ones end with their sessions."""

import shutil
from pathlib import Path

import strix_frontends
import strixcore
from tests.support.conditions import eventually, is_running


class Installation:
    """A copy of the code under test, which the sandbox runs and the test upgrades in place."""

    def __init__(self, box, folder):
        self.box, self.folder = box, folder
        for package in (strixcore, strix_frontends):
            shutil.copytree(package.__path__[0], folder / package.__name__)
        box.env["PYTHONPATH"] = str(folder)

    def upgrade(self, file):
        with (self.folder / file).open("a") as source:
            source.write("# changed\n")
        self.box.strix("hub", "restart")


def start(box, name):
    """Start a session that echoes, and give its keeper's pid."""
    with box.library() as hub:
        pid = hub.spawn("exec cat", name=name, cwd="/", shell="sh", keep_open=True).view().shell_pid
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


def answers(box, name):
    sent = box.call("sessions_send_input", uuid=name, text="ping", submit=True, pattern="g\\s+ping")
    return sent["reason"] == "matched"


def test_each_upgrade_leaves_a_keeper_that_goes_with_its_last_session(sandbox, tmp_path):
    installed = Installation(sandbox, tmp_path / "code")
    first = start(sandbox, "a")
    installed.upgrade("strix_frontends/daemon/hub.py")
    assert start(sandbox, "b") == first
    installed.upgrade("strixcore/ring.py")
    second = start(sandbox, "c")
    installed.upgrade("strix_frontends/keeper/__main__.py")
    third = start(sandbox, "d")
    assert sandbox.keepers() == {"keeper": first, "keeper-2": second, "keeper-3": third}

    sandbox.kill()
    assert start(sandbox, "e") == third
    assert all(answers(sandbox, name) for name in "abcde")
    sandbox.call("sessions_send_input", uuid="c", keys=["ctrl-d"])
    eventually(lambda: not is_running(second))
    assert sandbox.call("sessions_get", uuid="c")["exitCode"] == 0
    sandbox.call("sessions_kill", uuid="a")
    assert answers(sandbox, "b")

    installed.upgrade("strixcore/engine/tasks/__init__.py")
    fourth = start(sandbox, "f")
    assert sandbox.keepers() == {"keeper": first, "keeper-2": fourth, "keeper-3": third}
    sandbox.kill("hub/keeper-3.lock")
    assert sandbox.call("sessions_wait", uuid="d", pattern="never")["reason"] == "lost"
    assert answers(sandbox, "b")
    assert start(sandbox, "g") == fourth
    sandbox.strix("hub", "stop", "--kill-sessions")
    eventually(lambda: not sandbox.keepers())


def test_a_keeper_needs_none_of_its_files_once_it_runs(sandbox, tmp_path):
    installed = Installation(sandbox, tmp_path / "code")
    keeper = start(sandbox, "old")
    mapped = Path(f"/proc/{keeper}/maps").read_text()
    assert not [name for name in ("libssl", "libcrypto", "ghostty", "sqlite") if name in mapped]
    sandbox.strix("hub", "stop")
    for source in installed.folder.rglob("*.py"):
        source.write_text("raise SystemExit('replaced')\n")
    del sandbox.env["PYTHONPATH"]
    assert start(sandbox, "new") == keeper
    sandbox.call("sessions_resize", uuid="old", cols=50, rows=10)
    assert answers(sandbox, "old")
    sandbox.call("sessions_kill", uuid="old")
    assert answers(sandbox, "new")


def test_a_keeper_of_the_release_drains_and_a_rollback_harms_no_session(released, sandbox):
    with released.hub_in(sandbox):
        old = start(sandbox, "old")
    new = start(sandbox, "new")
    assert new != old
    checks = sandbox.json("doctor", status=None)["checks"]
    (detail,) = [each["detail"] for each in checks if each["name"] == "keeper"]
    assert {str(old), str(new)} <= set(detail.split())

    with released.hub_in(sandbox):
        assert answers(sandbox, "old")
        assert start(sandbox, "meanwhile") == old
    assert all(answers(sandbox, name) for name in ("old", "new", "meanwhile"))
    for name in ("old", "meanwhile"):
        sandbox.call("sessions_kill", uuid=name)
        assert sandbox.call("sessions_get", uuid=name)["liveness"] == "exited"
    eventually(lambda: not is_running(old))
    sandbox.kill()
    assert answers(sandbox, "new")


def test_the_release_drives_a_new_keeper_that_is_the_only_one(released, sandbox):
    keeper = start(sandbox, "new")
    with released.hub_in(sandbox):
        assert answers(sandbox, "new")
        assert start(sandbox, "meanwhile") == keeper
