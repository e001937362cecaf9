"""The fleet's live list, and the CLI's list that shares its order."""

import select

from tests.support.fleet import Fleet


def until(live, condition):
    while not condition():
        assert select.select([live], [], [], 30)[0], (live.machines, live.sessions)
        assert live.update()


def test_it_follows_sessions_and_nodes_through_outages(tmp_path):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub, hub.watch(background=True) as live:

        def shown():
            return [(each.name, each.attention, each.liveness) for each in live.sessions]

        until(live, lambda: live.loaded)
        assert not live.update()
        web = fleet.add_node("web")
        fleet.hub.call(
            "sessions_spawn", nodeId="web", cwd="/", name="far", execCmd="read -p 'Go on? ' x"
        )
        fleet.hub.call("sessions_spawn", cwd="/", name="near", execCmd="sleep 600")
        both = [("far", "question", "live"), ("near", None, "live")]
        until(live, lambda: shown() == both)
        assert [each.node_id for each in live.sessions] == [web.node_id, None]
        _, first, second = fleet.hub.strix("sessions", "list", "--all-nodes").stdout.splitlines()
        assert "far" in first
        assert first.endswith("Go on?")
        assert "near" in second

        with web.unreachable():
            until(live, lambda: "is unreachable" in (live.machines[1].last_error or ""))
            assert live.machines[1].last_seen
            assert not live.machines[1].online
            assert shown() == [both[1], ("far", "question", "unreachable")]
        until(live, lambda: shown() == both)

        fleet.hub.kill()
        fleet.hub.strix("sessions", "spawn", "--name", "new", "--cmd", "sleep 600")
        until(live, lambda: shown() == [both[0], ("new", None, "live"), both[1]])
        hub.remove_node("web")
        until(live, lambda: len(live.machines) == 1)
        assert [each.name for each in live.sessions] == ["new", "near"]


def test_an_old_node_is_listed_with_attention(old_node):
    uuid = old_node.spawn("read -p 'Go on? ' x").uuid
    with old_node.library.watch() as live:
        until(live, lambda: any(v.uuid == uuid and v.attention for v in live.sessions))
