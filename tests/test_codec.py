import base64

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore import codec
from strixcore.errors import BadRequest


@given(st.binary())
def test_bytes_come_back(data):
    text = codec.encode(data)
    assert text == base64.b64encode(data, b"-_").decode().replace("=", "")
    assert codec.decode(text) == data


@given(st.text("AQgw-_+/= \né", max_size=6) | st.text())
def test_only_one_spelling_of_any_bytes_is_accepted(text):
    try:
        data = codec.decode(text)
    except BadRequest:
        return
    assert codec.encode(data) == text


@pytest.mark.parametrize("text", ["Aw==", "Aw=", "A", "Ax", "+/8", "A w", "Aw\n", "é"])
def test_other_base64_is_refused_in_the_words_that_clients_know(text):
    with pytest.raises(BadRequest) as refusal:
        codec.decode(text)
    assert str(refusal.value) == 'BadRequest("invalid_base64")'
