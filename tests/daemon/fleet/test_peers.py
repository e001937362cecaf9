"""Only a node's own peers.json grants a shell."""

import json

import pytest

from strix_frontends.daemon.fleet.peers import Peers
from tests.support.fleet import Fleet
from tests.support.relay import refused

ONE, OTHER = "a" * 26, "a" * 25 + "b"


def test_a_removed_peer_loses_its_open_link_and_another_hub_keeps_its_own(fleet, tmp_path):
    web = fleet.add_node()
    [first] = web.ask("strixd_status")["connectedPeers"]
    session = fleet.hub.call("sessions_spawn", nodeId="web", name="build")
    with Fleet(tmp_path / "second") as second:
        second.pair_over_ssh(web)
        assert len(web.ask("strixd_status")["connectedPeers"]) == 2
        with refused("session_not_found"):
            second.hub.call("sessions_get", uuid="build")

        web.strixd("peers", "remove", first[:10])
        assert first not in web.ask("strixd_status")["connectedPeers"]
        with refused("node_offline", "outcome_unknown"):
            fleet.hub.call("sessions_send_input", uuid=session["uuid"], text="touch ran\n")
        fleet.await_cause(web, "not paired")

        seen = second.hub.call("sessions_get", uuid="build", nodeId="web")
        assert (seen["uuid"], seen["liveness"]) == (session["uuid"], "live")
        assert second.run(web, "ls ran")["exitCode"] != 0


def test_a_damaged_file_lets_nobody_in_and_is_left_alone(fleet):
    web = fleet.add_node()
    path = web.strix_home / "peers.json"
    whole = path.read_text()
    path.write_text(damaged := f"// my hubs\n{whole}")
    web.drop_link()
    fleet.await_cause(web, "not paired")
    for command in (["peers", "list"], ["peers", "remove", "a"], ["stdio", "--enrol", ONE]):
        assert "peers.json is not valid" in web.strixd(*command, status=1).stderr
    assert path.read_text() == damaged

    path.write_text(whole)
    fleet.await_online(web)


def test_a_hub_and_a_node_share_a_home_and_no_session(fleet):
    hub = fleet.hub
    stand_in = "sh -c 'for last; do :; done; exec sh -c \"$last\"' ssh"
    hub.strix("nodes", "add", "self", "--ssh", "here", "--ssh-command", stand_in)
    uuid = hub.call("sessions_spawn", nodeId="self")["uuid"]
    assert hub.call("sessions_list")["sessions"] == []
    terms = json.loads(hub.run("strixd", "--json", "terms", "list").stdout)["sessions"]
    assert [term["uuid"] for term in terms] == [uuid]


@pytest.mark.parametrize(
    ("reference", "code"),
    [*((each, "peer_not_found") for each in ("", "zzzz", "aaa")), ("aaaa", "ambiguous_peer")],
)
def test_a_peer_is_removed_only_by_what_names_it_alone(tmp_path, reference, code):
    peers = Peers(tmp_path)
    peers.add(ONE, "desk")
    peers.add(OTHER, "laptop")
    with refused(code):
        peers.remove(reference)
    assert peers.remove("laptop").node_id == OTHER
    assert peers.remove(ONE.upper()).name == "desk"
    assert peers.all() == []
