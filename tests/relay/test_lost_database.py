"""A relay that runs on an empty or an old database signs nobody out."""

import shutil

import pytest

from tests.support.relay import Relay, on_loop, present, refused, until


@pytest.fixture(params=["present", "released"])
def own_relay(request, tmp_path, monkeypatch):
    monkeypatch.setenv("STRIX_LINK_TIME_SCALE", "0.1")
    relay = Relay(tmp_path / "relay")
    if request.param == "released":
        relay.box.use(request.getfixturevalue("released").bin)
    with relay:
        yield relay


def restart_on(relay, database):
    """Gives the files that it ran on before."""
    relay.kill()
    before = relay.data.parent / f"before-{relay.process.pid}"
    before.mkdir()
    for path in relay.data.glob("accounts.db*"):
        shutil.move(path, before)
    for path in database.iterdir() if database else ():
        shutil.copy(path, relay.data)
    relay.start()
    return before


@on_loop
async def test_devices_come_back_with_the_good_database(own_relay, tmp_path):
    relay = own_relay
    [node] = await relay.devices(tmp_path, 1, email := relay.new_email())
    relay.kill()
    (backup := tmp_path / "backup").mkdir()
    for path in relay.data.glob("accounts.db*"):
        shutil.copy(path, backup)
    relay.start()
    await relay.sign_in(node, email)
    [newer] = await relay.devices(tmp_path, 1)

    async with present(node) as presence:
        good = restart_on(relay, None)
        await until(lambda: "no record" in (presence.last_error or "") or not node.signed_in)
        restart_on(relay, backup)
        for account in (node, newer):
            with refused("token_revoked"):
                await account.renew()
            assert "accounts.db" in (await account.status()).last_error
        restart_on(relay, good)
        await until(lambda: presence.online)
    assert (await newer.status()).last_error is None


@on_loop
async def test_the_database_alone_holds_every_sign_in_and_revocation(tmp_path):
    with Relay(tmp_path / "relay") as relay:
        kept, lost = await relay.devices(tmp_path, 2)
        await kept.remove_device(lost.identity.id)
        (backup := tmp_path / "backup").mkdir()
        shutil.copy(relay.data / "accounts.db", backup)
        restart_on(relay, backup)
        assert (await kept.status()).devices == 1
        assert not (await lost.status()).signed_in
