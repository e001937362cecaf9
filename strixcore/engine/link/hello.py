"""The first message each way on a link, which settles the protocol's version."""

from __future__ import annotations

import os
from dataclasses import dataclass

from strixcore import __version__
from strixcore.errors import Unavailable
from strixcore.formats.frames import FrameError
from strixcore.formats.shapes import ShapeError, from_json, to_json
from strixcore.system import is_wsl

from .channel import Channel

PROTOCOL = 1
OLDEST_PROTOCOL = 1
_LONGEST_TEXT = 80


@dataclass(frozen=True, kw_only=True)
class Hello:
    protocol: int = PROTOCOL
    oldest_protocol: int = OLDEST_PROTOCOL
    boot: str
    """Changes whenever the sender forgets its requests, as at a restart."""
    version: str = __version__
    os: str = os.uname().sysname.lower()
    wsl: bool = False


def new_boot() -> str:
    return os.urandom(12).hex()


def send_hello(channel: Channel, boot: str) -> None:
    channel.send(to_json(Hello(boot=boot, wsl=is_wsl())))


async def receive_hello(channel: Channel) -> Hello:
    try:
        hello = from_json(Hello, await channel.receive())
    except ShapeError as error:
        raise FrameError(f"the hello is not valid: {error}") from None
    texts = (hello.boot, hello.version, hello.os)
    if not all(len(text) <= _LONGEST_TEXT and text.isprintable() for text in texts):
        raise FrameError("the hello is not valid")
    if hello.oldest_protocol > PROTOCOL or hello.protocol < OLDEST_PROTOCOL:
        raise Unavailable(
            "unknown_protocol",
            f"Strix {__version__} (link protocol {PROTOCOL}) cannot talk to {hello.version} "
            f"(protocol {hello.protocol}); update the older one",
        )
    return hello
