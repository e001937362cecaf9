"""A paired node that says what a test tells it to: `python lying_node.py FOLDER`, in ssh's place.

It answers every request with the bytes in `FOLDER/reply`. If there is a `FOLDER/call`, it first
opens a stream of its own to the hub, and sends those bytes down it. With a `FOLDER/stay`, it leaves
tunnels' streams unread.
"""

import contextlib
import socket
import sys
from pathlib import Path

from strix_frontends.runtime import loop
from strix_frontends.runtime.streams import SocketStream
from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import new_boot, receive_hello, send_hello
from strixcore.engine.link.link import Link
from strixcore.engine.link.timing import Timing
from strixcore.formats.frames import STDIO_MARK
from strixcore.trust.identity import Identity


async def serve(folder):
    async def answer(stream):
        request = await Channel(stream).receive()
        with contextlib.suppress(FileNotFoundError):
            call = (folder / "call").read_bytes()
            (folder / "call").unlink()
            link.open().write(call)
            await tasks.wait(link.closed)
        stream.write((folder / "reply").read_bytes())
        if not ((folder / "stay").exists() and request["op"].startswith("tunnels_")):
            stream.close()
        elif request["op"] == "tunnels_accept":
            stream.write_eof()

    pipe = SocketStream(socket.socket(fileno=0))
    pipe.write(STDIO_MARK)
    channel = Channel((await pinning.accept(pipe, Identity(folder / "key"), lambda _: True)).stream)
    await receive_hello(channel)
    link = Link(channel.stream, Timing(), lambda stream: tasks.Task(answer(stream)))
    send_hello(channel, new_boot())
    await link.run(channel.take_rest())


if __name__ == "__main__":
    loop.run(serve(Path(sys.argv[1])))
