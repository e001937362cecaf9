"""Restoring, with a node of 0.1.0 in the fleet."""


def test_an_old_node_is_told_to_update_and_all_goes_on_past_it(old_node):
    hub, uuid = old_node.hub, old_node.run("true")["uuid"]
    assert "strix nodes update" in hub.strix("sessions", "restore", uuid, status=1).stderr
    said = hub.strix("sessions", "restore", "--all", status=1).stderr
    assert "nothing restored on old: node old has Strix 0.1.0" in said
