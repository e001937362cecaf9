"""Fixtures for every test: a throw-away home, and Strix's programs running in it."""

import signal

import hypothesis
import pytest

from strixcore.client import connection
from tests.support.fleet import Fleet
from tests.support.machine import Machine
from tests.support.offline import AgentMachine, OfflineFleet
from tests.support.released import Released
from tests.support.sandbox import Sandbox

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=100,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Sessions get their caller's variables, and pytest's are the developer's own. A test that wants a
# caller with variables runs it as a program.
connection.own_environment = lambda operation: {}

# A suite that was started with `&` or nohup ignores these, and so would all that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """A long test that came last would leave the other workers idle."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.fixture(autouse=True)
def _away_from_the_real_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("STRIX_MCP_PORT", "0")
    monkeypatch.delenv("STRIX_HOME", raising=False)


@pytest.fixture
def sandbox(tmp_path):
    """A home of this test's own. Its hub starts on first use."""
    with Sandbox(tmp_path / "home") as box:
        yield box


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One hub for the tests that neither stop it nor change its home."""
    with Sandbox(tmp_path_factory.mktemp("shared") / "home") as box:
        yield box


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    """Another hub, with the node `web`, for the tests that stop neither and change no home."""
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.add_node("web")
        yield fleet


@pytest.fixture(params=["local", "remote"])
def machine(request, tmp_path):
    """Runs the test on each kind of machine. The sessions that it leaves are killed."""
    if request.param == "local":
        hub, node = request.getfixturevalue("shared"), None
    else:
        fleet = request.getfixturevalue("shared_fleet")
        hub, node = fleet.hub, fleet.nodes["web"]
    with Machine(hub, tmp_path, node) as place:
        yield place


@pytest.fixture
def local(shared, tmp_path):
    """As `machine`, for a test that a link would add nothing to."""
    with Machine(shared, tmp_path) as place:
        yield place


@pytest.fixture(scope="session")
def agent_fleet(tmp_path_factory):
    """A hub and the node `web`, offline, with the real agents signed in to `agent_fleet.model`."""
    with OfflineFleet(tmp_path_factory.mktemp("agents")) as fleet:
        fleet.add_node("web")
        yield fleet


@pytest.fixture(params=["local", "remote"])
def agent_machine(request, agent_fleet):
    """As `machine`, for a test with real agents."""
    node = agent_fleet.nodes["web"] if request.param == "remote" else None
    with AgentMachine(agent_fleet, node) as place:
        yield place


@pytest.fixture(scope="session")
def released(pytestconfig):
    """Strix 0.1.0, for a node (`add_node`) or a keeper (`hub_in`) beside the present hub."""
    return Released.cached(pytestconfig)


@pytest.fixture(scope="session")
def shared_old_fleet(released, tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("old-fleet")) as fleet:
        released.add_node(fleet, "old")
        yield fleet


@pytest.fixture
def old_node(shared_old_fleet, tmp_path):
    """As `machine`: a node of 0.1.0, called `old`, on a hub of the present code."""
    with Machine(shared_old_fleet.hub, tmp_path, shared_old_fleet.nodes["old"]) as place:
        yield place
