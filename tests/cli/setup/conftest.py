import pytest

from tests.support.bare import BareNode, Releases
from tests.support.fleet import Fleet, NodeBox


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    return Releases(tmp_path_factory.mktemp("releases"))


@pytest.fixture
def bare(tmp_path):
    with BareNode(tmp_path / "bare home", "bare") as node:
        yield node


@pytest.fixture
def node(tmp_path):
    """A home where this checkout's strixd runs."""
    with NodeBox(tmp_path / "node", "web") as box:
        yield box


@pytest.fixture
def fleet(tmp_path):
    """Ask for it after a node, so that it goes first and starts no node again."""
    with Fleet(tmp_path) as made:
        yield made
