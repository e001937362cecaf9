"""`mcp.port` and `mcp.token`, across restarts and mishaps."""

import json
import re
import socket
import stat
import subprocess

import pytest

from tests.support.conditions import missing, need
from tests.support.mcp import McpClient, request, tool_call

PING = request("ping")


def start(box, **options):
    """Start the hub, and give what it said."""
    return box.strix("call", "hub_status", **options).stderr


def test_a_client_rides_out_a_restart_with_the_same_port_and_token_and_no_handshake(sandbox):
    client = McpClient(sandbox)
    token_file = sandbox.strix_home / "mcp.token"
    assert re.fullmatch(r"mcp-stx-[\w-]{43}", client.token)
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600
    before = client.call("hub_status")
    assert before["port"] == client.port

    sandbox.kill()
    # As an editor on another system would save them.
    token_file.write_bytes(f"\ufeff{client.token}\r\n".encode())
    token_file.chmod(0o644)
    (sandbox.strix_home / "mcp.port").write_text(f"{client.port}\n")
    assert start(sandbox) == ""
    assert client.call("hub_status")["pid"] != before["pid"]
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600


def test_a_taken_port_moves_the_hub_and_rotates_the_token_once(sandbox):
    old = McpClient(sandbox)
    sandbox.kill()
    with socket.create_server(("127.0.0.1", old.port)):
        said = start(sandbox)
        new = McpClient(sandbox)
        assert f"port {old.port} is taken, so MCP is on port {new.port}, with a new token" in said
        assert new.post(PING).status == 200
        assert new.post(PING, old.headers).status == 401
        assert new.token not in said + (sandbox.strix_home / "hub.log").read_text()

        sandbox.kill()
        sandbox.env["STRIX_MCP_PORT"] = str(old.port)
        assert "new token" not in start(sandbox)
        assert new.post(PING).status == 200

    sandbox.kill()
    start(sandbox)
    assert old.post(PING, new.headers).status == 200


def test_a_port_variable_that_is_no_port_is_named(sandbox):
    sandbox.env["STRIX_MCP_PORT"] = "http"
    assert "STRIX_MCP_PORT is 'http'" in start(sandbox, status=5)


def test_rotation_ends_the_old_token_and_its_waits_at_once(sandbox):
    old = McpClient(sandbox)
    uuid = old.call("sessions_spawn", cwd="/", execCmd="sleep 99")["uuid"]
    waiting = old.send(tool_call("sessions_wait", uuid=uuid, pattern="never"))
    old.post(PING)
    sandbox.strix("hub", "rotate-token")
    assert old.receive(waiting).status == 401
    assert old.post(PING).status == 401
    assert McpClient(sandbox).post(PING).status == 200


def test_damaged_files_are_kept_aside_and_an_empty_token_admits_nobody(sandbox):
    sandbox.strix_home.mkdir()
    damage = {"mcp.token": b"", "mcp.port": b"\xff99999"}
    for name, data in damage.items():
        (sandbox.strix_home / name).write_bytes(data)
    said = start(sandbox)
    for name, data in damage.items():
        assert f"{name}.damaged" in said
        assert (sandbox.strix_home / f"{name}.damaged").read_bytes() == data
    client = McpClient(sandbox)
    assert client.post(PING).status == 200
    assert client.post(PING, {"Authorization": "Bearer "}).status == 401


FULL_DISK = """
mount -t tmpfs -o size=256k none "$STRIX_HOME" || exit 77
strix tokens add early > /dev/null && strix hub stop > /dev/null
rm "$STRIX_HOME/mcp.token"
fill() { cat /dev/zero >> "$STRIX_HOME/filler" 2> /dev/null; }
fill; strix call hub_status > /dev/null && echo "the hub runs"
fill; strix hub rotate-token || echo "no rotation"
strix tokens add late || echo "no token"
strix tokens remove early || echo "no removal"
rm "$STRIX_HOME/filler"
strix tokens remove early && strix hub rotate-token > /dev/null && wc -c < "$STRIX_HOME/mcp.token"
strix hub stop > /dev/null
"""


def test_on_a_full_disk_the_hub_starts_and_each_failure_is_named(sandbox):
    sandbox.strix_home.mkdir()
    done = subprocess.run(
        [need("unshare"), "--map-root-user", "--mount", "sh", "-c", FULL_DISK],
        env={**sandbox.env, "STRIX_HOME": str(sandbox.strix_home)},
        capture_output=True,
        text=True,
    )
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        missing("mount namespaces")
    lines = ["the hub runs", "no rotation", "no token", "no removal", "Revoked.", "51"]
    assert done.stdout.splitlines() == lines, done.stderr
    assert done.stderr.count("No space left on device") == 4
    assert "off only until a restart" in done.stderr


def test_nothing_for_loopback_goes_to_a_proxy(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            sandbox.env.update({name: address, name.upper(): address})
        assert "hi" in sandbox.strix("run", "--", "echo hi").stdout
        bridged = sandbox.strix("mcp", input=json.dumps(tool_call("hub_status")) + "\n")
        assert json.loads(bridged.stdout)["result"]["structuredContent"]["running"]
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
