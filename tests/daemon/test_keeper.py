"""The keeper's protocol, spoken as a daemon speaks it."""

import contextlib

import pytest

from strixcore.client.connection import Connection


class Daemon:
    """Takes a session's keeper over from a hub that has been killed."""

    def __init__(self, connection, uuid):
        self._connection, self._uuid = connection, uuid

    def type(self, number, data, **more):
        request = {"do": "input", "id": number, "uuid": self._uuid, "withData": True}
        self._connection.send({**request, **more})
        self._connection.send_data(data)

    def next(self, key):
        while key not in (message := self._connection.receive()):
            pass
        return message


@pytest.fixture
def daemon_of(sandbox):
    with contextlib.ExitStack() as stack:

        def take_over(command):
            with sandbox.library() as hub:
                session = hub.spawn(command, cwd="/")
                assert session.wait().reason == "needs_input"
            sandbox.kill()
            connection = Connection(str(sandbox.strix_home / "hub/keeper.sock"))
            stack.callback(connection.close)
            return Daemon(connection, session.uuid)

        yield take_over


@pytest.mark.parametrize("command", ["cat", "stty -echo; cat >/dev/null"])
def test_an_input_brings_a_probe_if_asked_even_when_nothing_answers(daemon_of, command):
    daemon = daemon_of(command)
    daemon.type(1, b"one\r", thenProbe=True)
    result = daemon.next("id")["result"]
    assert result["seen"]["probe"]["foreground"] == "cat"
    assert result["seen"]["end"] >= result["cursor"]
    daemon.type(2, b"two\r")
    assert "seen" not in daemon.next("id")["result"]


def test_held_replies_keep_their_order(daemon_of):
    daemon = daemon_of("stty -echo; cat >/dev/null")
    for number in range(30):
        daemon.type(number, b"line\r", thenProbe=number % 3 != 2)
    assert [daemon.next("id")["id"] for _ in range(30)] == list(range(30))


def test_an_input_that_ends_the_program_is_answered_before_the_end_is_told(daemon_of):
    daemon = daemon_of("stty -echo; exec cat")
    daemon.type(1, b"\x04", thenProbe=True)
    assert "seen" in daemon.next("id")["result"]
    while not daemon.next("ended")["ended"]:
        pass
