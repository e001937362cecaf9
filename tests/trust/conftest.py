import pytest

from strixcore.trust.identity import Identity


@pytest.fixture(scope="package")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    return [Identity(folder / f"{number}.key") for number in range(3)]
