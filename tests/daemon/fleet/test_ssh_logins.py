"""The hub never logs in so often, or so many times at once, that a server would ban its user."""

import contextlib
import json
import subprocess
import time

import pytest

from strixcore.errors import StrixError
from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import QUICK_LINKS, Fleet
from tests.support.page_socket import PageSocket
from tests.support.relay import refused
from tests.support.sshd import Sshd


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path, env=QUICK_LINKS) as made:
        yield made


@pytest.fixture
def web(fleet, tmp_path):
    node = fleet.new_node("web")
    with Sshd(tmp_path / "sshd", node.env) as node.sshd:
        route = ("--ssh", "direct", "--ssh-command", f"{node.sshd.ssh_command} -q")
        node.node_id = fleet.hub.json("nodes", "add", "web", *route)["nodeId"]
        yield node


def failed_logins(node):
    return (node.sshd.folder / "sshd.log").read_text().count("[preauth]")


def look_at_the_fleet(fleet, seconds):
    """Long enough for several of the usual retries."""
    end = time.monotonic() + seconds
    with PageSocket.enter(fleet.hub) as page, fleet.hub.library() as hub, hub.watch():
        while time.monotonic() < end:
            fleet.hub.call("sessions_list_all_nodes")
            fleet.hub.call("nodes_list")
            assert page.call("sessions_list", nodeId="web")["error"]["code"] == "node_offline"
            time.sleep(0.1)


@contextlib.contextmanager
def ssh_agent(fleet, socket):
    fleet.hub.env["SSH_AUTH_SOCK"] = str(socket)
    with subprocess.Popen([need("ssh-agent"), "-Da", socket], stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists)
            fleet.hub.strix("nodes", "list")
            yield
        finally:
            agent.terminate()


def test_a_refused_key_is_tried_again_only_once_the_agent_has_another(fleet, web, tmp_path):
    key = web.sshd.key.rename(tmp_path / "put_away")
    with ssh_agent(fleet, tmp_path / "agent"):
        web.kill_strixd()
        fleet.await_cause(web, "Permission denied")
        look_at_the_fleet(fleet, 1.5)
        assert eventually(lambda: failed_logins(web)) == 1

        subprocess.run([need("ssh-add"), "-q", key], env=fleet.hub.env, check=True)
        log = web.sshd.folder / "sshd.log"
        logins = log.read_text().count("Accepted")
        eventually(lambda: log.read_text().count("Accepted") > logins)
        fleet.await_online(web)


def test_a_refused_host_key_is_tried_again_when_the_node_is_asked_for(fleet, web):
    known = web.sshd.folder / "known_hosts"
    right = known.read_text()
    known.write_text(f"sandbox {web.sshd.key.with_suffix('.pub').read_text()}")
    web.kill_strixd()
    fleet.await_cause(web, "Host key verification failed")
    known.write_text(right)
    look_at_the_fleet(fleet, 1)
    assert not fleet.view(web)["online"]

    with contextlib.suppress(StrixError):
        # On a busy machine the login outlasts the call's shortened wait.
        fleet.hub.call("sessions_list", nodeId="web")
    fleet.await_online(web)


def test_asking_without_end_backs_off(fleet, web):
    web.sshd.key.unlink()
    web.kill_strixd()
    fleet.await_cause(web, "Permission denied")
    end = time.monotonic() + 2.5
    while time.monotonic() < end:
        with refused("node_offline") as caught:
            fleet.hub.call("sessions_spawn", nodeId="web")
        time.sleep(0.05)
    assert 2 <= eventually(lambda: failed_logins(web) > 1 and failed_logins(web)) <= 4
    assert "Permission denied" in caught.value.message


def test_eight_dial_at_once_and_dead_hosts_do_not_keep_out_a_live_one(fleet, tmp_path):
    web, dials = fleet.add_node(), tmp_path / "dials"
    fleet.hub.strix("hub", "stop")
    dials.mkdir()
    (hang := tmp_path / "hang").write_text(f"#!/bin/sh\n: > {dials}/$$\nexec sleep 60\n")
    hang.chmod(0o755)
    stored = json.loads((path := fleet.hub.strix_home / "hub/nodes.json").read_text())
    route = {**stored["nodes"][0]["ssh"], "sshCommand": [str(hang)]}
    stored["nodes"][:0] = [{"nodeId": c * 26, "name": c * 3, "ssh": route} for c in "abcdefghijkl"]
    path.write_text(json.dumps(stored))
    counts = []

    def online():
        view = fleet.view(web)
        counts.append(sum(is_running(int(dial.name)) for dial in list(dials.iterdir())))
        return view["online"]

    eventually(online)
    # One that gave way may not have exited yet.
    assert 4 <= sorted(counts)[len(counts) // 2] <= 8
