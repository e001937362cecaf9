"""Calls and typing on a node that is 80 ms away. Each should cost one round trip."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path
from subprocess import PIPE

from strixcore import Hub
from strixcore.wire import frames
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.relay import Relay
from tests.support.sshd import Sshd

from .rows import Row, medians

ROUND_TRIP_MS = 80
_ECHO = "stty raw -echo; echo ready; cat"


def run() -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Relay(Path(folder, "relay")) as relay,
        Sshd(Path(folder, "sshd"), relay.box.env) as sshd,
        Proxy(relay.port, round_trip=ROUND_TRIP_MS / 1000) as to_relay,
        Proxy(sshd.port, round_trip=ROUND_TRIP_MS / 1000) as to_sshd,
        Fleet(Path(folder)) as fleet,
        fleet.hub.library() as hub,
    ):
        fleet.add_relayed_node(relay, "far", node_url=to_relay.in_place_of(relay))
        sshd.ssh += ["-p", str(to_sshd.port)]
        login = [*sshd.ssh, sshd.start_master()]
        return [_commands(hub, login), _typing(hub, login)]


def _commands(hub: Hub, login: list[str]) -> Row:
    def by_ssh() -> None:
        subprocess.run([*login, "true"], stdin=subprocess.DEVNULL, check=True)

    ours, theirs = medians(lambda: hub.run("true", node="far", check=True), by_ssh, times=4)
    return _row("`sessions_run` of `true`", "`ssh` with ControlMaster", ours, theirs)


def _typing(hub: Hub, login: list[str]) -> Row:
    """From a key to its echo, on an attached terminal."""
    with (
        hub.spawn(_ECHO, node="far") as session,
        contextlib.closing(hub.open_connection()) as attached,
        subprocess.Popen([*login, "-qtt", _ECHO], bufsize=0, stdin=PIPE, stdout=PIPE) as ssh,
    ):
        keys, screen = ssh.stdin, ssh.stdout
        assert keys
        assert screen
        assert screen.readline() == b"ready\n"
        cursor = session.wait("ready\n").next_cursor
        attached.request("sessions_attach", {"uuid": session.uuid, "cursor": cursor})

        def by_strix() -> None:
            attached.send_data(b"x")
            while (frame := attached.receive_frame())[0] != frames.DATA:
                frames.parse_message(frame[1])
            assert frame[1] == b"x"

        def by_ssh() -> None:
            keys.write(b"x")
            assert screen.read(1) == b"x"

        try:
            return _row("A key and its echo", "`ssh -t`", *medians(by_strix, by_ssh, times=6))
        finally:
            ssh.terminate()


def _row(work: str, peer: str, ours: float, theirs: float) -> Row:
    title = f"{work} at {ROUND_TRIP_MS} ms, beside {peer}"
    return Row(title, ours, theirs, "ms", "one round trip", ours < 1.5 * ROUND_TRIP_MS)
