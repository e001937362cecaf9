"""A paired node that says what a test tells it to: `python lying_node.py FOLDER`, in ssh's place.

It answers every request with the bytes in `FOLDER/reply`. If there is a `FOLDER/call`, it first
opens a stream of its own to the hub, and sends those bytes down it.
"""

import contextlib
import socket
import sys
from pathlib import Path

from strix_frontends.runtime import loop
from strix_frontends.runtime.streams import SocketStream
from strixcore import tasks
from strixcore.trust import pinning
from strixcore.trust.identity import Identity
from strixcore.wire.channel import Channel
from strixcore.wire.frames import STDIO_MARK
from strixcore.wire.hello import new_boot, receive_hello, send_hello
from strixcore.wire.link import Link
from strixcore.wire.timing import Timing


async def serve(folder):
    async def answer(stream):
        await Channel(stream).receive()
        with contextlib.suppress(FileNotFoundError):
            call = (folder / "call").read_bytes()
            (folder / "call").unlink()
            link.open().write(call)
            await tasks.wait(link.closed)
        stream.write((folder / "reply").read_bytes())
        stream.close()

    pipe = SocketStream(socket.socket(fileno=0))
    pipe.write(STDIO_MARK)
    channel = Channel((await pinning.accept(pipe, Identity(folder / "key"), lambda _: True)).stream)
    await receive_hello(channel)
    link = Link(channel.stream, Timing(), lambda stream: tasks.Task(answer(stream)))
    send_hello(channel, new_boot())
    await link.run(channel.take_rest())


if __name__ == "__main__":
    loop.run(serve(Path(sys.argv[1])))
