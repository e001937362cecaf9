import os
import subprocess

import pytest

from strixcore import __version__
from tests.support.conditions import eventually
from tests.support.sandbox import BIN

FOREIGN = "#!/bin/sh\necho a penetration tester\n"


def test_install_links_once_and_says_how_to_extend_the_path(sandbox):
    sandbox.env["PATH"] = "/usr/bin:/bin"
    first = sandbox.strix("install")
    link = sandbox.home / ".local/bin/strix"
    assert link.readlink() == BIN / "strix"
    assert 'export PATH="$HOME/.local/bin:$PATH"' in first.stderr

    sandbox.env["PATH"] = f"{link.parent}:/usr/bin:/bin"
    again = subprocess.run(["strix", "install"], env=sandbox.env, capture_output=True, text=True)
    assert (again.stdout, again.stderr) == (f"{link} is already in place.\n", "")
    assert link.readlink() == BIN / "strix"


def test_a_link_to_a_strix_that_has_gone_is_mended(sandbox):
    link = sandbox.home / ".local/bin/strix"
    link.parent.mkdir(parents=True)
    link.symlink_to(sandbox.home / "old/bin/strix")
    assert sandbox.json("install")["changed"]
    assert subprocess.check_output([link, "--version"], text=True) == f"strix {__version__}\n"


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("command", [["strix", "install"], ["strixd", "--init", "--force"]])
def test_another_program_of_the_same_name_is_never_replaced(sandbox, command, linked):
    place = sandbox.home / ".local/bin" / command[0]
    place.parent.mkdir(parents=True)
    if linked:
        place.symlink_to(sandbox.home / "theirs")
    place.write_text(FOREIGN)
    assert "is another program" in sandbox.run(*command, status=1).stderr
    assert (place.read_text(), place.is_symlink()) == (FOREIGN, linked)


def test_another_strix_earlier_on_the_path_is_pointed_out(sandbox):
    theirs = sandbox.home / "strix"
    theirs.write_text(FOREIGN)
    theirs.chmod(0o755)
    sandbox.env["PATH"] = f"{sandbox.home}:{sandbox.home}/.local/bin"
    assert f"runs another program, {theirs}" in sandbox.strix("install").stderr


AS_ON_WINDOWS = """
import importlib, os, socket, sys
for name in ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "ptyprocess", "pyghostty"):
    sys.modules[name] = None
for name in ("fork", "getuid", "geteuid", "uname", "killpg", "setsid"):
    delattr(os, name)
del socket.AF_UNIX
program = importlib.import_module(f"strix_frontends.cli.{sys.argv.pop(1)}")
os.name, sys.platform = "nt", "win32"
sys.exit(program.main())
"""


@pytest.mark.parametrize(
    "command", [["strix", "run", "--", "dir"], ["strixd", "--init"], ["strix_relay", "serve"]]
)
def test_on_windows_each_program_asks_for_wsl_before_it_does_anything(sandbox, command):
    done = sandbox.run("python", "-c", AS_ON_WINDOWS, *command, status=1)
    assert done.stderr.endswith("run this inside WSL (`wsl --install`) (needs_wsl)\n")
    assert not sandbox.strix_home.exists()


def test_an_outdated_hub_in_the_foreground_is_named_and_left_to_its_owner(sandbox):
    hub = sandbox.popen("strix", "hub", "start", "--foreground")
    eventually((socket := sandbox.strix_home / "hub.sock").exists)
    sandbox.call("hub_status")
    os.utime(socket, (0, 0))
    assert f"in the foreground, as pid {hub.pid}" in sandbox.strix("install").stderr
    assert sandbox.call("hub_status")["pid"] == hub.pid
