"""The hub's port, as an HTTP client meets it."""

import contextlib
import http.client
import json
import select
import socket

import pytest

from strixcore.limits import MESSAGE_BYTES, STRANGERS
from tests.support.conditions import eventually
from tests.support.mcp import McpClient, request, tool_call

PING = request("ping")


@pytest.fixture(scope="module")
def client(shared):
    return McpClient(shared)


@pytest.fixture
def bystander(client):
    """A keep-alive client that must notice nothing of the test."""
    connection = http.client.HTTPConnection("127.0.0.1", client.port, timeout=60)

    def ping():
        connection.request("POST", "/mcp", json.dumps(PING), client.headers)
        assert json.load(connection.getresponse())["result"] == {}

    ping()
    first_socket = connection.sock
    yield ping
    ping()
    assert connection.sock is first_socket
    connection.close()


def status_on(connection):
    with connection:
        return int(connection.recv(4096).split()[1])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost:1", "LOCALHOST:7843", "[::1]:80"])
def test_a_loopback_host_with_any_port_passes(client, host):
    assert client.post(PING, {"Host": host, "Origin": f"http://{host}"}).status == 200


@pytest.mark.parametrize(
    "host", ["example.test", "127.0.0.1.example.test", "localhost:1@example.test", "0.0.0.0", ""]
)
def test_another_host_is_refused_before_the_token_is_looked_at(client, host):
    for token in (client.headers, {"Authorization": None}):
        answer = client.post(PING, {"Host": host, **token})
        assert (answer.status, answer.json["error"]["code"]) == (403, "bad_host")


@pytest.mark.parametrize("origin", ["http://example.test", "null", "http://127.0.0.1:1", ""])
def test_a_foreign_origin_is_refused_even_with_the_token(client, origin):
    answer = client.post(PING, {"Origin": origin})
    assert (answer.status, answer.json["error"]["code"]) == (403, "bad_origin")


@pytest.mark.parametrize("form", [None, "Bearer", "Bearer {}x", "Basic {}", "{}", "Bearer é"])
def test_without_the_token_the_answer_gives_the_remedy(client, form):
    answer = client.post(PING, {"Authorization": form and form.format(client.token)})
    assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert "mcp.token" in answer.json["error"]["message"]
    assert client.token not in json.dumps(answer.json)


def test_the_scheme_may_be_in_any_case(client):
    assert client.post(PING, {"Authorization": f"bearer  {client.token}"}).status == 200


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_there_is_no_event_stream_or_session_to_end(client, method):
    answer = client.post(method=method)
    assert (answer.status, answer.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("path", ["/.well-known/oauth-protected-resource", "/register", "/mcp/x"])
def test_oauth_discovery_finds_nothing(client, path):
    assert client.post(headers={"Authorization": None}, method="GET", path=path).status == 404


def test_a_notification_gets_an_empty_202(client):
    answer = client.post({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert (answer.status, answer.json) == (202, None)


def test_a_body_past_the_limit_is_refused_before_it_is_sent(client, bystander):
    assert status_on(client.raw(client.head(MESSAGE_BYTES + 1))) == 413


def test_a_client_that_sends_it_all_the_same_still_reads_why(client, bystander):
    answer = client.post(b" " * (MESSAGE_BYTES + 1))
    assert (answer.status, answer.json["error"]["code"]) == (413, "body_too_large")


def test_a_body_at_the_limit_is_served(client, bystander):
    assert client.post(json.dumps(PING).encode().ljust(MESSAGE_BYTES)).json["result"] == {}


def test_half_sent_requests_hold_nobody_up_and_can_be_finished(client, bystander):
    whole = client.head(len(body := json.dumps(PING).encode())) + body
    halves = {cut: client.raw(whole[:cut]) for cut in (1, 30, len(whole) - 5)}
    bystander()
    for cut, connection in halves.items():
        connection.sendall(whole[cut:])
        assert status_on(connection) == 200


def test_a_request_that_ends_early_is_told_so(client, bystander):
    connection = client.raw(client.head(50) + b"{")
    connection.shutdown(socket.SHUT_WR)
    assert status_on(connection) == 400


def test_bad_json_leaves_the_connection_usable(client, bystander):
    with contextlib.closing(client.send(b"{")) as connection:
        assert json.load(connection.getresponse())["error"]["code"] == -32700
        connection.request("POST", "/mcp", json.dumps(PING), client.headers)
        assert connection.getresponse().status == 200


def test_a_crowd_of_strangers_pushes_out_only_its_own_oldest(client, bystander):
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(client.raw()) for _ in range(STRANGERS + 1)]
        assert client.post(PING).status == 200
        closed = select.poll()
        for stranger in crowd[:2]:
            closed.register(stranger, select.POLLIN)
        # Any slower, and it was their time that ran out.
        eventually(lambda: len(closed.poll(0)) == 2, seconds=8)


def test_a_closed_connection_cancels_its_wait(client, shared):
    waiting = client.send(tool_call("sessions_run", command="sleep 99", name="left-alone"))
    eventually(lambda: not client.attempt("sessions_read_output", uuid="left-alone")["isError"])
    waiting.close()
    eventually(
        lambda: any(
            entry["error"] == "caller_left" and entry["arguments"].get("name") == "left-alone"
            for entry in shared.call("audit_read", limit=1000)["entries"]
        ),
        seconds=20,
    )
    assert client.call("sessions_read_output", uuid="left-alone")["processAlive"]
    client.call("sessions_kill", uuid="left-alone")
