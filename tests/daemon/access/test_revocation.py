"""What stops with a token, and what the audit log keeps of changes that are easy to miss."""

import os
import signal

import pytest

from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.page_socket import PageSocket
from tests.support.relay import refused


def entries_from_now(box):
    last = box.call("audit_read")["last"]
    return lambda: box.call("audit_read", after=last, limit=1000)["entries"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("revocation")) as made:
        made.add_node("web")
        yield made


@pytest.mark.parametrize("token", ["named", "full", "page"])
def test_a_copy_stops_when_its_token_is_revoked(fleet, tmp_path, token):
    hub, node_pid = fleet.hub, fleet.nodes["web"].pid("daemon.lock")
    (source := tmp_path / "source").write_text("data")
    copy = {"from": {"nodeId": "web", "path": str(source)}, "to": {"path": f"{source}2"}}
    copy.update(id=token, timeoutMs=0)
    # While its source is frozen, the copy cannot end by itself.
    os.kill(node_pid, signal.SIGSTOP)
    try:
        if token == "page":
            with PageSocket.enter(hub) as page:
                assert not page.call("files_copy", **copy)["result"]["done"]
                page.send({"lock": True})
                assert page.receive() is None
        elif token == "named":
            client = McpClient(hub, hub.call("tokens_add", name="copier")["token"])
            assert not client.call("files_copy", **copy)["done"]
            hub.call("tokens_remove", name="copier")
        else:
            assert not McpClient(hub).call("files_copy", **copy)["done"]
            hub.call("hub_rotate_token")
    finally:
        os.kill(node_pid, signal.SIGCONT)
    with refused("copy_cancelled"):
        hub.call("files_copy", id=token)
    assert not (tmp_path / "source2").exists()


@pytest.mark.parametrize(
    ("operation", "arguments"),
    [
        ("files_receive", {"path": "/nonexistent/file"}),
        ("files_send", {"path": "/nonexistent/file"}),
        ("tunnels_dial", {"remote": "/nonexistent/socket"}),
    ],
)
def test_a_stream_that_needs_the_right_to_write_is_recorded(shared, operation, arguments):
    new_entries = entries_from_now(shared)
    with PageSocket.enter(shared) as page:
        page.start(operation, **arguments)
        entry = eventually(lambda: [each for each in new_entries() if each["door"] == "page"], 10)[
            0
        ]
    assert (entry["operation"], entry["arguments"]) == (operation, arguments)


def test_a_copy_is_one_change_and_reads_are_none(shared, tmp_path):
    (source := tmp_path / "source").write_text("data")
    new_entries = entries_from_now(shared)
    shared.call("files_copy", **{"from": {"path": str(source)}, "to": {"path": f"{source}2"}})
    shared.call("tokens_list")
    assert {entry["operation"] for entry in new_entries()} == {"files_copy"}


def test_entries_keep_the_names_of_their_session_node_and_token(fleet):
    hub, node = fleet.hub, fleet.add_node("gone-soon")
    client = McpClient(hub, hub.call("tokens_add", name="named-once")["token"])
    new_entries = entries_from_now(hub)
    for machine in ("local", "gone-soon"):
        wanted = {"nodeId": machine, "name": f"on-{machine}", "shell": "/bin/sh", "cwd": "/"}
        client.call("sessions_kill", uuid=client.call("sessions_spawn", **wanted)["uuid"])
    client.call("nodes_remove", nodeId="gone-soon")
    hub.call("tokens_remove", name="named-once")
    ours = [e for e in new_entries() if e["caller"] == "token:named-once" and e["outcome"] == "ok"]
    assert [(e["operation"], e["nodeId"], e["node"], e["name"]) for e in ours] == [
        ("sessions_spawn", "local", None, "on-local"),
        ("sessions_kill", None, None, "on-local"),
        ("sessions_spawn", node.node_id, "gone-soon", "on-gone-soon"),
        ("sessions_kill", node.node_id, "gone-soon", "on-gone-soon"),
        ("nodes_remove", node.node_id, "gone-soon", None),
    ]
    assert "(on-gone-soon)" in hub.strix("audit").stdout
