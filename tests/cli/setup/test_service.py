import json
import os
import plistlib
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from strix_frontends.cli.setup.manager import HUB, NODE
from strix_frontends.cli.setup.systemd import Systemd
from tests.support.bare import RunningBuild
from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import NodeBox
from tests.support.sandbox import BIN
from tests.support.user_manager import user_manager

FIXTURES = Path(__file__).parents[2] / "fixtures"
UNIT = ".config/systemd/user/strixd.service"
AWKWARD = ["my 100%h home", """o'neil "$USER" \\ é"""]


def standing(node, status=0):
    return json.loads(node.strixd("service", "status", "--json", status=status).stdout)


def test_with_no_service_manager_it_runs_detached_says_so_and_keeps_sessions(node, fleet):
    assert "runs detached" in node.strixd("--init").stderr
    assert (node.home / ".local/bin/strixd").readlink() == BIN / "strixd"
    first = standing(node)
    assert (first["manager"], first["running"]) == ("detached", True)
    node.strixd("--init")
    assert standing(node)["pid"] == first["pid"]

    fleet.pair_over_ssh(node)
    build = RunningBuild(fleet.hub, node)
    node.strixd("service", "restart")
    assert standing(node)["pid"] != first["pid"]
    assert not is_running(first["pid"])
    build.finish()


def test_the_flags_leave_out_the_service_the_link_and_the_start(node):
    node.strixd("--init", "--no-service", "--no-copy")
    assert sorted(path.name for path in node.home.iterdir()) == [".strix"]
    assert not standing(node, status=5)["installed"]

    node.strixd("service", "install", "--no-start", "--no-copy")
    assert standing(node, status=5)["installed"]
    assert not (node.home / ".local").exists()


def test_uninstall_stops_the_node_and_keeps_its_key(node):
    node.strixd("--init")
    pid, key = standing(node)["pid"], (node.strix_home / "strixd.key").read_bytes()
    node.strixd("service", "uninstall")
    eventually(lambda: not is_running(pid))
    assert not [path for path in (node.home / ".config").rglob("*") if not path.is_dir()]
    assert (node.strix_home / "strixd.key").read_bytes() == key
    assert "No service" in node.strixd("service", "uninstall").stdout


def test_a_service_of_another_program_or_home_needs_force_and_is_kept(node):
    need("systemctl")
    unit, install = node.home / UNIT, ("service", "install", "--no-start")
    unit.parent.mkdir(parents=True)
    unit.write_text("[Service]\nExecStart=/opt/theirs\n")
    assert "not written by this Strix" in node.strixd(*install, status=1).stderr
    node.strixd("service", "uninstall")
    node.strixd(*install, "--force")
    assert [path.read_text() for path in unit.parent.glob("*.old")] == [
        "[Service]\nExecStart=/opt/theirs\n"
    ]
    node.env["STRIX_HOME"] = str(node.home / "second")
    assert "another STRIX_HOME" in node.strixd(*install, status=1).stderr


def test_a_proxy_reaches_the_service_and_its_password_stays_private(node):
    need("systemctl")
    proxy = "http://me:p%40ss@127.0.0.1:9"
    node.strixd("service", "install", "--no-start", env={**node.env, "HTTPS_PROXY": proxy})
    node.strixd("service", "install", "--no-start")
    unit = node.home / UNIT
    assert 'Environment="HTTPS_PROXY=http://me:p%%40ss@127.0.0.1:9"' in unit.read_text()
    assert unit.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("role", [NODE, HUB], ids=["node", "hub"])
@pytest.mark.parametrize("name", ["plain", *AWKWARD])
def test_the_unit_passes_systemd_analyze(tmp_path, name, role):
    program = tmp_path / name / "strixd"
    program.parent.mkdir()
    program.symlink_to(BIN / "strixd")
    unit = tmp_path / "strixd.service"
    unit.write_bytes(Systemd(role).describe(program, {"STRIX_HOME": str(program.parent)}))
    done = subprocess.run(
        [need("systemd-analyze"), "--user", "verify", unit],
        env={"HOME": tmp_path, "XDG_RUNTIME_DIR": tmp_path, "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_under_systemd_a_build_outlives_a_restart_a_crash_and_the_uninstall(node, fleet):
    with user_manager(node) as systemctl:
        fleet.pair_over_ssh(node)
        assert "strixd is a systemd service, and is running" in node.strixd("--init").stderr
        assert (node.home / "lingers").exists()
        assert systemctl("is-enabled", "strixd") == "enabled\n"
        fleet.await_online(node)
        # The keeper of the detached strixd has gone with it, so the build's is in the unit.
        build = RunningBuild(fleet.hub, node)
        with open(f"/proc/{node.pid('node/keeper.lock')}/cgroup") as groups:
            assert "/strixd.service" in groups.read()

        def managed_pid():
            pid = node.pid("daemon.lock")
            return f"{pid}\n" == systemctl("show", "--value", "-pMainPID", "strixd") and pid

        first = managed_pid()
        node.strixd("service", "restart")
        second = managed_pid()
        assert second not in (False, first)
        os.kill(second, signal.SIGKILL)
        eventually(lambda: managed_pid() not in (False, second))
        node.strixd("service", "uninstall")
        assert systemctl("is-active", "strixd") == "inactive\n"
        build.finish()


def test_under_systemd_the_hub_comes_back_by_itself_and_always_as_the_service(sandbox):
    with user_manager(sandbox) as systemctl:
        sandbox.strix("sessions", "spawn", "--name", "kept")
        with_tool = {**sandbox.env, "PATH": f"/installers/own:{sandbox.env['PATH']}"}
        said = sandbox.strix("hub", "service", "install", env=with_tool).stderr
        assert "strix-hub is a systemd service, and is running" in said
        assert systemctl("is-enabled", "strix-hub") == "enabled\n"
        (sandbox.home / "lingers").unlink()
        assert "warn  service      the hub and its sessions will" in sandbox.strix("doctor").stdout
        assert "/installers/own" not in sandbox.strix("run", "--", "printenv", "PATH").stdout

        def managed_pid():
            pid = sandbox.pid("hub.lock")
            return f"{pid}\n" == systemctl("show", "--value", "-pMainPID", "strix-hub") and pid

        pids = [False, managed_pid()]
        os.kill(pids[-1], signal.SIGKILL)
        eventually(lambda: managed_pid() not in pids)
        for command in (["restart"], ["service", "restart"], ["stop"]):
            pids.append(managed_pid())
            sandbox.strix("hub", *command)
            assert "kept" in sandbox.strix("sessions", "list").stdout
            assert managed_pid() not in pids

        sandbox.strix("hub", "service", "uninstall")
        assert systemctl("is-active", "strix-hub") == "inactive\n"
        assert "not installed" in sandbox.strix("hub", "service", "status", status=5).stdout
        ran = sandbox.call("sessions_run", uuid="kept", command="echo alive")
        assert ran["results"][0]["text"].strip() == "alive"


def test_a_stored_hub_service_whose_program_has_gone_does_not_keep_the_hub_down(sandbox):
    shutil.copytree(FIXTURES / "hub-service-1", sandbox.strix_home, dirs_exist_ok=True)
    found = json.loads(sandbox.strix("hub", "service", "status", "--json", status=5).stdout)
    assert (found["installed"], found["program"]) == (True, "/opt/strix/bin/strix")
    assert "running" in sandbox.strix("hub", "status").stdout
    assert (
        "fail  service      the service runs /opt/strix" in sandbox.strix("doctor", status=1).stdout
    )
    assert "runs detached" in sandbox.strix("hub", "service", "install").stderr
    assert str(BIN / "strix") in sandbox.strix("hub", "service", "status").stdout


@pytest.mark.parametrize("name", AWKWARD)
def test_systemd_starts_the_node_in_an_awkward_home(tmp_path, name):
    with NodeBox(tmp_path / name, "web") as node, user_manager(node):
        program = node.home / "strixd"
        program.write_text((BIN / "strixd").read_text())
        program.chmod(0o755)
        (node.home / "linger-refused").touch()
        said = node.run(program, "service", "install").stderr
        assert "sudo loginctl enable-linger" in said
        found = standing(node)
        assert (found["manager"], found["program"]) == ("systemd", str(program))


# What `man launchctl` says of these subcommands. Only a Mac has the real one.
# As launchd may, it starts a job only when kicked, and from the file as it was when loaded.
LAUNCHCTL = """
import os, pathlib, plistlib, subprocess, sys
verb, target, *file = sys.argv[1:]
home = pathlib.Path.home()
loaded, pid = home / "loaded", home / "pid"
runs = pid.exists() and (home / ".strix/daemon.sock").exists()
if verb == "bootstrap":
    loaded.write_bytes(pathlib.Path(file[0]).read_bytes())
elif verb != "enable" and target.count("/") == 2:
    if not loaded.exists():
        sys.exit(113)
    if verb == "kickstart" and not runs:
        agent = plistlib.loads(loaded.read_bytes())
        env, quiet = {**os.environ, **agent["EnvironmentVariables"]}, subprocess.DEVNULL
        job = subprocess.Popen(agent["ProgramArguments"], env=env, stdout=quiet, stderr=quiet)
        pid.write_text(str(job.pid))
    elif verb == "print" and pid.exists():
        print(f"\\tpid = {pid.read_text()}")
    elif verb == "bootout":
        if runs:
            os.kill(int(pid.read_text()), 15)
        loaded.unlink()
        pid.unlink(missing_ok=True)
"""


def test_the_launch_agent_is_loaded_restarted_and_removed(tmp_path):
    with NodeBox(tmp_path / "R&D <home>", "mac") as node:
        launchctl = tmp_path / "bin/launchctl"
        launchctl.parent.mkdir()
        launchctl.write_text(f"#!{sys.executable}{LAUNCHCTL}")
        launchctl.chmod(0o755)
        node.env["PATH"] = str(launchctl.parent)

        node.strixd("service", "install")
        file = node.home / "Library/LaunchAgents/strix.strixd.plist"
        agent = plistlib.loads(file.read_bytes())
        assert agent["EnvironmentVariables"] == {"STRIX_HOME": str(node.strix_home)}
        assert agent["AbandonProcessGroup"]
        first = standing(node)
        assert (first["manager"], first["pid"]) == ("launchd", node.pid("../pid"))
        node.strixd("service", "restart")
        assert standing(node)["pid"] == node.pid("../pid") != first["pid"]
        node.strixd("stop")
        (node.home / "pid").unlink()
        node.env["NO_PROXY"] = "new.example"
        node.strixd("service", "install")
        assert b"new.example" in (node.home / "loaded").read_bytes()
        node.strixd("service", "uninstall")
        assert not file.exists()
        assert not standing(node, status=5)["running"]
