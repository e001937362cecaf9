"""Real clients and servers through tunnels, over a relay and over ssh."""

import contextlib
import hashlib
import http.server
import queue
import random
import resource
import socket
import subprocess

import pytest
from wsproto import ConnectionType, WSConnection, events

from tests.support.conditions import eventually, missing, need
from tests.support.servers import dial, echo, exchange, read_all, serving
from tests.support.trees import write_noise

MIB = 2**20


def view(hub):
    (only,) = hub.tunnels()
    return only


def test_curl_fetches_from_an_http_server(hub, node, tmp_path):
    page = write_noise(tmp_path / "page", 2).read_bytes()

    def serve_files(connection):
        http.server.SimpleHTTPRequestHandler(connection, ("", 0), None, directory=tmp_path)

    with serving(serve_files) as port, hub.add_tunnel(port, node=node) as tunnel:
        curl = [need("curl"), "-sS", "--noproxy", "*", f"http://{tunnel.local}/page"]
        assert subprocess.run(curl, capture_output=True, check=True).stdout == page
        eventually(lambda: view(hub).connections == 0)
        assert view(hub).bytes_in > len(page) > 1000 > view(hub).bytes_out > 0
    assert hub.tunnels() == []
    with pytest.raises(ConnectionRefusedError):
        dial(tunnel.address)


def websocket_events(connection, protocol):
    while data := connection.recv(65_536):
        protocol.receive_data(data)
        yield from protocol.events()


def test_a_websocket_talks_both_ways(hub, node):
    def shout(connection):
        server = WSConnection(ConnectionType.SERVER)
        for event in websocket_events(connection, server):
            if isinstance(event, events.Request):
                connection.sendall(server.send(events.AcceptConnection()))
            else:
                connection.sendall(server.send(events.TextMessage(event.data.upper())))

    client = WSConnection(ConnectionType.CLIENT)
    with serving(shout) as port, dial(hub.add_tunnel(port, node=node).address) as connection:
        heard = websocket_events(connection, client)
        connection.sendall(client.send(events.Request(host="localhost", target="/")))
        assert isinstance(next(heard), events.AcceptConnection)
        for word in ("one", "two"):
            connection.sendall(client.send(events.TextMessage(word)))
            assert next(heard).data == word.upper()


def test_redis_cli_reaches_redis_on_a_unix_socket(fleet, hub, node, tmp_path):
    def ask(*words):
        return subprocess.check_output([need("redis-cli"), *words], cwd=tmp_path, text=True)

    home = fleet.nodes[node].home
    server = [need("redis-server"), "--port", "0", "--unixsocket", "redis.sock", "--save", ""]
    with subprocess.Popen(server, cwd=home, stdout=subprocess.DEVNULL) as redis:
        try:
            eventually((home / "redis.sock").exists)
            ends = ["--local", "here.sock", "--remote", "~/redis.sock"]
            fleet.hub.strix("tunnels", "add", "--kind", "unix", *ends, "--node", node, cwd=tmp_path)
            assert (tmp_path / "here.sock").stat().st_mode & 0o777 == 0o600
            assert ask("-s", "here.sock", "set", "bird", "owl") == "OK\n"
            by_port = hub.add_tunnel("~/redis.sock", node=node)
            assert ask("-p", str(by_port.address[1]), "get", "bird") == "owl\n"
        finally:
            redis.terminate()


def test_ipv6_works_at_both_ends_and_a_bare_port_tries_it(hub):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        missing("IPv6 on loopback")
    with serving(echo, "::1") as port:
        for remote in (f"[::1]:{port}", port):
            tunnel = hub.add_tunnel(remote, node="relayed", local="[::1]:0")
            assert tunnel.local.startswith("[::1]:")
            assert exchange(tunnel.address, b"six") == b"six"


def test_500_connections_at_once_carry_their_own_data(hub, node):
    def answer(connection):
        connection.sendall(read_all(connection)[::-1])

    payloads = [random.Random(number).randbytes(16_000 + number) for number in range(500)]
    # Servers' and clients' sockets together would pass a soft limit of 1,024 descriptors.
    with many_descriptors(), serving(answer) as port, contextlib.ExitStack() as stack:
        address = hub.add_tunnel(port, node=node).address
        clients = [stack.enter_context(dial(address)) for _ in payloads]
        for client, payload in zip(clients, payloads, strict=True):
            client.sendall(payload)
        eventually(lambda: view(hub).connections == 500)
        for client in clients:
            client.shutdown(socket.SHUT_WR)
        assert [read_all(client)[::-1] for client in clients] == payloads
    eventually(lambda: view(hub).connections == 0)
    assert view(hub).bytes_in == view(hub).bytes_out == sum(map(len, payloads))


@contextlib.contextmanager
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("size", [0, 3 * MIB])
def test_an_answer_arrives_after_the_client_has_stopped_sending(hub, node, size):
    def digest(connection):
        connection.sendall(hashlib.sha256(read_all(connection)).digest() * 50_000)

    question = random.Random(0).randbytes(size)
    with serving(digest) as port, hub.add_tunnel(port, node=node) as tunnel:
        assert exchange(tunnel.address, question) == hashlib.sha256(question).digest() * 50_000


def test_a_client_goes_on_sending_after_the_server_has_stopped(hub):
    received = queue.Queue()

    def greet(connection):
        connection.sendall(b"hello")
        connection.shutdown(socket.SHUT_WR)
        received.put(read_all(connection))

    with serving(greet) as port, dial(hub.add_tunnel(port, node="relayed").address) as client:
        assert read_all(client) == b"hello"
        client.sendall(b"late" * 300_000)
    assert received.get(timeout=30) == b"late" * 300_000


def test_a_refusal_is_heard_by_a_client_that_is_still_uploading(hub):
    def refuse(connection):
        connection.recv(1)
        connection.sendall(b"413")

    with serving(refuse) as port, hub.add_tunnel(port, node="byssh") as tunnel:
        for _ in range(30):
            with dial(tunnel.address) as client:
                with contextlib.suppress(ConnectionError):
                    client.sendall(bytes(3 * MIB))
                assert client.recv(3) == b"413"


def test_a_stalled_download_holds_back_its_server_and_nothing_else(hub, node):
    stalled_at = queue.Queue()

    def flood(connection):
        sent = 0
        connection.settimeout(1)
        with contextlib.suppress(TimeoutError):
            while sent < 256 * MIB:
                sent += connection.send(bytes(MIB))
        stalled_at.put(sent)

    with serving(flood) as port, dial(hub.add_tunnel(port, node=node).address) as client:
        sent = stalled_at.get(timeout=60)
        # The kernel's buffers for two sockets at each end, and one stream's window.
        assert sent < 64 * MIB
        session = hub.spawn(cwd="/", node=node, command="tr a-z A-Z")
        session.send("typed", submit=True)
        assert session.wait(pattern="TYPED", timeout=30).reason == "matched"
        session.kill()
        assert len(read_all(client)) == sent


def drop_relay(fleet):
    fleet.relay.restart()


def drop_ssh(fleet):
    fleet.nodes["byssh"].drop_link()


def kill_node(fleet):
    fleet.nodes["byssh"].kill_strixd()


def kill_hub(fleet):
    fleet.hub.kill()
    fleet.hub.call("hub_status")


def stop_hub(fleet):
    fleet.hub.strix("hub", "restart")


@pytest.mark.parametrize("fault", [drop_relay, drop_ssh, kill_node, kill_hub, stop_hub])
def test_a_cut_connection_is_reset_at_both_ends_and_the_next_one_works(fleet, hub, fault):
    endings = queue.Queue()

    def echo_and_tell(connection):
        try:
            echo(connection)
            endings.put("complete")
        except ConnectionResetError:
            endings.put("reset")

    with serving(echo_and_tell) as port:
        tunnel = hub.add_tunnel(port, node="relayed" if fault is drop_relay else "byssh")
        with dial(tunnel.address) as client:
            client.sendall(b"x")
            assert client.recv(1) == b"x"
            fault(fleet)
            with pytest.raises(ConnectionResetError):
                client.recv(1)
            assert endings.get(timeout=30) == "reset"
        eventually(lambda: view(hub).state == "listening")
        assert exchange(tunnel.address, b"again") == b"again"
        assert endings.get(timeout=30) == "complete"


def test_a_server_that_is_not_there_resets_the_client_and_shows_as_the_last_error(hub, node):
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        remote = f"127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        with pytest.raises(ConnectionResetError):
            read_all(dial(hub.add_tunnel(remote, node=node).address))
    assert view(hub).last_error.startswith(f"{remote}: Connection refused")


def test_a_tunnel_shows_that_its_node_is_away(fleet, hub):
    with serving(echo) as port, dial(hub.add_tunnel(port, node="byssh").address) as client:
        client.sendall(b"x")
        assert client.recv(1) == b"x"
        with fleet.nodes["byssh"].unreachable():
            eventually(lambda: view(hub).state == "offline")
            assert "the link dropped" in eventually(lambda: view(hub).last_error)
        eventually(lambda: view(hub).state == "listening")
        assert view(hub).last_error is None
