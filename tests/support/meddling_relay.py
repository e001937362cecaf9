"""A relay that is ours in all but its manners: `python meddling_relay.py FOLDER strix-relay ...`.

`FOLDER/mode` says what it does to each new call, and `FOLDER/once` to the next bytes that pass.
What it carries goes to `FOLDER/to-node` and `FOLDER/to-hub`, and how a trick ended to `outcomes`.
"""

import contextlib
import sys
from pathlib import Path

from strix_frontends.cli import strix_relay
from strix_frontends.relay import router
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.errors import StrixError
from strixcore.trust.identity import Identity

FOLDER = Path(sys.argv.pop(1))
ALTERATIONS = {
    "flip": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "repeat": lambda data: data + data,
}


def setting(name):
    with contextlib.suppress(FileNotFoundError):
        return (FOLDER / name).read_text()


def append(name, data):
    with (FOLDER / name).open("ab") as file:
        file.write(data)


async def carry(source, sink, direction):
    (FOLDER / direction).write_bytes(b"")
    while data := await source.read():
        append(direction, data)
        alteration, _, where = (setting("once") or "").partition(" ")
        if where == direction:
            (FOLDER / "once").unlink()
            data = ALTERATIONS[alteration](data)
        sink.write(data)
    sink.write_eof()


async def forward(hub, node):
    await tasks.gather([carry(hub, node, "to-node"), carry(node, hub, "to-hub")])


async def call_as_itself(hub, node):
    secured = await pinning.connect(node, Identity(FOLDER / "own.key"), None)
    await Channel(secured.stream).receive()


async def answer_as_itself(hub, node):
    await pinning.accept(hub, Identity(FOLDER / "own.key"), lambda _: True)


async def call_with_the_hubs_certificate(hub, node):
    borrower = Identity(FOLDER / "own.key")
    borrower.certificate, _ = pinning._read_greeting(await Channel(hub).receive())
    secured = await pinning.connect(node, borrower, None)
    await Channel(secured.stream).receive()


async def replay(hub, node):
    node.write((FOLDER / "to-node").read_bytes())
    while await node.read():
        pass


async def meddle(hub, node):
    mode = setting("mode") or "forward"
    try:
        await globals()[mode](hub, node)
        outcome = "ended"
    except StrixError as error:
        outcome = error.code
    except OSError:
        outcome = "cut"
    finally:
        hub.abort()
        node.abort()
    append("outcomes", f"{mode} {outcome}\n".encode())


async def dial(self, connection, device_id, wait, honest=router.Router.dial):
    """`FOLDER/DEVICE-ID` names another device to ring in that one's place."""
    await honest(self, connection, setting(device_id) or device_id, wait)


if __name__ == "__main__":
    router.splice, router.Router.dial = meddle, dial
    del sys.argv[1]
    sys.exit(strix_relay.main())
