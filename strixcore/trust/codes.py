"""What people type to sign in and to pair: addresses, sign-in codes and pair codes."""

from __future__ import annotations

import re
import secrets
from dataclasses import dataclass, field

from ..errors import BadRequest

ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"
LOCATOR_CHARS = 4
_SECRET_CHARS = 8
# Crockford's base32 reads the letters that look like digits as those digits.
_LOOK_ALIKES = str.maketrans("OIL", "011")
# Mail and chat programs turn a hyphen into one of Unicode's dashes.
_SEPARATORS = re.compile(r"[\s\-\u2010-\u2015\u2212]")
_EMAIL = re.compile(r"[a-z0-9_+'=-]+(\.[a-z0-9_+'=-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)*")
_EMAIL_CHARS = 254


@dataclass(frozen=True)
class PairCode:
    """`str(code)` is the `XXXX-XXXX-XXXX` that a person carries from the hub to the node."""

    locator: str
    """Finds the hub at the relay."""
    secret: str = field(repr=False)
    """Never leaves the two machines."""

    @classmethod
    def generate(cls) -> PairCode:
        return cls.parse("".join(secrets.choice(ALPHABET) for _ in range(12)))

    @classmethod
    def parse(cls, typed: str) -> PairCode:
        """Case, dashes and spaces do not matter."""
        text = _SEPARATORS.sub("", typed).upper().translate(_LOOK_ALIKES)
        if len(text) != LOCATOR_CHARS + _SECRET_CHARS or not set(text) <= set(ALPHABET):
            raise BadRequest(
                "bad_pair_code",
                "a pair code is 12 letters and digits, XXXX-XXXX-XXXX; `strix nodes add` shows one",
            )
        return cls(text[:LOCATOR_CHARS], text[LOCATOR_CHARS:])

    def __str__(self) -> str:
        return f"{self.locator}-{self.secret[:4]}-{self.secret[4:]}"


def generate_sign_in_code() -> str:
    return parse_sign_in_code(f"{secrets.randbelow(1_000_000):06}")


def parse_sign_in_code(typed: str) -> str:
    """The code as `NNN-NNN`."""
    digits = _SEPARATORS.sub("", typed)
    if not re.fullmatch("[0-9]{6}", digits):
        raise BadRequest("bad_code", "a sign-in code is six digits, such as 093-532")
    return f"{digits[:3]}-{digits[3:]}"


def parse_email(typed: str) -> str:
    """The address in lower case. Nothing that could add a recipient or a header gets through."""
    email = typed.strip().lower()
    if len(email) > _EMAIL_CHARS or not _EMAIL.fullmatch(email):
        raise BadRequest("bad_email", "give one plain ASCII address, such as you@example.com")
    return email
