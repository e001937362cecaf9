import fcntl
import json
import os
import socket
import stat
import subprocess

import pytest

from strixcore.formats import frames
from tests.support.sandbox import Sandbox


def test_twenty_commands_at_once_start_one_hub(sandbox):
    sandbox.strix("hub", "start")
    sandbox.kill()
    command = ("strix", "hub", "status", "--json")
    racers = [sandbox.popen(*command, stdout=subprocess.PIPE) for _ in range(20)]
    pids = [json.loads(racer.communicate()[0])["pid"] for racer in racers]
    assert pids == [sandbox.pid("hub.lock")] * 20


def test_a_home_with_a_long_path_works(tmp_path):
    with Sandbox(tmp_path / ("long é " * 20)) as box:
        assert box.json("run", "--", "echo hi")["results"][0]["text"] == "hi\n"


def test_the_home_is_private_and_other_programs_files_are_left_alone(sandbox):
    sandbox.strix("run", "--tty", "--", "true")
    modes = {
        name: stat.S_IMODE((sandbox.strix_home / name).stat().st_mode)
        for name in (".", "hub.sock", "mcp.token", "hub/keeper.sock")
    }
    assert modes == {".": 0o700, "hub.sock": 0o600, "mcp.token": 0o600, "hub/keeper.sock": 0o600}
    (theirs := sandbox.strix_home / "cli-config.json").write_text("theirs")
    sandbox.strix("hub", "restart")
    sandbox.strix("sessions", "prune")
    assert theirs.read_text() == "theirs"


def test_the_callers_folder_cannot_shadow_a_module(sandbox):
    (sandbox.home / "selectors.py").write_text("raise SystemExit('shadowed')")
    assert sandbox.strix("run", "--tty", "--", "echo hi").stdout == "hi\n"


def test_a_hub_that_cannot_start_exits_with_5_and_says_why(sandbox):
    sandbox.strix_home.write_text("a file")
    assert str(sandbox.strix_home) in sandbox.strix("hub", "status", status=5).stderr


@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        frames.pack(frames.MESSAGE, b"{bad"),
        frames.pack(frames.MESSAGE, b"[" * 100_000),
        frames.pack(frames.MESSAGE, b'{"v": 1, "op": 5, "args": []}'),
        b"\x01\xff\xff\xff\xff",
    ],
    ids=["http", "json", "nesting", "types", "size"],
)
def test_nonsense_on_the_socket_troubles_nobody_else(local, sent):
    with socket.socket(socket.AF_UNIX) as stalled, socket.socket(socket.AF_UNIX) as stranger:
        for each, data in ((stalled, b"\x01\0\0\0\x09{"), (stranger, sent)):
            each.connect(str(local.hub.strix_home / "hub.sock"))
            each.sendall(data)
        stranger.shutdown(socket.SHUT_WR)
        assert b'"result"' not in stranger.makefile("rb").read()
        assert local.run("echo fine")["text"] == "fine\n"


def test_a_command_that_is_starting_another_daemon_does_not_hold_up_the_hub(sandbox):
    sandbox.call("hub_status")
    (sandbox.strix_home / "account.json").write_text("{}")
    starter = os.open(sandbox.strix_home, os.O_RDONLY)
    try:
        fcntl.flock(starter, fcntl.LOCK_EX)
        sandbox.strix("account", "logout", timeout=30)
    finally:
        os.close(starter)
