"""base64url without padding, as terminal bytes travel in JSON."""

import base64

from .errors import BadRequest


def encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def decode(text: str) -> bytes:
    """Accept only what `encode` can produce: no padding, `+`, `/`, spaces or stray bits."""
    try:
        data = base64.urlsafe_b64decode(text + "=" * (-len(text) % 4))
    except ValueError:
        raise BadRequest("invalid_base64") from None
    if encode(data) != text:
        raise BadRequest("invalid_base64")
    return data
