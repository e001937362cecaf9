"""Tokens and codes: only what was signed is accepted, and the rest is refused in our own words."""

import contextlib
import tempfile
from pathlib import Path

from strixcore import codec
from strixcore.errors import BadRequest, Forbidden
from strixcore.trust.codes import PairCode, parse_email, parse_sign_in_code
from strixcore.trust.identity import Identity
from strixcore.trust.tokens import Entitlement, Token

with tempfile.TemporaryDirectory() as _folder:
    _relay = Identity(Path(_folder, "key"))
_CLAIMS = {"device_id": "d", "email": "a@example.com", "issued_at": 1.0}
_SIGNED = {
    Token: Token(sign_in="s", **_CLAIMS).sign(_relay),
    Entitlement: Entitlement(plan="free", device_limit=3, **_CLAIMS).sign(_relay),
}
SEEDS = [
    *(text.encode() for text in _SIGNED.values()),
    *(codec.decode(text.split(".")[1]) for text in _SIGNED.values()),
    *(b"abcd-efgh-jkmn", b"093 532", b"You@Example.com"),
]
WORDS = [b".", b"=", b"null", b"NaN", b"1e999", b"9" * 60, "ßİ\u2013\u212a".encode(), b"\r\n"]


def check(data):
    text = data.decode(errors="surrogateescape")
    for kind, signed in _SIGNED.items():
        with contextlib.suppress(Forbidden):
            kind.check(text, _relay.public_key, "d", now=2)
            assert text == signed
        # A relay is not trusted either, and it can sign anything.
        signature = codec.encode(_relay.sign(kind.label, data))
        with contextlib.suppress(Forbidden):
            forged = f"{kind.label}.{codec.encode(data)}.{signature}"
            claims = kind.check(forged, _relay.public_key, "d", now=2)
            assert claims.renew_at <= claims.expires_at < float("inf")
    with contextlib.suppress(BadRequest):
        assert codec.encode(codec.decode(text)) == text
    for parse in (PairCode.parse, parse_sign_in_code, parse_email):
        try:
            parsed = parse(text)
        except BadRequest:
            continue
        assert str(parsed).isascii()
        assert str(parsed).isprintable()
        assert parse(str(parsed)) == parsed
