import pytest

from tests.support.relay import Relay


@pytest.fixture(scope="package")
def relay(tmp_path_factory):
    with Relay(tmp_path_factory.mktemp("relay")) as running:
        yield running
