"""Named tokens, from the command line to the port."""

import json
import re

import pytest

import strixcore
from tests.support.mcp import McpClient, request, tool_call

PING = request("ping")


def test_a_token_is_printed_once_stored_hashed_and_outlasts_a_restart(sandbox):
    token = sandbox.strix("tokens", "add", "ci", "--read-only", "--node", "local").stdout.strip()
    assert re.fullmatch(r"mcp-stx-[\w-]{43}", token)
    listed = sandbox.strix("tokens", "list").stdout.splitlines()
    assert listed[1].split()[:3] == ["ci", "read-only", "local"]
    files = [path for path in sandbox.strix_home.rglob("*") if path.is_file()]
    assert not [path for path in files if token.encode() in path.read_bytes()]

    sandbox.kill()
    client = McpClient(sandbox, token)
    assert client.failure("sessions_run", command="true").startswith('Forbidden("read_only')
    sandbox.strix("tokens", "remove", "ci")
    sandbox.kill()
    assert McpClient(sandbox, token).post(PING).status == 401


def test_removal_ends_a_wait_and_a_half_sent_call_at_once(shared):
    client = McpClient(shared, shared.call("tokens_add", name="brief")["token"])
    uuid = client.call("sessions_spawn", cwd="/", execCmd="sleep 99")["uuid"]
    waiting = client.send(tool_call("sessions_wait", uuid=uuid, pattern="never"))
    body = json.dumps(tool_call("sessions_kill", uuid=uuid)).encode()
    with client.raw(client.head(len(body))) as half_sent:
        client.post(PING)
        shared.call("tokens_remove", name="brief")
        half_sent.sendall(body)
        assert half_sent.recv(4096).startswith(b"HTTP/1.1 401")
    assert client.receive(waiting).status == 401
    assert shared.call("sessions_read_output", uuid=uuid)["processAlive"]
    shared.call("sessions_kill", uuid=uuid)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (("add", "two words"), "bad_name"),
        (("add", "x", "--node", "nowhere"), "node_not_found"),
        (("add", "x", "--node", ""), "bad_argument"),
        (("remove", "nobody"), "token_not_found"),
    ],
)
def test_a_mistake_makes_no_token(shared, arguments, code):
    assert shared.json("tokens", *arguments, status=1)["error"]["code"] == code
    assert "x" not in [token["name"] for token in shared.call("tokens_list")["tokens"]]


def test_a_damaged_file_admits_nobody_is_left_alone_and_works_once_mended(sandbox):
    token = sandbox.call("tokens_add", name="ci", readOnly=True)["token"]
    sandbox.kill()
    path = sandbox.strix_home / "hub" / "tokens.json"
    good = path.read_text()
    path.write_text(damaged := good.replace("readOnly", "readonly"))

    client = McpClient(sandbox, token)
    assert client.post(PING).status == 401
    assert McpClient(sandbox).post(PING).status == 200
    assert "readOnly is required" in sandbox.strix("tokens", "add", "new", status=1).stderr
    assert path.read_text() == damaged

    path.write_text(good)
    sandbox.call("tokens_list")
    assert client.post(PING).status == 200


def test_the_library_manages_tokens_and_reads_the_log(shared):
    with shared.library() as hub:
        made = hub.add_token("script", read_only=True, nodes=["local"])
        assert McpClient(shared, made.token).post(PING).status == 200
        with pytest.raises(strixcore.BadRequest, match="name_taken"):
            hub.add_token("script")
        assert [each.nodes for each in hub.tokens() if each.name == "script"] == [["local"]]
        last = hub.audit().last
        hub.remove_token("script")
        assert "tokens_remove" in [entry.operation for entry in hub.audit(after=last).entries]
