"""Adding, storing and removing tunnels, and who may."""

import socket

import pytest

from strixcore.client.places import parse_listener, parse_place
from strixcore.formats.addresses import Address, parse_endpoint
from tests.support.conditions import need
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.relay import refused
from tests.support.servers import dial, echo, exchange, read_all, serving


@pytest.fixture
def port():
    with serving(echo) as listening:
        yield listening


def echoes_at(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        client.sendall(b"hello")
        client.shutdown(socket.SHUT_WR)
        return read_all(client) == b"hello"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Sockets get short, relative paths."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_ends_are_read_as_people_write_them(here):
    assert [parse_endpoint(text, "x") for text in ("80", " 80 ", ":80", "db:80", "[::1]:80")] == [
        *[Address(None, 80)] * 3,
        Address("db", 80),
        Address("::1", 80),
    ]
    for text in ("", "65536", "-1", "::1:80", "db", "db:", "http://db:80", "٨٠", "a.sock", "/\0"):
        with refused("bad_address"):
            parse_endpoint(text, "x")
    assert parse_listener("./a", None) == {"kind": "unix", "local": f"{here}/a"}
    assert parse_listener(80, "unix") == {"kind": "unix", "local": "80"}
    assert [parse_place(text) for text in ("web:a:b", "web:", "./a:b", "local:a/")] == [
        {"nodeId": "web", "path": "a:b"},
        {"nodeId": "web", "path": "~"},
        {"path": f"{here}/./a:b"},
        {"path": f"{here}/a/"},
    ]


def test_a_bad_tunnel_names_its_cause_and_is_not_kept(hub, port, here):
    first = hub.add_tunnel(port, node="byssh", name="first")
    for code, changed in [
        ("name_taken", {"name": "first"}),
        ("bad_name", {"name": "a\x1bb"}),
        ("port_in_use", {"local": port}),
        ("port_in_use", {"local": first.local}),
        ("cannot_listen", {"local": here / "missing/a.sock"}),
        ("bad_address", {"local": here / "a.sock", "kind": "tcp"}),
        ("bad_address", {"kind": "unix"}),
        ("bad_address", {"local": "example.invalid:80"}),
        ("bad_address", {"remote": 0}),
        ("node_not_found", {"node": "nobody"}),
    ]:
        with refused(code):
            hub.add_tunnel(**{"remote": port, "node": "byssh", **changed})
    with refused("tunnel_not_found") as caught:
        hub.remove_tunnel("frist")
    assert "did you mean first" in caught.value.message
    names = [hub.add_tunnel(port, node="byssh").name for _ in range(2)]
    assert names == [f"byssh-{port}", f"byssh-{port}-2"]
    assert [tunnel.name for tunnel in hub.tunnels()] == ["first", *names]


def test_a_file_at_a_sockets_path_is_never_removed(hub, port, here):
    (here / "file").write_text("mine")
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("stale")
    for name in ("file", "stale"):
        with refused("path_in_use"):
            hub.add_tunnel(port, node="byssh", local=here / name)
    hub.add_tunnel(port, node="byssh", local=here / "ours").remove()
    with hub.add_tunnel(port, node="byssh", local=here / "taken over"):
        (here / "taken over").unlink()
        (here / "taken over").write_text("mine")
    assert sorted(path.name for path in here.iterdir()) == ["file", "stale", "taken over"]


def test_tunnels_come_back_after_a_kill_and_say_why_if_they_cannot(sandbox, port, here):
    with sandbox.library() as hub:
        wanted = [0, 0, here / "stale", here / "replaced"]
        kept, taken, _, _ = (hub.add_tunnel(port, node="local", local=each) for each in wanted)
        sandbox.kill()
        (here / "replaced").unlink()
        (here / "replaced").write_text("mine")
        with socket.create_server(taken.address):
            sandbox.call("hub_status")
            assert exchange(kept.address, b"x") == b"x"
            assert echoes_at("stale")
            states = [(each.state, "already" in (each.last_error or "")) for each in hub.tunnels()]
            assert states == [("listening", False), ("failed", True)] * 2
        assert hub.tunnels()[1].state == "listening"
        assert exchange(taken.address, b"x") == b"x"
    sandbox.strix("hub", "stop")
    assert not (here / "stale").exists()
    assert (here / "replaced").read_text() == "mine"


def test_a_damaged_file_is_named_and_left_alone(sandbox, port):
    (stored := sandbox.strix_home / "hub/tunnels.json").parent.mkdir(parents=True)
    stored.write_text('{"tunnels": [')
    with sandbox.library() as hub:
        with refused("damaged_file"):
            hub.add_tunnel(port, node="local")
        assert stored.read_text() == '{"tunnels": ['
        stored.unlink()
        assert exchange(hub.add_tunnel(port, node="local").address, b"x") == b"x"


def test_the_cli_adds_lists_and_removes_and_a_node_takes_its_tunnels_along(tmp_path, port):
    with Fleet(tmp_path) as fleet:
        fleet.add_node("web")
        strix, add = fleet.hub.strix, ["tunnels", "add", "--local", "0", "--remote", port]
        host, _, picked = strix(*add, "--node", "web").stdout.strip().partition(":")
        strix(*add, "--node", "local", "--name", "near")
        with dial((host, picked)) as client:
            client.sendall(b"x")
            assert client.recv(1) == b"x"
            row = strix("tunnels", "list").stdout.splitlines()[1].split()
            assert row[:6] == [
                f"web-{port}",
                f"{host}:{picked}",
                "web",
                str(port),
                "listening",
                "1",
            ]
            fleet.hub.call("nodes_remove", nodeId="web")
            with pytest.raises(ConnectionResetError):
                client.recv(1)
        assert "web" not in (fleet.hub.strix_home / "hub/tunnels.json").read_text()
        assert fleet.hub.json("tunnels", "remove", "near") == {"removed": True}
        assert fleet.hub.json("tunnels", "list") == {"tunnels": []}


def test_only_the_unix_socket_may_listen_beyond_loopback(fleet, hub, port):
    agent = McpClient(fleet.hub)
    for local in ("0.0.0.0:0", "*:0", "[::]:0"):
        wanted = {"kind": "tcp", "local": local, "remote": str(port), "nodeId": "byssh"}
        assert "public_bind" in agent.failure("tunnels_add", **wanted)
        assert "socket_only" in agent.failure("tunnels_add", **wanted, public=True)
        with refused("public_bind"):
            hub.call("tunnels_add", wanted)


def test_the_cli_listens_beyond_loopback_with_public(unshared):
    add = "strix tunnels add --node local --local 0.0.0.0:8080 --remote 80"
    done = unshared(
        "--map-root-user --net", f"{need('ip')} link set lo up; {add}; echo $?; {add} --public"
    )
    assert done.stdout == "1\n0.0.0.0:8080\n", done.stderr


def test_a_token_needs_the_listeners_machine_and_the_node(fleet, hub, port):
    def client(name, *flags):
        return McpClient(fleet.hub, fleet.hub.json("tokens", "add", name, *flags)["token"])

    wanted = {"kind": "tcp", "local": "0", "remote": str(port), "nodeId": "byssh"}
    both = client("both", "--node", "local", "--node", "byssh")
    added = both.call("tunnels_add", **wanted)
    for machine in ("local", "byssh"):
        one = client(f"only-{machine}", "--node", machine)
        assert "node_not_allowed" in one.failure("tunnels_add", **wanted)
        assert "node_not_allowed" in one.failure("tunnels_remove", name=added["name"])
        assert one.call("tunnels_list") == {"tunnels": []}
    assert both.call("tunnels_list") == {"tunnels": [added]}
    assert both.call("tunnels_remove", name=added["name"]) == {"removed": True}
