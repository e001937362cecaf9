import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore import codec
from strixcore.errors import Forbidden
from strixcore.trust.tokens import Entitlement, Token
from tests.support.relay import refused

HOUR = 3600
CLAIMS = Entitlement(device_id="d", email="a@b.c", issued_at=0, plan="free", device_limit=3)


def test_an_entitlement_lasts_a_day_and_three_more_of_grace(keys):
    text, key = CLAIMS.sign(keys[0]), keys[0].public_key
    assert CLAIMS.expires_at == 24 * HOUR
    assert Entitlement.check(text, key, "d", 96 * HOUR - 1) == CLAIMS
    with refused("token_expired"):
        Entitlement.check(text, key, "d", 96 * HOUR)


def test_it_is_good_for_one_device_one_relay_and_one_use(keys):
    text = CLAIMS.sign(keys[0])
    with refused("wrong_device"):
        Entitlement.check(text, keys[0].public_key, "e", 0)
    with refused("bad_token"):
        Entitlement.check(text, keys[1].public_key, "d", 0)
    with refused("bad_token"):
        Token.check(text.replace(Entitlement.label, Token.label), keys[0].public_key, "d", 0)


def test_a_plan_cannot_be_edited(keys):
    label, claims, signature = CLAIMS.sign(keys[0]).split(".")
    better = codec.encode(codec.decode(claims).replace(b"free", b"team"))
    with refused("bad_token"):
        Entitlement.check(f"{label}.{better}.{signature}", keys[0].public_key, "d", 0)


@given(st.data())
def test_any_other_text_is_refused(keys, data):
    text = CLAIMS.sign(keys[0])
    start = data.draw(st.integers(0, len(text)))
    end = data.draw(st.integers(start, min(start + 3, len(text))))
    changed = data.draw(
        st.text(max_size=3).map(lambda middle: text[:start] + middle + text[end:])
        | st.permutations(text.split(".")).map(".".join)
        | st.just(text[:start])
        | st.text()
    )
    if changed != text:
        with pytest.raises(Forbidden):
            Entitlement.check(changed, keys[0].public_key, "d", 0)
