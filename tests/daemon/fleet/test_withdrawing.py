"""A pair code ends with whoever shows it."""

import json
import re
import signal
import subprocess

import pytest

from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.relay import refused


@pytest.fixture(scope="module")
def signed_in(tmp_path_factory, relay):
    """A hub, and a node that could redeem its codes."""
    with Fleet(tmp_path_factory.mktemp("codes")) as fleet:
        node = fleet.new_node("web")
        relay.sign_in_node(node, fleet.sign_in(relay))
        yield fleet.hub, node


def assert_withdrawn(hub, node, code):
    eventually(lambda: not hub.call("nodes_list")["pending"], 10)
    refusal = json.loads(node.strixd("--json", "pair", code, status=1).stdout)["error"]
    assert refusal["code"] == "unknown_pair_code"
    entry = hub.call("audit_read")["entries"][-2:]
    assert ("nodes_pair", "code_withdrawn") in [(e["operation"], e["error"]) for e in entry]


@pytest.mark.parametrize("death", [signal.SIGINT, signal.SIGKILL])
def test_a_code_dies_with_the_command_that_shows_it(signed_in, death):
    hub, node = signed_in
    with hub.popen("strix", "nodes", "add", "web", stdout=subprocess.PIPE, text=True) as adding:
        code = re.search(r"\w{4}-\w{4}-\w{4}", adding.stdout.readline())[0]
        adding.send_signal(death)
    assert_withdrawn(hub, node, code)


def test_a_code_dies_with_the_token_that_asked_for_it(signed_in):
    hub, node = signed_in
    client = McpClient(hub, hub.call("tokens_add", name="inviter")["token"])
    code = client.call("nodes_add", name="web")["code"]
    hub.call("tokens_remove", name="inviter")
    assert_withdrawn(hub, node, code)


def test_open_codes_are_listed_and_can_be_withdrawn(signed_in):
    hub, node = signed_in
    code = McpClient(hub).call("nodes_add", name="web")["code"]
    with hub.library() as library:
        assert [(each.name, each.caller) for each in library.nodes().pending] == [("web", "mcp")]
        hub.strix("nodes", "withdraw", "web")
        assert_withdrawn(hub, node, code)
        with refused("code_withdrawn"):
            library.await_node("web")
        with refused("no_code"):
            library.withdraw_code("web")


def test_a_pairing_is_recorded_under_whoever_asked_for_the_code(signed_in):
    hub, node = signed_in
    node.strixd("pair", McpClient(hub).call("nodes_add", name="web")["code"])
    (paired,) = hub.call("nodes_list")["nodes"]
    hub.call("nodes_remove", nodeId="web")
    entry = hub.call("audit_read")["entries"][-2]
    assert (entry["operation"], entry["caller"], entry["outcome"]) == ("nodes_pair", "mcp", "ok")
    assert (entry["nodeId"], entry["node"]) == (paired["nodeId"], "web")
