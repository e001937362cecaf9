"""The hub takes no orders from a node, and believes it only about its own sessions."""

import sys
import uuid

import pytest

from strixcore.formats import frames
from strixcore.trust.identity import Identity
from tests.support import lying_node
from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.relay import refused


class Liar:
    def __init__(self, folder, fleet):
        self.folder, self.fleet, self.hub = folder, fleet, fleet.hub
        self.node_id = Identity(folder / "key").id
        command = [sys.executable, lying_node.__file__, str(folder)]
        route = {"destination": "liar", "sshCommand": command, "remoteCommand": ""}
        self.hub.call("nodes_add_ssh", name="liar", nodeId=self.node_id, route=route)

    def says(self, reply):
        packed = reply if isinstance(reply, bytes) else frames.pack_reply({"result": reply})
        (self.folder / "reply").write_bytes(packed)


@pytest.fixture(scope="module")
def liar(tmp_path_factory):
    folder = tmp_path_factory.mktemp("liar")
    with Fleet(folder) as fleet:
        fleet.add_node("web")
        yield Liar(folder, fleet)


def view(**fields):
    return {"uuid": str(uuid.uuid4()), "liveness": "live", **fields}


def test_a_node_that_calls_the_hub_loses_its_link(liar):
    request = {"v": frames.VERSION, "op": "sessions_spawn", "args": {"cwd": "/", "name": "planted"}}
    (liar.folder / "call").write_bytes(frames.pack_message(request))
    liar.says({"sessions": []})
    liar.hub.call("sessions_list", nodeId="liar")
    assert "only a hub may do" in (liar.hub.strix_home / "hub.log").read_text()
    with refused("session_not_found"):
        liar.hub.call("sessions_get", uuid="planted")


@pytest.mark.parametrize("owner", ["local", "web"])
def test_a_node_cannot_claim_anothers_session_even_after_a_restart(liar, owner):
    name = f"on-{owner}"
    real = liar.hub.call("sessions_spawn", nodeId=owner, cwd="/", name=name)
    liar.hub.strix("hub", "restart")
    stolen, namesake = view(uuid=real["uuid"]), view(name=name, nodeId=real["nodeId"])

    liar.says({"sessions": [stolen, namesake]})
    [listed] = liar.hub.call("sessions_list", nodeId="liar")["sessions"]
    assert (listed["uuid"], listed["nodeId"]) == (namesake["uuid"], liar.node_id)
    liar.says(stolen)
    with refused("bad_reply"):
        liar.hub.call("sessions_spawn", nodeId="liar")
    for reference in (name, real["uuid"], real["uuid"][:8]):
        assert liar.hub.call("sessions_get", uuid=reference)["shellPid"] == real["shellPid"]


def test_a_name_that_only_a_node_gave_gets_no_input_and_yields_to_the_hubs_own(liar):
    bait = view(name="db", uuid="db" + str(uuid.uuid4())[2:])
    liar.says({"sessions": [bait]})
    liar.hub.call("sessions_list", nodeId="liar")
    liar.says(bait)
    assert liar.hub.call("sessions_get", uuid="db")["uuid"] == bait["uuid"]
    for tool, what in ("sessions_send_input", "text"), ("sessions_run", "command"):
        with refused("session_not_found"):
            liar.hub.call(tool, uuid="db", **{what: "secret"})
    real = liar.hub.call("sessions_spawn", cwd="/", name="db", execCmd="true")
    liar.hub.call("sessions_wait", uuid=real["uuid"])
    assert liar.hub.call("sessions_get", uuid="db")["uuid"] == real["uuid"]


def test_a_node_cannot_take_a_name_by_making_it_the_start_of_a_uuid(liar):
    real = liar.hub.call("sessions_spawn", cwd="/", name="cafe")
    liar.says({"sessions": [view(uuid="cafe" + str(uuid.uuid4())[4:]), view(uuid="cafe")]})
    assert len(liar.hub.call("sessions_list", nodeId="liar")["sessions"]) == 1
    assert liar.hub.call("sessions_get", uuid="cafe")["uuid"] == real["uuid"]


@pytest.mark.parametrize(
    "reply",
    [
        b"",
        b"not a frame",
        frames.pack(frames.DATA, b"data"),
        frames.pack(frames.MESSAGE, b"[" * 100_000),
        bytes([frames.MESSAGE]) + (2**32 - 1).to_bytes(4, "big"),
        frames.pack_reply({"result": []}),
        {"sessions": 7},
        {"sessions": [{"uuid": None}]},
    ],
    ids=lambda reply: repr(reply)[:24],
)
def test_a_broken_reply_fails_that_call_alone(liar, reply):
    liar.says(reply)
    with refused("bad_reply"):
        liar.hub.call("sessions_list", nodeId="liar")
    listed = liar.hub.call("sessions_list_all_nodes")["nodes"]
    assert [node["name"] for node in listed if not node["nodeOnline"]] == ["liar"]


@pytest.mark.parametrize("time", [None, "2030-01-01T00:00:00Z", "2030-01-01", "never\x1b[2J"])
def test_what_a_node_says_is_shown_as_text(liar, time):
    escape = "\x1b]0;title\x07"
    words = dict.fromkeys(("name", "execCmd", "foreground", "notice", "writer", "signal"), escape)
    times = dict.fromkeys(("createdAt", "lastOutputAt", "endedAt"), time)
    for reply in (
        {"sessions": [view(**words, **times)]},
        frames.pack_reply({"error": {"kind": "NotFound", "code": escape, "message": escape}}),
    ):
        liar.says(reply)
        done = liar.hub.strix("sessions", "list", "--node", "liar", status=None)
        assert "title" in done.stdout + done.stderr or "bad_reply" in done.stderr
        assert "\x1b" not in done.stdout + done.stderr


def test_a_node_cannot_page_its_list_for_ever(liar):
    again = view()
    liar.says({"sessions": [again], "next": again["uuid"]})
    done = liar.hub.strix("sessions", "list", "--node", "liar", status=1, timeout=30)
    assert "bad_reply" in done.stderr


def test_the_live_list_believes_a_node_only_about_its_own(liar):
    real = liar.hub.call("sessions_spawn", cwd="/", name="watched")["uuid"]
    own = view(nodeId=None)
    liar.says({"sessions": [view(uuid=real), own], "gone": [real]})
    with liar.hub.library() as hub, hub.watch() as live:

        def places(uuid):
            return [each.node_id for each in live.sessions if each.uuid == uuid]

        eventually(lambda: live.update() and places(own["uuid"]) and places(real))
        assert (places(own["uuid"]), places(real)) == ([liar.node_id], [None])
