"""`strix run` on pipes: the command never sees an EOF that was not sent."""

import os
import signal
import socket
import struct
import subprocess

import pytest

from tests.support.conditions import eventually, is_running
from tests.support.fleet import Fleet

COMMIT = "echo $$ >pid; cat >t && mv t db"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("cut")) as fleet:
        fleet.add_node("web")
        yield fleet


def start(box, folder, command, *flags, **options):
    options = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0, **options}
    return box.popen("strix", "run", *flags, "--cwd", folder, "--", command, **options)


def await_half(folder):
    eventually(lambda: (folder / "t").exists() and (folder / "t").read_text() == "half\n")
    return int((folder / "pid").read_text())


@pytest.mark.parametrize(
    ("victim", "trap"),
    [
        *((victim, "") for victim in ("hub", "strixd", "link", "client")),
        *((victim, "trap '' HUP TERM; ") for victim in ("hub", "client")),
    ],
)
def test_a_cut_input_is_not_committed(fleet, tmp_path, victim, trap):
    web = fleet.nodes["web"]
    fleet.await_online(web)
    flags = [] if victim == "hub" else ["--node", "web"]
    with start(fleet.hub, tmp_path, trap + COMMIT, *flags) as client:
        client.stdin.write(b"half\n")
        pid = await_half(tmp_path)
        kills = {"hub": fleet.hub.kill, "strixd": web.kill_strixd, "link": web.drop_link}
        kills.get(victim, client.kill)()
        assert client.wait()
        eventually(lambda: not is_running(pid))
    assert not (tmp_path / "db").exists()


def test_a_stdin_that_fails_is_no_eof(shared, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        near, far = socket.create_connection(server.getsockname()), server.accept()[0]
    with near, far, start(shared, tmp_path, COMMIT, stdin=near) as client:
        far.sendall(b"half\n")
        pid = await_half(tmp_path)
        far.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        far.close()
        assert (client.wait(), b"cannot read stdin" in client.stderr.read()) == (1, True)
        eventually(lambda: not is_running(pid))
    assert not (tmp_path / "db").exists()


def test_ctrl_c_reaches_the_command_before_the_eof_that_it_causes(shared, tmp_path):
    with start(shared, tmp_path, COMMIT) as client:
        client.stdin.write(b"half\n")
        await_half(tmp_path)
        client.send_signal(signal.SIGINT)
        client.stdin.close()
        assert client.wait() == 130
    assert not (tmp_path / "db").exists()


def test_a_nohup_job_that_was_given_no_input_outlives_the_run(shared, tmp_path):
    os.mkfifo(tmp_path / "gate")
    command = "trap '' HUP; echo $$ >pid; echo half >t; cat gate; touch done"
    with start(shared, tmp_path, command) as client:
        await_half(tmp_path)
        client.kill()
        client.wait()
        (tmp_path / "gate").write_text("")
        eventually((tmp_path / "done").exists)
