"""A relay's URL: `wss://HOST[:PORT][/PATH][#RELAY-ID]`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from strixcore.errors import BadRequest

from ...runtime.dialling import authority, is_loopback

_SECURE = {"wss": True, "https": True, "ws": False, "http": False}


@dataclass(frozen=True)
class RelayAddress:
    secure: bool
    host: str
    port: int
    path: str = ""
    pin: str = ""
    """The relay's id. Without it, the system's certificate authorities decide."""

    @classmethod
    def parse(cls, url: str) -> RelayAddress:
        """A bare `HOST[:PORT]` means `wss://`."""
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"wss://{url}")
            secure, host = _SECURE[parts.scheme], (parts.hostname or "").encode("idna").decode()
            port = parts.port or (443 if secure else 80)
            if not re.fullmatch(r"[\w.:%-]+", host) or not re.fullmatch("[!-~]*", parts.path):
                raise ValueError
            if parts.username is not None or parts.query:
                raise ValueError
        except (ValueError, KeyError):
            raise BadRequest(
                "bad_relay",
                "a relay's URL looks like wss://HOST:PORT#RELAY-ID; `strix-relay serve` prints it",
            ) from None
        pin = parts.fragment.lower()
        if pin and not re.fullmatch("[a-z2-7]{26}", pin):
            raise BadRequest("bad_relay", "the id after # has 26 characters; copy the whole URL")
        if not secure and not is_loopback(host):
            raise BadRequest(
                "bad_relay", "ws:// is not encrypted, and only for loopback; use wss://"
            )
        return cls(secure, host, port, parts.path.rstrip("/"), pin)

    @property
    def authority(self) -> str:
        return authority(self.host, self.port)

    def __str__(self) -> str:
        url = f"{'wss' if self.secure else 'ws'}://{self.authority}{self.path}"
        return f"{url}#{self.pin}" if self.pin else url
