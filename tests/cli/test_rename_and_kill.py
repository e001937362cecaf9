"""`strix sessions rename`, and `kill` for several."""

import pytest

import strixcore
from tests.support.fleet import Fleet


def test_the_new_name_finds_it_and_the_old_one_is_free(machine):
    session = machine.spawn("cat", name="before")
    namesake = machine.spawn("cat", name="after")
    with pytest.raises(strixcore.BadRequest, match="name_taken"):
        session.rename("after")
    namesake.kill()
    assert machine.hub.json("sessions", "rename", "before", "after")["name"] == "after"
    assert machine.library.session("after").uuid == session.uuid
    with pytest.raises(strixcore.NotFound):
        machine.library.session("before")
    assert session.rename("after").name == "after"
    assert machine.spawn("cat", name="before").uuid == machine.library.session("before").uuid


@pytest.mark.parametrize("name", ["", "a\x1b[2J", "a\nb", "x" * 101])
def test_a_bad_name_changes_nothing(local, name):
    session = local.spawn("cat", name="kept")
    with pytest.raises(strixcore.BadRequest, match="invalid_name"):
        session.rename(name)
    assert session.view().name == "kept"


def test_an_old_node_says_that_it_cannot_rename(old_node):
    with pytest.raises(strixcore.StrixError, match="strix nodes update"):
        old_node.spawn("cat").rename("new")


def test_several_are_killed_unless_one_is_unknown(local):
    sessions = [local.spawn("cat", name=name) for name in ("one", "two", "spared")]
    assert "'INT'" in local.hub.strix("sessions", "kill", "one", "INT", status=1).stderr
    assert not sessions[0].view().exited
    killed = local.hub.json("sessions", "kill", "one", sessions[1].uuid[:8], "one")["sessions"]
    assert killed == [{"uuid": each.uuid, "killed": True} for each in sessions[:2]]
    assert [each.view().exited for each in sessions] == [True, True, False]


def test_names_outlast_restarts_and_an_offline_node_spares_no_other_session(tmp_path):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub:
        web = fleet.add_node("web")
        far, near = hub.spawn("cat", node="web"), hub.spawn("cat")
        far.rename("far")
        near.rename("near")
        web.kill_strixd()
        fleet.hub.kill()
        fleet.await_online(web)
        assert [hub.session(name).view().name for name in ("far", "near")] == ["far", "near"]
        web.ask("sessions_rename", uuid="far", name="there")
        assert [view.name for view in hub.sessions("web")] == ["there"]
        with pytest.raises(strixcore.NotFound):
            hub.call("sessions_get", {"uuid": "far"})
        assert hub.call("sessions_get", {"uuid": "there"})["uuid"] == far.uuid
        with pytest.raises(strixcore.NotFound, match="give the node too"):
            hub.call("sessions_send_input", {"uuid": "there", "keys": ["Enter"]})
        far.rename("far")
        with web.unreachable():
            fleet.await_online(web, False)
            said = fleet.hub.strix("sessions", "kill", "far", "near", status=1).stderr
        assert said.startswith("strix: far: ")
        assert "offline" in said
        assert near.view().exited
