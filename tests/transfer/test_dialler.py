import socket

import pytest

from strix_frontends.daemon.tunnels.endpoints import SocketDialler
from strix_frontends.runtime import loop
from strixcore.engine import tasks
from strixcore.formats.addresses import Address
from tests.support.relay import on_loop


@pytest.mark.parametrize("host", [None, "127.0.0.1"])
@on_loop
async def test_a_dial_that_is_called_off_does_not_look_like_an_empty_request(host):
    with socket.create_server(("127.0.0.1", 0)) as server:
        dialling = tasks.Task(SocketDialler().dial(Address(host, server.getsockname()[1])))
        # Just after its first step, in which the kernel makes the connection.
        loop.current().soon(dialling.cancel)
        await tasks.wait(dialling.done)
        with pytest.raises(tasks.Cancelled):
            dialling.result()
        with server.accept()[0] as connection, pytest.raises(ConnectionResetError):
            connection.recv(1)
