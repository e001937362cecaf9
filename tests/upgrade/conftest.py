import pytest

from tests.support.bare import Releases


@pytest.fixture(scope="session")
def releases(tmp_path_factory):
    return Releases(tmp_path_factory.mktemp("releases"))
