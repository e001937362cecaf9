"""A real `systemd --user` for a sandbox, with mounts and a cgroup of its own."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.conditions import eventually, need

# systemd takes charge of the cgroup that it starts in, so it gets a new one and sees no other.
_START = """
echo $$ > "$1/cgroup.procs" || exit
exec unshare --mount --cgroup sh -ec '
    mount -t tmpfs none /run; mkdir -p /run/systemd/system
    mount -t tmpfs none /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
    exec /lib/systemd/systemd --user'
"""
# The real one would change this machine's logind.
_LOGINCTL = """#!/bin/sh
case $* in
    *enable-linger*) [ ! -e "$HOME/linger-refused" ] && touch "$HOME/lingers" ;;
    *) if [ -e "$HOME/lingers" ]; then echo yes; else echo no; fi ;;
esac
"""


@contextlib.contextmanager
def user_manager(box):
    """Yields a function that runs `systemctl --user`."""
    need("systemctl")
    with _own_cgroup() as cgroup, tempfile.TemporaryDirectory() as runtime:
        loginctl = Path(runtime, "loginctl")
        loginctl.write_text(_LOGINCTL)
        loginctl.chmod(0o755)
        box.env |= {"XDG_RUNTIME_DIR": runtime, "PATH": f"{runtime}:{box.env['PATH']}"}
        # The system's own user units stay out of it.
        units = box.home / ".config/systemd/user"
        units.mkdir(parents=True, exist_ok=True)
        for target in ("default", "basic"):
            (units / f"{target}.target").write_text("[Unit]\n")
        env = {**box.env, "SYSTEMD_UNIT_PATH": str(units)}
        manager = subprocess.Popen(["sh", "-c", _START, "sh", cgroup], env=env)

        def systemctl(*arguments):
            command = ["systemctl", "--user", *arguments]
            return subprocess.run(command, env=box.env, capture_output=True, text=True).stdout

        try:
            eventually(lambda: manager.poll() is not None or systemctl("show-environment"))
            if manager.poll() is not None:
                pytest.skip("needs a machine on which `systemd --user` starts")
            yield systemctl
        finally:
            manager.kill()
            manager.wait()


@contextlib.contextmanager
def _own_cgroup():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    root = next((mount[1] for mount in mounts if mount[2] == "cgroup2"), None)
    ours = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    if os.geteuid() != 0 or not root or not os.access(root + ours, os.W_OK):
        pytest.skip("needs root, and a cgroup2 tree to write in")
    cgroup = Path(tempfile.mkdtemp(prefix="strix-test-", dir=root + ours))
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        eventually(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)
