import os
import subprocess
import sys

import pytest

from strix_frontends.keeper import killing
from strix_frontends.keeper.system import procfs, system

FORKS_WHEN_TOLD = """
import os, sys, threading
input()
threading.Thread(target=threading.Event().wait, daemon=True).start()
if not os.fork():
    if orphan := os.fork():
        print(orphan, flush=True)
        os._exit(0)
else:
    os.wait()
    print("ready", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize("pids", ["known", "unknown", "wrapped"])
def test_an_orphan_newer_than_the_last_pass_is_found(monkeypatch, pids):
    passes, all_pids = [], procfs.all_pids
    monkeypatch.setattr(procfs, "all_pids", lambda: passes.append(1) or all_pids())
    monkeypatch.setattr(killing, "_INDEX_SECONDS", 600)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    command = [sys.executable, "-Wignore", "-c", FORKS_WHEN_TOLD]
    with subprocess.Popen(command, start_new_session=True, **pipes) as leader:
        index, first = killing.ProcessIndex(), system.newest_pid()
        assert index.members(leader.pid) == [leader.pid]
        os.write(leader.stdin.fileno(), b"\n")
        orphan = int(leader.stdout.readline())
        leader.stdout.readline()
        last = {"known": system.newest_pid(), "unknown": None, "wrapped": 1}[pids]
        monkeypatch.setattr(system, "newest_pid", lambda: last)
        assert set(index.members(leader.pid)) == {leader.pid, orphan}
        assert len(passes) == (1 if last and last > first else 2)
