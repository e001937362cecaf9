"""A hub, a relay and nodes, signed in, paired and online."""

import contextlib
import os
import shutil
import time
from datetime import datetime
from pathlib import Path

from tests.faults.machines import HubMachine, NodeMachine, RelayMachine
from tests.faults.schedule import LINK_TIME_SCALE
from tests.support.conditions import eventually, missing
from tests.support.fleet import Fleet
from tests.support.namespaces import CENTRE, Star
from tests.support.relay import Relay

INSIDE = Path(__file__).parent / "inside"
_LIBRARY, _LIBRARY_FOLDERS = "faketime/libfaketimeMT.so.1", ("lib*", "lib/*", "local/lib")


class Stage(contextlib.ExitStack):
    """This thread joins the hub's machine, as a script there would be. `hub` is its library."""

    def __init__(self, folder, notes, names, plant):
        super().__init__()
        self._folder, self._notes, self._names = folder, notes, names
        library = next(
            (p for at in _LIBRARY_FOLDERS for p in Path("/usr").glob(f"{at}/{_LIBRARY}")), None
        )
        self._env = {
            "LD_PRELOAD": str(library or missing("libfaketime")),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            # With that on, the timed wait for Python's lock ends at once, and threads crawl.
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "STRIX_KEEP_ENVIRONMENT": "1",
            "PYTHONPATH": str(INSIDE),
            "PLANTED_BUG": plant or "",
            "STRIX_LINK_TIME_SCALE": str(LINK_TIME_SCALE),
        }

    def build(self):
        star = self.enter_context(Star())
        flags, place = ("--default-plan", "team"), {"host": CENTRE, "prefix": star.centre.prefix}
        relay = Relay(self._folder / "relay", *flags, env=self._env, **place)
        relay_machine = RelayMachine(relay, star, self._notes)
        relay_machine.start()
        self.push(relay)
        fleet = self.enter_context(Fleet(self._folder, env=self._env))
        self.home = HubMachine("hub", fleet.hub, fleet.hub.home, star, self._notes)
        self.nodes = []
        for name in self._names:
            box = fleet.new_node(name)
            self.nodes.append(NodeMachine(name, box, box.home, star, self._notes))
        self.machines = {each.name: each for each in (self.home, relay_machine, *self.nodes)}
        self.callback(self._keep_logs, relay)

        self.home.enter_network()
        os.environ.clear()
        os.environ.update(fleet.hub.env)
        self.home.start()
        self.hub = self.enter_context(fleet.hub.library())
        fleet.sign_in(relay)
        for node in self.nodes:
            relay.sign_in_node(node.box, relay.new_email())
            node.start()
            fleet.pair_with_code(node.box)
        self._prove_that_clocks_jump()

    def await_calm(self):
        """Every node is online, with a link that no earlier fault has doomed."""

        def answers(node):
            return self.hub.run_on([node.name], "true")[0].exit_code == 0

        for node in self.nodes:
            eventually(lambda node=node: answers(node), 90)

    def _prove_that_clocks_jump(self):
        def skew():
            with self.hub.spawn("true", node=self.nodes[0].name) as session:
                return datetime.fromisoformat(session.view().created_at).timestamp() - time.time()

        with self.nodes[0].clock(3600):
            eventually(lambda: skew() > 3000)

    def _keep_logs(self, relay):
        self.machines["relay"].notes.joinpath("stderr").write_text(relay.stderr())
        for machine in self.machines.values():
            for log in machine.disk.rglob("*.log"):
                shutil.copy(log, machine.notes)
