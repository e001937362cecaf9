"""Nodes that are reached through a real OpenSSH server."""

import json
import shlex
import subprocess

import pytest

from strixcore.errors import StrixError
from tests.support.conditions import eventually, need
from tests.support.relay import refused
from tests.support.sandbox import BIN
from tests.support.sshd import Sshd


@pytest.fixture
def web(fleet):
    return fleet.new_node("web")


@pytest.fixture
def sshd(web, tmp_path):
    with Sshd(tmp_path / "sshd", web.env) as server:
        yield server


def add(fleet, node, sshd, *flags, host="direct", **options):
    route = ("--ssh", host, "--ssh-command", sshd.ssh_command)
    result = fleet.hub.json("nodes", "add", node.name, *route, *flags, **options)
    node.node_id = result.get("nodeId")
    return result


def test_one_command_pairs_a_machine_behind_a_jump_host_and_a_chatty_shell(fleet, web, sshd):
    (web.home / ".bashrc").write_text("echo 'Welcome!'; printf 'no newline'\n")
    added = add(fleet, web, sshd, host="jumped")
    assert (added["name"], added["online"], added["via"]) == ("web", True, "ssh")
    assert fleet.run(web, "echo $HOME")["text"] == f"{web.home}\n"
    assert not (fleet.hub.strix_home / "account.json").exists()

    session = fleet.hub.call("sessions_spawn", nodeId="web", name="kept")
    web.kill_strixd()
    fleet.hub.kill()
    assert fleet.hub.call("sessions_get", uuid="kept")["shellPid"] == session["shellPid"]


def test_adding_a_machine_under_a_second_name_says_that_it_is_renamed(fleet, web, sshd):
    add(fleet, web, sshd)
    route = ("--ssh", "direct", "--ssh-command", sshd.ssh_command)
    assert "was paired as web" in fleet.hub.strix("nodes", "add", "www", *route).stderr
    assert [node["name"] for node in fleet.hub.call("nodes_list")["nodes"]] == ["www"]


def test_strixd_is_found_in_local_bin_and_then_run_by_its_whole_path(fleet, web, tmp_path):
    strixd = web.home / ".local/bin/strixd"
    with Sshd(tmp_path / "sshd", {**web.env, "PATH": "/usr/bin:/bin"}) as sshd:
        failed = add(fleet, web, sshd, "--remote-command", "no-such-strixd", status=1)
        assert failed["error"]["code"] == "strixd_missing"
        strixd.parent.mkdir(parents=True)
        strixd.symlink_to(BIN / "strixd")
        assert add(fleet, web, sshd)["online"]
    [record] = json.loads((fleet.hub.strix_home / "hub/nodes.json").read_text())["nodes"]
    assert record["ssh"]["remoteCommand"] == str(strixd)


def test_a_reconnect_never_prompts_and_uses_the_latest_callers_agent(fleet, web, sshd, tmp_path):
    asked = tmp_path / "asked"
    askpass = tmp_path / "askpass"
    askpass.write_text(f"#!/bin/sh\ntouch {asked}\n")
    askpass.chmod(0o755)
    fleet.hub.env.update(SSH_ASKPASS=str(askpass), SSH_ASKPASS_REQUIRE="force")
    add(fleet, web, sshd)

    socket = tmp_path / "agent"
    with_agent = {**fleet.hub.env, "SSH_AUTH_SOCK": str(socket)}
    command = [need("ssh-agent"), "-D", "-a", socket]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as agent:
        try:
            eventually(socket.exists)
            subprocess.run([need("ssh-add"), "-q", sshd.key], env=with_agent, check=True)
            lock = ["ssh-keygen", "-q", "-p", "-a1", "-P", "", "-N", "a passphrase", "-f", sshd.key]
            subprocess.run(lock, check=True, capture_output=True)
            web.kill_strixd()
            fleet.await_cause(web, "Permission denied")
            assert not asked.exists()

            fleet.hub.strix("nodes", "list", env=with_agent)
            fleet.await_online(web)
        finally:
            agent.terminate()


def test_a_users_forwards_and_shared_connections_stay_out_of_the_link(fleet, web, sshd):
    with sshd.config.open("a") as config:
        config.write(
            "  ControlMaster auto\n  RequestTTY force\n  RemoteCommand false\n"
            f"  ExitOnForwardFailure yes\n  LocalForward 127.0.0.1:{sshd.port} 127.0.0.1:1\n"
        )
    assert add(fleet, web, sshd, host="shared-0")["online"]
    assert not (sshd.folder / "shared-0").exists()


def test_a_failed_login_adds_nothing_and_shows_what_ssh_said(fleet, web, sshd):
    sshd.key.unlink()
    route = ("--ssh", "direct", "--ssh-command", sshd.ssh_command)
    said = fleet.hub.strix("nodes", "add", "web", *route, status=1).stderr
    assert "Permission denied" in said
    assert "check that `ssh direct` works" in said
    assert fleet.hub.call("nodes_list") == {"nodes": [], "pending": []}


def test_a_machine_with_a_new_key_is_not_trusted_until_it_is_added_again(fleet):
    web = fleet.add_node()
    old_id = web.node_id
    (web.strix_home / "strixd.key").unlink()
    web.kill_strixd()
    fleet.await_cause(web, "if its key was replaced")
    with refused("node_offline"):
        fleet.run(web, "true")

    fleet.pair_over_ssh(web)
    assert [node["nodeId"] for node in fleet.hub.call("nodes_list")["nodes"]] == [web.node_id]
    assert web.node_id != old_id


@pytest.mark.parametrize(
    ("name", "destination", "ssh", "code"),
    [
        ("ab", "host", "true", "bad_name"),
        ("local", "host", "true", "bad_name"),
        ("a:b/c", "host", "true", "bad_name"),
        ("new\x1b[2J", "host", "true", "bad_name"),
        ("web", "elsewhere", "true", "name_taken"),
        ("new", "-oProxyCommand=true", "true", "bad_destination"),
        ("new", "", "true", "bad_destination"),
        ("new", "host", "true 'open", "bad_ssh_command"),
        ("new", "host", "no-such-ssh", "ssh_missing"),
        ("new", "host", "true", "ssh_failed"),
    ],
)
def test_a_bad_name_or_route_is_refused(shared_fleet, name, destination, ssh, code):
    with shared_fleet.hub.library() as hub:
        with pytest.raises(StrixError) as caught:
            hub.add_ssh_node(name, destination, ssh_command=ssh)
        assert caught.value.code == code
        assert [node.name for node in hub.nodes().nodes] == ["web"]


def test_the_library_adds_and_removes_a_node_whose_sessions_go_on(fleet, web):
    stand_in = shlex.quote(str(web.stand_in_for_ssh()))
    with fleet.hub.library() as hub:
        added = hub.add_ssh_node("web", "host", ssh_command=stand_in)
        session = hub.spawn("sleep 300", node=added.node_id[:6])
        assert hub.remove_node("web").removed
        assert hub.nodes().nodes == []
        with refused("session_not_found"):
            session.view()
        eventually(lambda: not web.ask("strixd_status")["connectedPeers"])
    [term] = json.loads(web.strixd("terms", "list", "--json").stdout)["sessions"]
    assert (term["uuid"], term["liveness"]) == (session.uuid, "live")
