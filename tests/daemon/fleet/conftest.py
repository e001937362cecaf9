import pytest

from tests.support.fleet import Fleet
from tests.support.relay import Relay


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as made:
        yield made


@pytest.fixture(scope="package")
def relay(tmp_path_factory):
    with Relay(tmp_path_factory.mktemp("relay")) as running:
        yield running
