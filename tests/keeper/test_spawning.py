import contextlib
import os
import resource

import pytest

from strix_frontends.keeper import spawning
from strix_frontends.runtime import loop
from strixcore import Unavailable
from strixcore.formats.keeper_protocol import Spawn

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def output_of(command, *, program="/bin/sh", cwd="/usr", **more):
    unused = {"uuid": "", "folder": "", "capacity": 1, "notes": {}}
    argv = [program, "-c", command]
    request = Spawn(argv=argv, env={}, cwd=cwd, cols=90, rows=30, file_limit=300, **unused, **more)
    child, output = spawning.fork(request, 4096), b""
    try:
        loop.run(spawning.started(child, request))
        os.set_blocking(child.master, True)
        with contextlib.suppress(OSError):
            while data := os.read(child.master, 4096):
                output += data
        return output.decode().split()
    finally:
        os.close(child.master)
        os.waitpid(child.pid, 0)


def test_a_program_gets_its_terminal_and_none_of_our_descriptors():
    report = "pwd; ulimit -Sn; stty size; stty -a | grep -o .iutf8; ls /proc/$$/fd; echo a>/dev/tty"
    assert output_of(report) == ["/usr", "300", "30", "90", "iutf8", "0", "1", "2", "a"]


def test_a_umask_and_soft_limits_are_the_childs_alone():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    limits = {"RLIMIT_NOFILE": resource.RLIM_INFINITY, "RLIMIT_CPU": 77}
    shown = output_of("umask; ulimit -St; ulimit -Sn", umask=0o027, limits=limits)
    assert shown == ["0027", "77", str(before[1])]
    assert resource.getrlimit(resource.RLIMIT_NOFILE) == before


@pytest.mark.parametrize("missing", ["program", "cwd"])
def test_what_is_missing_is_named(missing):
    with pytest.raises(Unavailable, match=r"No such file or directory: '/not/there'"):
        output_of("true", **{missing: "/not/there"})
