"""The account service on a real database, with a clock that the test moves."""

import contextlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from strix_frontends.relay.accounts import Accounts
from strix_frontends.relay.database import Attempt, Database
from strixcore.errors import StrixError
from strixcore.trust.identity import Identity
from tests.support.relay import refused
from tests.support.virtual import run_virtually

ME = "me@example.com"


class Service:
    """It stands in for the mail too."""

    by_mail = True

    def __init__(self, folder):
        self.now = 1_000_000
        self.path = folder / "accounts.db"
        self.database = Database(self.path)
        identity = Identity(folder / "relay.key")
        self.accounts = Accounts(identity, self.database, self, "free", lambda: self.now)

    def allows(self, email):
        return True

    async def deliver(self, email, code):
        self.code = code

    def request(self, device="a", email=ME, source=None):
        run_virtually(self.accounts.request_code(email, device, source))
        return self.code

    def verify(self, code, device="a", email=ME):
        return run_virtually(self.accounts.verify(email, device, code, "box\x1b[2J")).token

    def sign_in(self, device="a", email=ME):
        return self.verify(self.request(device, email), device, email)

    def guess(self):
        self.verify("000001" if self.code == "000-000" else "000000")


@pytest.fixture
def service(tmp_path):
    service = Service(tmp_path)
    yield service
    service.database.close()


def test_a_code_works_once_and_is_stored_only_as_an_hmac(service):
    code = service.request()
    with contextlib.closing(sqlite3.connect(service.path)) as db:
        assert code not in repr(db.execute("SELECT * FROM codes").fetchall())
    device = service.accounts.authenticate(service.verify(code, email=ME.upper()), "a")
    assert (device.email, device.plan, device.name) == (ME, "free", "box[2J")
    with refused("no_code"):
        service.verify(code)


def test_a_code_is_for_one_address_on_one_device(service):
    code = service.request()
    with refused("no_code"):
        service.verify(code, device="b")
    with refused("no_code"):
        service.verify(code, email="you@example.com")


def test_a_code_lasts_ten_minutes(service):
    first, second = service.request("a"), service.request("b")
    service.now += 599
    service.verify(first, "a")
    service.now += 1
    with refused("code_expired"):
        service.verify(second, "b")


@pytest.mark.parametrize("slips", [4, 5])
def test_a_fifth_try_counts_and_a_sixth_does_not(service, slips):
    code = service.request()
    for _ in range(slips):
        with refused("wrong_code", "too_many_tries"):
            service.guess()
    with refused("too_many_tries") if slips == 5 else contextlib.nullcontext():
        assert service.verify(code)


def test_an_address_gets_twenty_wrong_codes_a_day(service):
    waiting = service.request("b")
    for _ in range(4):
        service.request()
        for _ in range(5):
            with refused("wrong_code", "too_many_tries"):
                service.guess()
    with refused("too_many_wrong_codes") as caught:
        service.verify(waiting, "b")
    assert "try again in 24 h" in caught.value.message
    service.now += 86_400
    assert service.sign_in()


def test_an_address_gets_ten_codes_in_ten_minutes(service):
    for _ in range(10):
        service.request()
    service.now += 200
    with refused("too_many_codes") as caught:
        service.request("b")
    assert "try again in 7 min" in caught.value.message
    service.now += 400
    assert service.request()


def test_one_source_cannot_mail_everyone(service, monkeypatch):
    monkeypatch.setattr("strixcore.limits.SIGN_IN_CODES_PER_SOURCE", 2)
    for name in "ab":
        service.request(email=f"{name}@example.com", source="192.0.2.1")
    with refused("too_many_codes"):
        service.request(source="192.0.2.1")
    assert service.request(source="192.0.2.2")


def test_replies_do_not_show_which_addresses_have_accounts(service):
    service.sign_in("b")

    def replies(email):
        with refused("no_code") as before:
            service.verify("000000", email=email)
        sent = run_virtually(service.accounts.request_code(email, "a", None))
        with refused("wrong_code") as after:
            service.verify("000001" if service.code == "000-000" else "000000", email=email)
        return str(before.value), sent, str(after.value)

    assert replies(ME) == replies("nobody@example.com")


def test_a_fourth_device_is_refused_and_keeps_its_code_for_when_there_is_room(service):
    for device in "abca":
        service.sign_in(device)
    code = service.request("d")
    with refused("device_limit") as caught:
        service.verify(code, "d")
    assert "strix account devices remove" in caught.value.message
    service.database.revoke("b", ME)
    service.verify(code, "d")
    service.database.set_plan(ME, "team")
    service.sign_in("e")
    assert sorted(device.id for device in service.database.devices(ME)) == list("acde")


def test_devices_that_race_get_three_places_between_them(service):
    attempts = [Attempt(ME, device, b"digest") for device in "abcdefgh"]
    for attempt in attempts:
        service.database.store_code(attempt, None, 0)
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(service.database.sign_in, each, "", "free", 0) for each in attempts]
    errors = [error.code for each in tries if (error := each.exception())]
    assert errors == ["device_limit"] * 5
    assert len(service.database.devices(ME)) == 3


def test_signing_in_again_revokes_the_token_before(service):
    old, new = service.sign_in(), service.sign_in()
    assert service.accounts.authenticate(new, "a")
    with refused("token_revoked"):
        service.accounts.authenticate(old, "a", any_age=True)


def test_a_device_is_revoked_only_by_a_prefix_that_is_its_own_within_its_account(service):
    for device in ("ab", "ac"):
        service.sign_in(device)
    service.sign_in("z", "you@example.com")
    for prefix in ("", "a", "%", "z"):
        with refused("unknown_device"):
            service.database.revoke(prefix, ME)
    assert len(service.database.devices()) == 3


def test_a_database_that_is_newer_or_damaged_is_reported_and_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "newer")) as db:
        db.execute("PRAGMA user_version = 99")
    (tmp_path / "damaged").write_text("not a database, but somebody's notes")
    for name, advice in (("newer", "upgrade Strix"), ("damaged", "backup")):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(StrixError, match=advice):
            Database(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
