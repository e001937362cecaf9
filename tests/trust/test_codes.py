import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.errors import BadRequest
from strixcore.trust.codes import ALPHABET, PairCode, parse_email, parse_sign_in_code
from tests.support.relay import refused


def test_a_pair_code_has_three_groups_and_keeps_its_secret_out_of_logs():
    code = PairCode.generate()
    assert re.fullmatch(r"(\w{4}-){2}\w{4}", str(code))
    assert code.secret not in repr(code)


@given(
    st.text(ALPHABET, min_size=12, max_size=12),
    st.lists(st.sampled_from(["", "-", " ", "\u2013", "\r\n", "\xa0"]), min_size=12, max_size=12),
)
def test_case_dashes_spaces_and_look_alikes_do_not_matter(text, gaps):
    typed = "".join(map(str.__add__, text, gaps)).lower().replace("0", "o").replace("1", "l")
    assert PairCode.parse(typed) == PairCode(text[:4], text[4:])


@given(st.text() | st.text(ALPHABET + "U-!", min_size=11, max_size=14))
def test_any_text_is_a_code_or_a_clear_refusal(text):
    try:
        code = PairCode.parse(text)
    except BadRequest:
        return
    assert re.fullmatch(f"[{ALPHABET}]{{12}}", code.locator + code.secret)


def test_a_sign_in_code_is_six_digits_with_or_without_its_dash():
    assert parse_sign_in_code("093532") == parse_sign_in_code(" 093-532\n") == "093-532"
    for typed in ("93532", "0935321", "\u0660" * 6):
        with refused("bad_code"):
            parse_sign_in_code(typed)


def test_an_address_has_one_spelling():
    assert parse_email(" O'Neil+strix@Example.COM\n") == "o'neil+strix@example.com"


@pytest.mark.parametrize(
    "typed",
    ["", "me", "a@b,c@d", "a@b\nBcc: c@d", "A <a@b>", "a%c@b", "a@b\x1b[2J", "a" * 300 + "@b"],
)
def test_an_address_cannot_carry_anything_else(typed):
    with refused("bad_email"):
        parse_email(typed)
