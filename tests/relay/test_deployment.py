"""The relay as the manual sets it up: under its unit, behind HAProxy, and after an upgrade."""

import contextlib
import json
import os
import re
import shutil
import socket
import sqlite3
import ssl
import subprocess
import urllib.request
from pathlib import Path

import pytest

from strix_frontends.daemon.relaying import peer_streams
from tests.support.certificates import loopback_certificate
from tests.support.conditions import need
from tests.support.relay import Relay, answers, device, on_loop, present, read_all, refused
from tests.support.sandbox import BIN

ROOT = Path(__file__).parents[2]
UNIT = (ROOT / "share/strix-relay.service").read_text()
MANUAL = (ROOT / "docs/relay.md").read_text()


def test_systemd_has_no_complaint_about_the_unit(tmp_path):
    unit = tmp_path / "strix-relay.service"
    unit.write_text(UNIT.replace("/usr/local/bin", str(BIN)))
    done = subprocess.run([need("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert unit.name not in done.stdout + done.stderr


def test_the_units_command_needs_no_home_and_stops_cleanly(sandbox, tmp_path):
    (line,) = re.findall("^ExecStart=/usr/local/bin/(.*)", UNIT, re.MULTILINE)
    (flags,) = re.findall("^STRIX_RELAY_FLAGS=(.*)", MANUAL, re.MULTILINE)
    line = line.replace("$STRIX_RELAY_FLAGS", flags).replace("0.0.0.0:7844", "127.0.0.1:0")
    words = line.replace("/var/lib", str(tmp_path)).split()
    env = sandbox.env | {"HOME": str(tmp_path / "nowhere"), "STRIX_SMTP_PASSWORD": "x"}
    with sandbox.popen(*words, env=env, stdout=subprocess.PIPE, text=True) as relay:
        url = relay.stdout.readline()
        relay.terminate()
    assert url.startswith("wss://127.0.0.1:")
    assert relay.returncode == 0
    assert not (tmp_path / "nowhere").exists()


@pytest.fixture
def proxied(tmp_path, monkeypatch):
    """A relay behind a real HAProxy, with the manual's configuration."""
    certificate = loopback_certificate(tmp_path / "relay.pem")
    (config,) = re.findall("```haproxy\n(.*?)```", MANUAL, re.DOTALL)
    with contextlib.ExitStack() as stack:
        door = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"wss://127.0.0.1:{door.getsockname()[1]}"
        relay = stack.enter_context(Relay(tmp_path / "relay", "--url", url))
        for theirs, ours in {
            "maxconn 8000": "maxconn 100",
            ":443": f"fd@{door.fileno()}",
            "/etc/haproxy/relay.pem": str(certificate),
            ":7844": f":{relay.port}",
        }.items():
            assert theirs in config
            config = config.replace(theirs, ours)
        (tmp_path / "haproxy.cfg").write_text(config)
        command = [need("haproxy"), "-db", "-f", tmp_path / "haproxy.cfg"]
        stack.callback(
            stack.enter_context(subprocess.Popen(command, pass_fds=[door.fileno()])).kill
        )
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert relay.url == url
        yield relay


@on_loop
async def test_devices_meet_behind_haproxy_and_come_back_after_a_restart(proxied, tmp_path):
    hub, node = await proxied.devices(tmp_path, 2)
    data = b"\x17\x03\x03" + os.urandom(3_000_000)

    async def send_back(stream):
        stream.write(await read_all(stream))

    async with present(node, send_back):
        for _ in range(2):
            stream = await peer_streams.dial(hub, node.identity.id, wait=25, for_tls=True)
            stream.write(data)
            stream.write_eof()
            assert await read_all(stream) == data
            proxied.restart()
    with contextlib.closing(sqlite3.connect(proxied.data / "accounts.db")) as database:
        assert ("codes from 127.0.0.1",) in database.execute("SELECT subject FROM tallies")


@on_loop
async def test_a_proxys_certificate_must_be_trusted_and_matches_no_pin(
    proxied, tmp_path, monkeypatch
):
    account = device(tmp_path / "hub")
    with refused("wrong_relay"):
        await account.request_code("me@example.com", f"{proxied.url}#{'a' * 26}")
    monkeypatch.delenv("SSL_CERT_FILE")
    with refused("relay_not_trusted"):
        await account.request_code("me@example.com", proxied.url)
    assert "me@example.com" not in proxied.stderr()


def test_health_answers_through_the_proxy(proxied):
    https = urllib.request.HTTPSHandler(context=ssl.create_default_context())
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)
    with direct.open(proxied.url.replace("wss", "https") + "/health") as reply:
        assert json.load(reply)["ok"]


@pytest.mark.parametrize("kept", sorted(ROOT.glob("tests/fixtures/relay-*")), ids=os.path.basename)
@on_loop
async def test_an_earlier_versions_relay_still_knows_its_devices(kept, tmp_path):
    shutil.copytree(kept / "devices", tmp_path / "devices")
    hub, node, lost = (device(tmp_path / "devices", name) for name in ("hub", "node", "lost"))
    relay = Relay(tmp_path / "relay")
    shutil.copytree(kept / "data", relay.data)
    with relay:
        plans = {row["email"]: row["plan"] for row in relay.accounts("list")["accounts"]}
        assert plans == {"free@example.com": "free", "team@example.com": "team"}
        for account in (hub, node, lost):
            account.set_relay(relay.url)
        for account in (hub, node):
            await account.renew()
        async with present(node):
            assert await answers(await peer_streams.dial(hub, node.identity.id))
        with refused("token_revoked"):
            await lost.renew()
