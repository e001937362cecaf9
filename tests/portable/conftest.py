"""Here the shared hub takes the path that a Mac takes."""

import pytest

from tests.engine.shells.hub.conftest import ready, spawn  # noqa: F401
from tests.support.sandbox import Sandbox


@pytest.fixture(scope="session")
def portable(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("portable") / "home") as box:
        box.env["STRIX_PORTABLE"] = "1"
        yield box


@pytest.fixture
def shared(portable):
    return portable


@pytest.fixture
def machine(local):
    return local
