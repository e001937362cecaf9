"""Small servers on loopback, for the far end of a tunnel."""

import contextlib
import socket
import threading


@contextlib.contextmanager
def serving(handle, host="127.0.0.1"):
    """Run `handle(connection)` on a thread for each connection. Gives the port."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family, backlog=1024) as listener:

        def serve(connection):
            with connection, contextlib.suppress(OSError):
                handle(connection)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def echo(connection):
    while data := connection.recv(65_536):
        connection.sendall(data)


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(65_536), b""))


def dial(address):
    return socket.create_connection(address, timeout=60)


def exchange(address, data):
    """Send, shut the sending side, and give the whole answer."""
    with dial(address) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return read_all(connection)
