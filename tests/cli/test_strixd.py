"""The `strixd` command, as someone at the node uses it."""

import json
import os
import pty
import stat
import subprocess

import pytest

from tests.support.conditions import eventually
from tests.support.fleet import NodeBox
from tests.support.relay import Relay

ONLY_FILES = ("--init", "--no-service", "--no-copy")


@pytest.fixture
def node(tmp_path):
    with NodeBox(tmp_path / "node", "node") as box:
        yield box


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with Relay(tmp_path_factory.mktemp("relay")) as running:
        yield running


def stored(node):
    return json.loads((node.strix_home / "strixd.json").read_text())


def test_init_makes_private_files_and_keeps_the_key(node):
    first = json.loads(node.strixd("--json", *ONLY_FILES).stdout)
    again = json.loads(node.strixd(*ONLY_FILES, "--force", "--no-account", "--json").stdout)
    assert first["nodeId"] == again["nodeId"]
    for name, mode in (("", 0o700), ("strixd.key", 0o600), ("strixd.json", 0o600)):
        assert stat.S_IMODE((node.strix_home / name).stat().st_mode) == mode


def test_init_signs_in_at_a_terminal_and_leaves_a_relay_only_when_told_to(node, relay):
    assert "--no-account" in node.strixd(*ONLY_FILES, "--relay", relay.url, status=2).stderr

    keyboard, terminal = pty.openpty()
    piped = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with node.popen("strixd", *ONLY_FILES, "--relay", relay.url, **piped) as init:
        os.write(keyboard, f"{(email := relay.new_email())}\n".encode())
        os.write(keyboard, f"{relay.code_for(email)}\n".encode())
        shown, asked = init.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert "Account email: " in asked
    assert "Enter code: " in asked
    assert "Node registered (free plan)" in shown
    assert stored(node)["token"] not in shown + asked

    node.strixd(*ONLY_FILES, "--relay", relay.url)
    elsewhere = (*ONLY_FILES, "--no-account", "--relay", "wss://relay.example.com")
    assert "--force" in node.strixd(*elsewhere, status=2).stderr
    assert stored(node)["email"] == email
    node.strixd(*elsewhere, "-y")
    assert (stored(node)["relay"], stored(node)["token"]) == ("wss://relay.example.com:443", None)


def test_run_stays_in_the_foreground_and_its_sessions_outlive_it(node):
    assert "strixd run" in node.strixd("status", status=5).stderr
    with node.popen("strixd", "run", stderr=subprocess.DEVNULL) as running:
        eventually((node.strix_home / "daemon.sock").exists)
        status = json.loads(node.strixd("status", "--json").stdout)
        assert (status["pid"], status["relay"], status["relayError"]) == (running.pid, None, None)
        session = node.ask("sessions_spawn", cwd="/", name="build")
        node.strixd("stop")
        assert running.wait() == 0
    node.start_strixd()
    assert "build" in node.strixd("terms", "list").stdout
    assert node.ask("sessions_get", uuid="build")["shellPid"] == session["shellPid"]


def test_damaged_settings_are_reported_and_left_alone(node):
    node.strixd(*ONLY_FILES)
    (node.strix_home / "strixd.json").write_text(damaged := '{"relay": ')
    for command in ((*ONLY_FILES, "--force"), ("login",), ("logout",), ("pair", "A" * 12)):
        assert "strixd.json is not valid" in node.strixd(*command, status=1).stderr
    # A hub that comes by ssh needs nothing from that file.
    node.strixd("stdio", "--enrol", "a" * 26)
    assert "strixd.json is not valid" in node.strixd("status").stderr
    assert (node.strix_home / "strixd.json").read_text() == damaged


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ((), 2, "needs --init or a command"),
        (("pair", "123"), 1, "XXXX-XXXX-XXXX"),
        (("peers", "remove", "x"), 1, "strixd peers list"),
        ((*ONLY_FILES, "--relay", "ftp://x"), 1, "wss://HOST:PORT"),
    ],
)
def test_a_mistake_is_explained(node, words, status, said):
    assert said in node.strixd(*words, status=status).stderr
