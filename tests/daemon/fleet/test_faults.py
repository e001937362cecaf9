"""Kills and cuts lose no output and run nothing twice."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore.errors import StrixError
from tests.support.conditions import eventually
from tests.support.fleet import QUICK_LINKS, Fleet
from tests.support.proxy import Proxy
from tests.support.relay import Relay, refused

COUNT_UNTIL_STOPPED = 'i=0; until [ -e stop ]; do echo "line $((i += 1))"; sleep 0.01; done'


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor()
    yield threads
    threads.shutdown(wait=False)


class Follower:
    """Reads a session by cursor, as a client does, while faults come and go."""

    def __init__(self, hub, node, pool):
        self.node, self.output = node, bytearray()
        self.session = hub.spawn(COUNT_UNTIL_STOPPED, node=node.name)
        self._following = pool.submit(self._follow)
        self.await_more()

    def _follow(self):
        for chunk in self.session.follow():
            self.output += chunk.data

    def await_more(self):
        had = self.output.count(b"line ")
        eventually(lambda: self.output.count(b"line ") > had + 2 or self._following.done())

    def finish(self):
        (self.node.home / "stop").touch()
        self._following.result(60)
        lines = self.session.text().splitlines()
        assert lines == [f"line {number + 1}" for number in range(len(lines))]
        assert self.output == self.session.read(max_bytes=1 << 22).data
        assert len(lines) > 3


def test_killing_the_relay_strixd_or_the_hub_loses_no_output(tmp_path, pool):
    with Relay(tmp_path / "relay") as relay, Fleet(tmp_path) as fleet:
        web = fleet.add_relayed_node(relay)

        def restart_strixd():
            web.kill_strixd()
            web.start_strixd()

        def restart_hub():
            fleet.hub.kill()
            fleet.hub.call("hub_status")

        with fleet.hub.library() as hub:
            follower = Follower(hub, web, pool)
            for fault in (relay.restart, restart_strixd, restart_hub):
                fault()
                follower.await_more()
            follower.finish()


def test_a_laptop_that_sleeps_goes_offline_and_comes_back_with_no_gap(relay, tmp_path, pool):
    with Proxy(relay.port) as path, Fleet(tmp_path, env=QUICK_LINKS) as fleet:
        web = fleet.add_relayed_node(relay, node_url=path.in_place_of(relay))
        with fleet.hub.library() as hub:
            follower = Follower(hub, web, pool)
            with path.asleep():
                fleet.await_online(web, False)
                assert fleet.view(web)["lastError"]
                eventually(lambda: follower.session.view().liveness == "unreachable")
            fleet.await_online(web)
            follower.await_more()
            follower.finish()


@pytest.fixture
def unanswered(fleet, relay, pool):
    """A command that has run on the node, and the path that has swallowed its reply."""
    with Proxy(relay.port) as path:
        web = fleet.add_relayed_node(relay, node_url=path.in_place_of(relay))
        passing, path.alter = path.alter, lambda data, upstream: b"" if upstream else data
        running = pool.submit(fleet.run, web, "echo x >> f; echo done")
        eventually((web.home / "f").exists)

        def cut_and_mend():
            path.cut()
            path.alter = passing

        yield web, running, cut_and_mend


def test_a_command_whose_reply_is_cut_off_runs_once(unanswered):
    web, running, cut_and_mend = unanswered
    cut_and_mend()
    assert running.result(60)["text"] == "done\n"
    assert (web.home / "f").read_text() == "x\n"


def test_a_command_sent_to_a_strixd_that_died_is_not_sent_to_the_next(fleet, unanswered):
    web, running, cut_and_mend = unanswered
    web.kill_strixd()
    cut_and_mend()
    web.start_strixd()
    with refused("outcome_unknown"):
        running.result(60)
    assert fleet.run(web, "cat f")["text"] == "x\n"


def test_input_arrives_once_and_in_order_wherever_the_link_is_cut(relay, tmp_path):
    pick = random.Random(4)
    with Proxy(relay.port) as path, Fleet(tmp_path) as fleet:
        web = fleet.add_relayed_node(relay, hub_url=path.in_place_of(relay))
        cuts = []

        def cut_now_and_then(data, upstream):
            if len(cuts) < 12 and pick.random() < 0.04:
                cuts.append(upstream)
                path.cut()
            return data

        with fleet.hub.library() as hub:
            session = hub.spawn("echo ready; cat > typed", node="web")
            session.wait("ready")
            path.alter = cut_now_and_then
            lines = []
            while len(cuts) < 12:
                lines.append(f"line {len(lines)}\n")
                session.send(lines[-1])
            session.send(keys=["ctrl-d"])
            eventually(lambda: session.view().exited)
        assert (web.home / "typed").read_text() == "".join(lines)


def test_an_offline_node_says_why_and_holds_up_no_other(tmp_path, pool):
    with Fleet(tmp_path, env=QUICK_LINKS) as fleet:
        web, db = fleet.add_node("web"), fleet.add_node("db1")
        with fleet.hub.library() as hub:
            session = hub.spawn("until [ -e go ]; do sleep 0.02; done; echo went", node="db1")
            with db.unreachable():
                fleet.await_cause(db, "Network is unreachable")
                with pytest.raises(StrixError, match=r"'db1' is offline .*Network is unreachable"):
                    fleet.run(db, "true")
                results = {each.node_id: each for each in hub.run_on(["*"], "echo hi")}
                assert results[web.node_id].text == "hi\n"
                assert "node_offline" in results[db.node_id].error
                assert session.read().liveness == "unreachable"
                assert session.wait(timeout=0).reason == "unreachable"
                assert "Network is unreachable" in fleet.hub.strix("nodes", "list").stdout

                waiting = pool.submit(session.wait, "went")
                (db.home / "go").touch()
            assert waiting.result(60).reason == "matched"


def test_a_frozen_node_misses_the_deadline_of_a_fleet_listing(fleet):
    web = fleet.add_node()
    os.kill(web.pid("daemon.lock"), signal.SIGSTOP)
    listed = fleet.hub.call("sessions_list_all_nodes")["nodes"]
    assert [(node["name"], node["nodeOnline"]) for node in listed] == [
        ("local", True),
        ("web", False),
    ]
    assert fleet.view(web)["online"], "the listing waited for the link to be given up"


def test_a_damaged_list_of_nodes_is_reported_and_left_alone(fleet):
    web = fleet.add_node()
    fleet.hub.strix("hub", "stop")
    roster = fleet.hub.strix_home / "hub/nodes.json"
    whole = roster.read_text()
    roster.write_text(whole[:40])
    for tool, arguments in [
        ("nodes_list", {}),
        ("nodes_remove", {"nodeId": "web"}),
        ("sessions_run", {"nodeId": "web", "command": "true"}),
    ]:
        with refused("damaged_file"):
            fleet.hub.call(tool, **arguments)
    assert fleet.hub.call("sessions_run", command="true")["results"][0]["exitCode"] == 0
    assert roster.read_text() == whole[:40]

    roster.write_text("\ufeff" + whole.replace("\n", "\r\n"))
    fleet.await_online(web)
