import pytest

from tests.support.shells import SHELLS, BareShell


@pytest.fixture(params=SHELLS)
def name(request):
    return request.param


@pytest.fixture
def start(tmp_path):
    """Starts a shell on a bare PTY, in a home of its own."""
    shells = []

    def start(name, rc="", **options):
        shells.append(BareShell(tmp_path, name, rc, **options))
        return shells[-1]

    yield start
    for shell in shells:
        shell.close()
