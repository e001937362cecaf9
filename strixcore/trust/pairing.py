"""Pairing: two devices prove that they know one code, without showing it. No I/O and no clock.

    hub  -> node   opening: the hub's SPAKE2 message
    node -> hub    answer:  the node's SPAKE2 message, and its confirmation of the key
    hub  -> node   proof:   the hub's confirmation

The key covers both device ids, so whoever stands in between gets one guess and nothing else.
"""

from __future__ import annotations

import hmac

from spake2 import SPAKE2_A, SPAKE2_B

from ..errors import Forbidden
from ..limits import PAIR_CODE_SECONDS, PAIR_CODE_TRIES
from .codes import PairCode

_MESSAGE_BYTES = 33
_NEW_CODE = "get a new one with `strix nodes add`"


class Offer:
    """A code on the hub: good for one node, for a minute, and for three tries."""

    def __init__(self, code: PairCode, hub_id: str, now: float) -> None:
        self.code = code
        self.hub_id = hub_id
        self.expires = now + PAIR_CODE_SECONDS
        self.tries_left = PAIR_CODE_TRIES
        self.redeemed = False

    def check_open(self, now: float) -> None:
        if self.redeemed:
            raise Forbidden("pair_code_used", f"the pair code has been used; {_NEW_CODE}")
        if not self.tries_left:
            raise Forbidden(
                "too_many_tries",
                f"the pair code was got wrong {PAIR_CODE_TRIES} times; {_NEW_CODE}",
            )
        if now >= self.expires:
            raise Forbidden("pair_code_expired", f"the pair code has expired; {_NEW_CODE}")


class HubSide:
    """One node's attempt at an offer. Send `opening`, then pass the node's answer to `judge`."""

    def __init__(self, offer: Offer, node_id: str) -> None:
        self._offer = offer
        self._spake = SPAKE2_A(_password(offer.code), offer.hub_id.encode(), node_id.encode())
        self.opening: bytes = self._spake.start()

    def judge(self, answer: bytes, now: float) -> bytes:
        """The proof to send back. A wrong answer costs a try, and raises."""
        offer = self._offer
        offer.check_open(now)
        key = _agree(self._spake, answer[:_MESSAGE_BYTES])
        if key is None or not hmac.compare_digest(answer[_MESSAGE_BYTES:], _confirm(key, b"node")):
            offer.tries_left -= 1
            step = f"check it and try again ({offer.tries_left} left)"
            raise Forbidden(
                "wrong_pair_code",
                f"the pair code is wrong; {step if offer.tries_left else _NEW_CODE}",
            )
        offer.redeemed = True
        return _confirm(key, b"hub")


class NodeSide:
    """Send what `answer` makes of the hub's opening, then pass the hub's proof to `check`."""

    def __init__(self, code: PairCode, hub_id: str, node_id: str) -> None:
        self._spake = SPAKE2_B(_password(code), hub_id.encode(), node_id.encode())
        self._message: bytes = self._spake.start()
        self._key: bytes | None = None

    def answer(self, opening: bytes) -> bytes:
        self._key = _agree(self._spake, opening)
        if self._key is None:
            raise _impostor()
        return self._message + _confirm(self._key, b"node")

    def check(self, proof: bytes) -> None:
        if self._key is None or not hmac.compare_digest(proof, _confirm(self._key, b"hub")):
            raise _impostor()


def _password(code: PairCode) -> bytes:
    return code.secret.encode()


def _agree(spake: SPAKE2_A | SPAKE2_B, message: bytes) -> bytes | None:
    if len(message) != _MESSAGE_BYTES:
        return None
    try:
        return bytes(spake.finish(message))
    except Exception:  # spake2 rejects a bad point with errors that share no base class.
        return None


def _confirm(key: bytes, side: bytes) -> bytes:
    return hmac.digest(key, b"strix pairing 1 " + side, "sha256")


def _impostor() -> Forbidden:
    return Forbidden(
        "wrong_hub", f"whoever answered does not know the pair code, and got nothing; {_NEW_CODE}"
    )
