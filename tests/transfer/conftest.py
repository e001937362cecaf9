"""A hub with a node behind a relay and one over ssh, and a gate on the way to the first."""

import contextlib
import math
import subprocess
import threading

import pytest

from tests.support.conditions import eventually, missing, need
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.relay import Relay


class Gate:
    """Holds the traffic of a proxy at an exact point, so that a fault lands in mid-copy."""

    def __init__(self, proxy):
        self._left, self._open = math.inf, threading.Event()
        proxy.alter = self._pass

    @contextlib.contextmanager
    def shut_after(self, count):
        self._open.clear()
        self._left = count
        try:
            yield lambda: eventually(lambda: self._left < 0, 150)
        finally:
            self._left = math.inf
            self._open.set()

    def _pass(self, data, upstream):
        self._left -= len(data)
        if self._left < 0:
            self._open.wait()
        return data


@pytest.fixture(scope="session")
def _two_routes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    with Relay(folder / "relay") as relay, Proxy(relay.port) as proxy, Fleet(folder) as fleet:
        fleet.relay, fleet.proxy, fleet.gate = relay, proxy, Gate(proxy)
        url = relay.url.replace(f":{relay.port}", f":{proxy.port}")
        fleet.add_relayed_node(relay, "relayed", node_url=url)
        fleet.add_node("byssh")
        yield fleet


@pytest.fixture
def fleet(_two_routes):
    """Tests may break its links and kill its daemons. Their tunnels are removed."""
    for node in _two_routes.nodes.values():
        _two_routes.await_online(node)
    yield _two_routes
    for tunnel in _two_routes.hub.call("tunnels_list")["tunnels"]:
        _two_routes.hub.call("tunnels_remove", name=tunnel["name"])


@pytest.fixture
def hub(fleet):
    with fleet.hub.library() as library:
        yield library


@pytest.fixture(params=["relayed", "byssh"])
def node(request):
    return request.param


@pytest.fixture
def unshared(sandbox):
    """Runs a script, and the hub that it starts, under `unshare` with these flags."""

    def run(flags, script, cwd=None):
        alone = [need("unshare"), *flags.split()]
        if subprocess.run([*alone, "true"]).returncode:
            missing(f"unshare {flags}")
        command = [*alone, "sh", "-c", script]
        return subprocess.run(command, env=sandbox.env, cwd=cwd, capture_output=True, text=True)

    return run
