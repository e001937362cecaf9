"""Sockets, certificates and advice, as a Mac or WSL needs them."""

import errno
import fcntl
import os
import socket
import ssl
import threading

import pytest
import truststore

from strix_frontends.cli.setup import checks
from strix_frontends.runtime import dialling, sockets
from strixcore import system
from strixcore.client import connection
from strixcore.engine.link.tls import TlsError, TlsStream
from tests.support.certificates import loopback_certificate
from tests.support.relay import on_loop


def pretend(monkeypatch, name, release):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result((name, "here", release, "", "arm64")))


def test_small_socket_buffers_are_widened(monkeypatch):
    monkeypatch.setattr(system, "PORTABLE", True)
    near, far = socket.socketpair()
    with near, far:
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
        near.setblocking(False)
        system.widen(near)
        assert near.send(bytes(100_000)) == 100_000


def test_a_daemon_that_refuses_and_holds_its_lock_is_tried_again(portable, monkeypatch, tmp_path):
    monkeypatch.setattr(connection, "PORTABLE", True)
    portable.connect().close()
    path = tmp_path / "hub.sock"
    with socket.socket(socket.AF_UNIX) as refusing, open(tmp_path / "hub.lock", "w") as lock:
        connection.at_socket_path(str(path), refusing.bind)
        assert connection.connect_if_running(str(path)) is None

        def make_room(seconds):
            path.unlink()
            path.symlink_to(portable.strix_home / "hub.sock")

        fcntl.flock(lock, fcntl.LOCK_EX)
        monkeypatch.setattr(connection.time, "sleep", make_room)
        reached = connection.connect_if_running(str(path))
    assert reached.greeting["pid"] == portable.pid("hub.lock")
    reached.close()


@on_loop
async def test_the_systems_store_decides_unless_a_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(dialling, "PORTABLE", True)
    monkeypatch.setattr(dialling, "_shared_trust", dialling.trusting_context)
    threads, step = set(), ssl.SSLObject.do_handshake

    def noted_step(tls):
        threads.update(() if tls.server_side else [threading.current_thread()])
        step(tls)

    monkeypatch.setattr(ssl.SSLObject, "do_handshake", noted_step)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.load_cert_chain(certificate := loopback_certificate(tmp_path / "server.pem"))
    listening = sockets.bind_tcp("127.0.0.1", 0)
    listener = sockets.Listener(listening, lambda stream: TlsStream(stream, server).handshake())

    async def shake_hands():
        stream = await sockets.connect_tcp(*listening.getsockname())
        try:
            await dialling.secure(stream, "127.0.0.1")
        finally:
            stream.close()

    assert type(dialling.trusting_context()) is truststore.SSLContext
    with pytest.raises(TlsError, match="CERTIFICATE_VERIFY_FAILED"):
        await shake_hands()
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    await shake_hands()
    listener.close()
    assert threads
    assert threading.current_thread() not in threads


@pytest.mark.parametrize(("release", "named"), [("24.1.0", True), ("23.6.0", False)])
@on_loop
async def test_local_network_privacy_is_named_from_macos_15(monkeypatch, release, named):
    pretend(monkeypatch, "Darwin", release)
    monkeypatch.setattr(socket.socket, "connect_ex", lambda *_: errno.EHOSTUNREACH)
    with pytest.raises(OSError, match="No route to host") as caught:
        await sockets.connect_tcp("127.0.0.1", 9)
    assert ("Local Network" in caught.value.strerror) == named
    by_ssh = "ssh: connect to host box port 22: No route to host"
    assert ("Local Network" in system.with_network_advice(by_ssh)) == named
    assert system.with_network_advice("Connection refused") == "Connection refused"


@pytest.mark.parametrize(("online", "status"), [(True, "ok"), (False, "warn")])
def test_doctor_suspects_it_when_a_node_is_away(monkeypatch, online, status):
    answer = {"nodes": [{"online": online}], "lastError": None}
    monkeypatch.setattr(checks, "_call", lambda operation: answer)
    pretend(monkeypatch, "Linux", "6.1.0")
    assert not [*checks.network(), *checks.wsl()]
    pretend(monkeypatch, "Darwin", "24.1.0")
    (finding,) = checks.network()
    assert finding.status == status
    assert "Local Network" in (finding.remedy or finding.detail)


def test_doctor_warns_that_wsl_stops(monkeypatch):
    pretend(monkeypatch, "Linux", "5.15.167.4-microsoft-standard-WSL2")
    (finding,) = checks.wsl()
    assert finding.status == "warn"
    assert "last window" in finding.detail
