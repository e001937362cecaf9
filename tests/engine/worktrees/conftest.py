import pytest

from tests.support.fleet import Fleet
from tests.support.machine import Machine
from tests.support.repositories import Checkout

FILES = {"a.txt": "one\ntwo\n", "src/b.txt": "b\n", ".gitignore": ".env\nbuild/\n"}


@pytest.fixture
def repo(tmp_path):
    return Checkout.new(tmp_path / "app", FILES)


@pytest.fixture(scope="session")
def worktree_fleet(tmp_path_factory):
    """Worktrees stay in a home, so these tests keep off the hubs that others share."""
    with Fleet(tmp_path_factory.mktemp("worktrees")) as fleet:
        fleet.add_node("web")
        yield fleet


@pytest.fixture
def local(worktree_fleet, tmp_path):
    with Machine(worktree_fleet.hub, tmp_path) as place:
        yield place


@pytest.fixture
def node(worktree_fleet, tmp_path):
    with Machine(worktree_fleet.hub, tmp_path, worktree_fleet.nodes["web"]) as place:
        yield place


@pytest.fixture(params=["local", "node"])
def machine(request):
    return request.getfixturevalue(request.param)
