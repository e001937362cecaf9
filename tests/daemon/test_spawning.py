import contextlib
import os

import pytest

from strix_frontends.daemon.keeper import spawning

REPORT = "pwd; ulimit -Sn; stty size; stty -a | grep -o .iutf8; echo own > /dev/tty"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", [spawning.without_fork, spawning.by_fork])
def test_either_way_gives_the_same_terminal(start, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    program = spawning.Program(["/bin/sh", "-c", REPORT], {}, "/usr", (90, 30), 300)
    pid, master = start(program)
    output = b""
    with contextlib.suppress(OSError):
        while data := os.read(master, 4096):
            output += data
    os.close(master)
    os.waitpid(pid, 0)
    assert output.split() == b"/usr 300 30 90 iutf8 own".split()
