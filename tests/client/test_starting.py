"""A daemon that dies as it starts."""

import pytest

from strixcore.client import connection, launch
from strixcore.errors import HubUnavailable


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["", "", "up"], None),
        (["", "", ""], "may say why"),
        (["the disk is full"], "the disk is full"),
    ],
)
def test_only_one_that_says_nothing_is_started_again(words, error, tmp_path, monkeypatch):
    said, up = [], object()

    def start(module, arguments):
        said.append(words[len(said)])
        return said[-1]

    monkeypatch.setattr(launch, "launch", start)
    monkeypatch.setattr(connection, "connect_if_running", lambda *_: up if "up" in said else None)
    path = str(tmp_path / "hub.sock")
    if error:
        with pytest.raises(HubUnavailable, match=error):
            connection.start_daemon("hub", path)
    else:
        assert connection.start_daemon("hub", path) is up
    assert said == words
