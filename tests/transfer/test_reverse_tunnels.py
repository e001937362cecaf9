"""A node listens, and the hub dials the one target."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from strixcore.engine.link.multiplexer import FIRST_WINDOW
from strixcore.formats import frames
from strixcore.limits import REVERSE_CONNECTIONS_PER_NODE
from strixcore.trust.identity import Identity
from tests.support import lying_node
from tests.support.conditions import eventually, need
from tests.support.relay import refused
from tests.support.servers import dial, echo, exchange, read_all, serving
from tests.support.sshd import free_port
from tests.transfer.test_tunnel_table import echoes_at
from tests.transfer.test_tunnels import many_descriptors

SAMPLE = Path(__file__).parents[1] / "fixtures/reverse-1/reverse-tunnels.json"


@pytest.fixture
def port():
    with serving(echo) as listening:
        yield listening


@pytest.fixture(autouse=True)
def _short_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def reverse(hub, local, remote=0, node="byssh", **more):
    return hub.add_tunnel(remote, node=node, local=local, reverse=True, **more)


def view(hub, tunnel):
    return next(each for each in hub.tunnels() if each.name == tunnel.name)


def is_reset(address):
    try:
        return not exchange(address, b"anyone there?")
    except OSError:
        return True


def test_it_carries_counts_and_is_gone_once_removed(fleet, hub, node, port):
    ends = ["--local", port, "--remote", 0, "--node", node]
    host, _, far = fleet.hub.strix("tunnels", "add", "--reverse", *ends).stdout.partition(":")
    address, data = (host, int(far)), random.Random(0).randbytes(100_000)
    assert exchange(address, data) == data
    [shown] = hub.tunnels()
    assert (shown.name, shown.reverse, shown.state) == (f"{node}-{port}", True, "listening")
    assert (shown.bytes_in, shown.bytes_out) == (len(data), len(data))
    with dial(address) as client:
        client.sendall(b"x")
        assert client.recv(1) == b"x"
        hub.remove_tunnel(shown.name)
        with pytest.raises(ConnectionResetError):
            client.recv(1)
    with pytest.raises(ConnectionRefusedError):
        dial(address)


def test_a_session_on_a_relay_node_reaches_redis_by_socket_and_by_port(fleet, hub, tmp_path):
    server = [need("redis-server"), "--port", "0", "--unixsocket", "redis.sock", "--save", ""]
    node, ask = fleet.nodes["relayed"], need("redis-cli")
    with subprocess.Popen(server, stdout=subprocess.DEVNULL) as redis:
        try:
            eventually((tmp_path / "redis.sock").exists)
            by_socket = reverse(hub, "redis.sock", "~/db.sock", "relayed")
            by_port = reverse(hub, "redis.sock", 0, "relayed").address[1]
            ran = fleet.run(node, f"{ask} -s db.sock set bird owl && {ask} -p {by_port} get bird")
            assert ran["text"].split() == ["OK", '"owl"']
        finally:
            redis.terminate()
    assert (node.home / "db.sock").stat().st_mode & 0o777 == 0o600
    by_socket.remove()
    assert not (node.home / "db.sock").exists()


def test_it_comes_back_after_a_drop_and_the_death_of_either_daemon(fleet, hub, port):
    node = fleet.nodes["byssh"]
    tunnels = reverse(hub, port), reverse(hub, port, "~/back.sock")
    os.symlink(node.home / "back.sock", "back.sock")

    def await_both():
        eventually(lambda: {each.state for each in hub.tunnels()} == {"listening"})
        assert exchange(tunnels[0].address, b"again") == b"again"
        assert echoes_at("back.sock")

    with dial(tunnels[0].address) as client, node.unreachable():
        with pytest.raises(ConnectionResetError):
            client.recv(1)
        eventually(lambda: view(hub, tunnels[0]).state == "offline")
        later = reverse(hub, port)
        assert later.state == "offline"
    await_both()
    assert not view(hub, later).remote.endswith(":0")
    before = node.pid("daemon.lock")
    node.kill_strixd()
    eventually(lambda: node.pid("daemon.lock") != before)
    await_both()
    fleet.hub.kill()
    fleet.hub.connect().close()
    await_both()


def test_a_bad_one_names_its_cause_and_is_not_kept(fleet, hub, port):
    (fleet.nodes["byssh"].home / "mine").write_text("kept")
    for code, changed in [
        ("port_in_use", {"remote": port}),
        ("path_in_use", {"remote": "~/mine"}),
        ("cannot_listen", {"remote": "/no/such/folder/x.sock"}),
        ("public_bind", {"remote": "0.0.0.0:0"}),
        ("public_bind", {"remote": "*:0"}),
        ("bad_argument", {"public": True}),
        ("bad_argument", {"node": "local"}),
        ("bad_address", {"local": 0}),
    ]:
        with refused(code):
            reverse(hub, **{"local": port, **changed})
    assert hub.tunnels() == []
    tunnel = reverse(hub, free_port())
    assert is_reset(tunnel.address)
    assert "refused" in view(hub, tunnel).last_error


def test_strix_itself_and_the_agent_are_refused_however_they_are_spelled(fleet, hub, port):
    home, own = fleet.hub.strix_home, hub.status().port
    os.symlink(home / "hub.sock", "soft.sock")
    os.link(home / "hub.sock", "hard.sock")
    hosts = ("", "localhost:", "LOCALHOST:", "127.1:", "2130706433:", "[::ffff:127.0.0.1]:")
    for target in (
        *(f"{host}{own}" for host in hosts),
        *(home / "hub.sock", home / "hub/../hub/keeper.sock", home / "hub/ssh/newest"),
        *("soft.sock", "hard.sock", fleet.nodes["relayed"].strix_home / "daemon.sock"),
        hub.add_tunnel(port, node="byssh").local,
        hub.add_tunnel(port, node="byssh", local="forward.sock").local,
        "ssh-XXXXXX/agent.77",
    ):
        with refused("forbidden_target"):
            reverse(hub, target)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind("keys")
        agent.listen()
        os.link("keys", "other-name")
        env = {**fleet.hub.env, "SSH_AUTH_SOCK": os.path.abspath("keys")}
        fleet.hub.strix("sessions", "list", env=env)
        for target in ("./keys", "./other-name"):
            with refused("forbidden_target"):
                reverse(hub, target)


def test_a_target_that_becomes_strixs_own_later_is_refused_at_each_dial(fleet, hub, port):
    taken_later = free_port()
    tunnels = [reverse(hub, target) for target in (taken_later, "soft.sock", "hard.sock")]
    hub.add_tunnel(port, node="relayed", local=taken_later)
    os.symlink(fleet.hub.strix_home / "hub.sock", "soft.sock")
    os.link(fleet.nodes["relayed"].strix_home / "daemon.sock", "hard.sock")
    for tunnel in tunnels:
        assert is_reset(tunnel.address)
        shown = view(hub, tunnel)
        assert "Strix's own" in shown.last_error
        assert (shown.bytes_in, shown.bytes_out) == (0, 0)


def test_all_that_a_node_may_have_open_work_and_more_are_reset(hub, port):
    tunnel = reverse(hub, port)
    with many_descriptors(), contextlib.ExitStack() as stack:
        clients = [
            stack.enter_context(dial(tunnel.address)) for _ in range(REVERSE_CONNECTIONS_PER_NODE)
        ]
        eventually(lambda: view(hub, tunnel).connections == len(clients))
        assert all(is_reset(tunnel.address) for _ in range(20))
        assert str(len(clients)) in view(hub, tunnel).last_error
        for number, client in enumerate(clients):
            client.sendall(b"%d" % number)
            client.shutdown(socket.SHUT_WR)
        assert [int(read_all(client)) for client in clients] == list(range(len(clients)))
    assert exchange(tunnel.address, b"room") == b"room"


def test_a_node_that_invents_connections_gets_only_its_share_of_the_target(hub, tmp_path):
    def more_than_a_window(connection):
        connection.sendall(bytes(FIRST_WINDOW + 1))
        # A close with bytes unread would be a reset.
        read_all(connection)

    def says(result, more=b""):
        (tmp_path / "reply").write_bytes(frames.pack_reply({"result": result}) + more)

    command = [sys.executable, lying_node.__file__, str(tmp_path)]
    route = {"destination": "liar", "sshCommand": command, "remoteCommand": ""}
    says({"port": -1})
    (tmp_path / "stay").touch()
    hub.call("nodes_add_ssh", name="liar", nodeId=Identity(tmp_path / "key").id, route=route)
    with many_descriptors(), contextlib.ExitStack() as stack:
        stack.callback(hub.remove_node, "liar")
        port = stack.enter_context(serving(more_than_a_window))
        with refused("bad_reply"):
            reverse(hub, port, node="liar")
        says({"port": 4242, "local": "1", "remote": "0.0.0.0:1"}, b"." * 10_000)
        tunnel = reverse(hub, port, node="liar")
        assert (tunnel.local, tunnel.remote) == (str(port), "127.0.0.1:4242")
        eventually(lambda: "were reset" in (view(hub, tunnel).last_error or ""))
        assert view(hub, tunnel).connections == REVERSE_CONNECTIONS_PER_NODE
    assert hub.tunnels() == []


def test_a_released_node_is_too_old(old_node, port):
    with refused("node_too_old"):
        reverse(old_node.library, port, node="old")
    with refused("node_too_old"):
        old_node.library.set_node("old", forward_agent=True)


def test_a_released_hub_leaves_stored_ones_alone(sandbox, released):
    (sandbox.strix_home / "hub").mkdir(parents=True)
    shutil.copy(SAMPLE, sandbox.strix_home / "hub")
    with released.hub_in(sandbox):
        assert sandbox.call("tunnels_list") == {"tunnels": []}
        sandbox.call("tunnels_add", kind="tcp", local="0", remote="1", nodeId="local", name="db")
    listed = {each["name"]: each for each in sandbox.call("tunnels_list")["tunnels"]}
    assert {name: each["reverse"] for name, each in listed.items()} == (
        {"db": False, "db-2": True, "cache": True}
    )
    assert listed["cache"]["local"] == json.loads(SAMPLE.read_text())["tunnels"][1]["local"]
