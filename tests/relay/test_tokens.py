"""Tokens, as a device holds them and a real relay judges them."""

import dataclasses
import json
import time

import pytest

from strix_frontends.daemon.relaying import peer_streams
from strix_frontends.daemon.relaying.account import editing_settings
from strix_frontends.daemon.relaying.exchange import exchange
from strixcore.engine import tasks
from strixcore.formats.relay_protocol import Ask, Done
from strixcore.trust.identity import Identity
from strixcore.trust.tokens import Token
from tests.support.relay import Relay, device, on_loop, present, refused, until

HOUR = 3600


async def listen(account, token, identity=None):
    ask = Ask(verb="listen")
    await exchange(account.require(), identity or account.identity, "x", token, ask, Done)


def claims(relay, account):
    key = Identity(relay.data / "relay.key").public_key
    return Token.read(account.settings().token, key, account.identity.id)


def aged(relay, account, hours):
    old = dataclasses.replace(claims(relay, account), issued_at=time.time() - hours * HOUR)
    return old.sign(Identity(relay.data / "relay.key"))


def store(account, token):
    with editing_settings(account.identity.path.with_suffix(".json")) as stored:
        stored.token = token


@on_loop
async def test_a_forged_expired_revoked_or_borrowed_token_is_refused(relay, tmp_path):
    node, other = await relay.devices(tmp_path, 2)
    token = node.settings().token
    await listen(node, aged(relay, node, 95))
    with refused("token_expired"):
        await listen(node, aged(relay, node, 97))
    with refused("bad_token"):
        await listen(node, claims(relay, node).sign(node.identity))
    with refused("bad_token"):
        await listen(node, "")
    with refused("wrong_device"):
        await listen(other, token)
    assert (await node.logout()).revoked
    with refused("token_revoked"):
        await listen(other, token, node.identity)


@on_loop
async def test_naming_a_devices_key_is_not_holding_it(relay, tmp_path):
    node, other = await relay.devices(tmp_path, 2)
    other.identity.public_key = node.identity.public_key
    with refused("bad_proof"):
        await listen(other, node.settings().token)


@on_loop
async def test_a_token_renews_by_itself_half_way_through_its_life(relay, tmp_path):
    (node,) = await relay.devices(tmp_path, 1)
    store(node, aged(relay, node, 12 - 0.1 / HOUR))
    async with present(node):
        await until(lambda: claims(relay, node).issued_at > time.time() - HOUR)


@on_loop
async def test_a_machine_that_was_off_for_a_month_renews_and_goes_on(relay, tmp_path):
    hub, node = await relay.devices(tmp_path, 2)
    store(hub, aged(relay, hub, 30 * 24))
    async with present(node):
        await peer_streams.dial(hub, node.identity.id)
    assert claims(relay, hub).issued_at > time.time() - HOUR


@on_loop
async def test_of_two_devices_that_race_for_the_last_place_one_gets_it(relay, tmp_path):
    first, _ = await relay.devices(tmp_path, 2, email := relay.new_email())
    racers, codes = [device(tmp_path / name) for name in "ab"], []
    for racer in racers:
        await racer.request_code(email, relay.url)
        codes.append(relay.code_for(email))
    with refused("device_limit"):
        await tasks.gather(r.verify(email, code) for r, code in zip(racers, codes, strict=True))
    assert (await first.status()).devices == 3


@on_loop
async def test_status_and_logout_work_while_the_relay_is_down(tmp_path):
    with Relay(tmp_path / "relay") as relay:
        (node,) = await relay.devices(tmp_path, 1)
        relay.accounts("set-plan", node.settings().email, "team")
        assert (await node.status()).plan == "team"
    status = await node.status()
    assert (status.signed_in, status.plan, status.devices) == (True, "team", None)
    assert "cannot reach the relay" in status.last_error
    assert not (await node.logout()).revoked
    assert not node.signed_in


@on_loop
async def test_the_file_is_private_and_keeps_keys_that_are_not_ours(relay, tmp_path):
    (path := tmp_path / "strixd.json").write_bytes(b'\xef\xbb\xbf{\r\n"mine": [1]}\r\n')
    await relay.sign_in(node := device(tmp_path), relay.new_email())
    node.set_relay(relay.url.replace("127.0.0.1", "localhost"))
    assert node.signed_in
    node.set_relay("relay.example.com")
    assert not node.signed_in
    assert json.loads(path.read_bytes())["mine"] == [1]
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", ['{"relay": "a",}', "[]", '{"token": 5}', '{"version": 9}'])
def test_a_file_that_cannot_be_read_is_not_overwritten(tmp_path, text):
    (tmp_path / "strixd.json").write_text(text)
    with refused("damaged_file", "unknown_format"):
        device(tmp_path).set_relay("relay.example.com")
    assert (tmp_path / "strixd.json").read_text() == text


def test_a_version_in_quotes_is_damage_and_no_reason_to_upgrade(tmp_path):
    (tmp_path / "strixd.json").write_text('{"version": "1"}')
    with refused("damaged_file"):
        device(tmp_path).set_relay("relay.example.com")
