"""Joining with a sign-in and a code, through a real relay."""

import json
import re
import subprocess

import pytest

from tests.support.conditions import eventually
from tests.support.relay import refused


@pytest.fixture
def web(fleet, relay):
    """Signed in, and neither paired nor running."""
    node = fleet.new_node("web")
    relay.sign_in_node(node, fleet.sign_in(relay))
    return node


def pair(node, code, **options):
    result = json.loads(node.strixd("--json", "pair", code, **options).stdout)
    return result["error"]["code"] if "error" in result else result


def mistyped(code):
    return code[:-1] + ("0" if code[-1] != "0" else "1")


def peers(node):
    return json.loads(node.strixd("peers", "list", "--json").stdout)["peers"]


def test_nodes_add_shows_a_code_and_waits_for_a_node_whose_daemon_starts_later(fleet, web):
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with fleet.hub.popen("strix", "nodes", "add", "web", "--json", **piped) as adding:
        code = re.search(r"\w{4}-\w{4}-\w{4}", adding.stderr.readline())[0]
        assert [each["name"] for each in fleet.hub.call("nodes_list")["pending"]] == ["web"]
        paired = web.strixd("pair", *code.lower().split("-"))
        assert paired.stdout == "Paired. The app will connect to this node shortly.\n"
        assert "not running" in paired.stderr
        added = json.loads(adding.communicate()[0])
    web.node_id = added["nodeId"]
    assert (adding.returncode, added["via"], added["online"]) == (0, "relay", False)
    fleet.await_cause(web, "not connected to the relay")

    web.start_strixd()
    fleet.await_online(web)
    assert fleet.run(web, "echo $HOME")["text"] == f"{web.home}\n"
    assert fleet.hub.call("nodes_list")["pending"] == []
    assert [peer["connected"] for peer in peers(web)] == [True]
    assert [peer["name"] for peer in fleet.hub.json("hub", "peers")["peers"]] == ["web"]


def test_a_wrong_replaced_spent_or_used_code_pairs_nobody(fleet, web):
    with fleet.hub.library() as hub:
        replaced, spent = hub.add_node("web").code, hub.add_node("web").code
        assert pair(web, replaced, status=1) == "unknown_pair_code"
        for _ in range(3):
            assert pair(web, mistyped(spent), status=1) == "wrong_pair_code"
        with refused("too_many_tries"):
            hub.await_node("web")
        assert pair(web, spent, status=1) == "unknown_pair_code"
        assert (peers(web), hub.nodes().nodes, hub.nodes().pending) == ([], [], [])

        used = hub.add_node("web").code
        assert pair(web, used)["paired"]
        assert pair(web, used, status=1) == "unknown_pair_code"
        with refused("name_taken"):
            hub.add_node("web")


def test_a_node_lets_no_hub_in_that_could_not_take_it(fleet, web):
    code = fleet.hub.call("nodes_add", name="taken")["code"]
    fleet.add_node("taken")
    assert pair(web, code, status=1) == "name_taken"
    assert peers(web) == []


def test_a_hub_of_the_same_account_that_is_not_paired_gets_no_shell(fleet, relay, web):
    web.start_strixd()
    web.node_id = web.ask("strixd_status")["nodeId"]
    fleet.hub.strix("hub", "stop")
    claimed = {"version": 1, "nodes": [{"nodeId": web.node_id, "name": "web"}]}
    (fleet.hub.strix_home / "hub/nodes.json").write_text(json.dumps(claimed))

    fleet.await_cause(web, "not paired with this hub")
    with refused("node_offline"):
        fleet.run(web, "touch ran")
    assert web.ask("sessions_list")["sessions"] == []


def test_signing_out_at_either_end_drops_the_link_and_signing_in_mends_it(fleet, relay):
    web = fleet.add_relayed_node(relay)
    email = fleet.sign_in(relay)

    assert web.strixd("logout").stdout == "Signed out.\n"
    fleet.await_cause(web, "run `strixd login` there")
    web.strixd("login", "--email", email)
    done = web.strixd("login", "--email", email, "--code", relay.code_for(email))
    assert done.stdout == "Node registered (free plan)\n"
    fleet.await_online(web)

    fleet.hub.call("account_logout")
    fleet.await_cause(web, "run `strix account login`")
    relay.sign_in_hub(fleet.hub, email)
    fleet.await_online(web)
    eventually(lambda: web.ask("strixd_status")["connectedPeers"])


def test_with_no_relay_both_ways_to_add_a_machine_are_shown(shared_fleet):
    web = shared_fleet.nodes["web"]
    for done in (
        shared_fleet.hub.strix("nodes", "add", "other", status=1),
        web.strixd("pair", "AAAA-AAAA-AAAA", status=1),
        web.strixd("login", status=1),
    ):
        assert "--ssh me@server" in done.stderr
        assert "  strixd --init --relay URL\n" in done.stderr
