"""A relay that records, alters or swaps traffic learns no terminal byte and gets no shell."""

import base64
import sys
from pathlib import Path

import pytest

from tests.support import fleet as support
from tests.support.conditions import eventually
from tests.support.relay import Relay


class Scene:
    def __init__(self, folder, fleet, relay):
        self.folder, self.fleet, self.relay = folder, fleet, relay
        self.web = fleet.add_relayed_node(relay)

    def set(self, name, value):
        (self.folder / "draft").write_text(value)
        (self.folder / "draft").rename(self.folder / name)

    def outcome(self, mode):
        """How the relay's first try at this trick ends."""
        self.set("outcomes", "")
        self.set("mode", mode)
        self.relay.restart()

        def reported():
            lines = (self.folder / "outcomes").read_text().splitlines()
            return [line.split()[1] for line in lines if line.startswith(mode)]

        return eventually(reported)[0]

    def links_made(self):
        return (self.web.strix_home / "daemon.log").read_text().count(" connected")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("meddling")
    meddler = [sys.executable, Path(support.__file__).with_name("meddling_relay.py"), folder]
    with Relay(folder / "relay", prefix=meddler) as relay, support.Fleet(folder) as fleet:
        yield Scene(folder, fleet, relay)


@pytest.fixture
def scene(stage):
    stage.set("mode", "forward")
    stage.fleet.await_online(stage.web)
    assert stage.fleet.run(stage.web, "true")["exitCode"] == 0
    return stage


def test_a_recording_holds_no_terminal_byte(scene):
    secret = "correct horse battery staple"
    assert scene.fleet.run(scene.web, f"echo {secret}")["text"] == f"{secret}\n"
    for direction in ("to-node", "to-hub"):
        recorded = (scene.folder / direction).read_bytes()
        assert b'"certificate"' in recorded, "this is not the link's traffic"
        for clear in (secret.encode(), base64.b64encode(secret.encode())[:16], b"sessions_"):
            assert clear not in recorded


@pytest.mark.parametrize("direction", ["to-node", "to-hub"])
@pytest.mark.parametrize("alteration", ["flip", "repeat"])
def test_altered_traffic_costs_the_link_and_the_command_runs_once(scene, alteration, direction):
    before, mark = scene.links_made(), f"{alteration}-{direction}"
    scene.set("once", f"{alteration} {direction}")
    assert scene.fleet.run(scene.web, f"echo x >> {mark}; cat {mark}")["text"] == "x\n"
    eventually(lambda: scene.links_made() > before)
    assert (scene.web.home / mark).read_text() == "x\n"


@pytest.mark.parametrize(
    ("trick", "endings"),
    [
        ("call_as_itself", {"not_paired"}),
        ("call_with_the_hubs_certificate", {"cut"}),
        ("replay", {"cut", "ended"}),
    ],
)
def test_the_relay_cannot_pass_for_the_hub(scene, trick, endings):
    before = scene.links_made()
    assert scene.outcome(trick) in endings
    assert scene.links_made() == before


def test_the_relay_cannot_pass_for_the_node(scene):
    assert scene.outcome("answer_as_itself") == "cut"
    scene.fleet.await_cause(scene.web, "answered in place of")


def test_the_relay_cannot_put_one_paired_node_in_anothers_place(scene):
    other = scene.fleet.add_relayed_node(scene.relay, "other")
    scene.set(scene.web.node_id, other.node_id)
    scene.relay.restart()
    scene.fleet.await_cause(scene.web, f"{other.node_id} answered in place of")
    (scene.folder / scene.web.node_id).unlink()
