"""The page's WebSocket, spoken without a browser."""

import hmac
import itertools
import json
import socket
from urllib.parse import urlsplit

from wsproto import ConnectionType, WSConnection, events


def new_link(box):
    """The hub's port, and a ticket."""
    url = urlsplit(box.call("page_link")["url"])
    return url.port, url.fragment.removeprefix("ticket=")


class PageSocket:
    """`status` is the answer to the upgrade. `origin=None` sends none."""

    def __init__(self, port, *, origin="own", host=None):
        host = host or f"127.0.0.1:{port}"
        origin = f"http://{host}" if origin == "own" else origin
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._origin = origin
        self._ids = itertools.count(1)
        headers = [(b"origin", origin.encode())] if origin else []
        self._send(events.Request(host=host, target="/page/socket", extra_headers=headers))
        self.status = getattr(self._next_event(), "status_code", 101)

    @classmethod
    def enter(cls, box):
        port, ticket = new_link(box)
        page = cls(port)
        page.port, page.token = port, page.hello(ticket=ticket)["token"]
        return page

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._socket.close()

    def hello(self, **credentials):
        """Go through the handshake with a `ticket` or a `token`. Gives the hub's last word."""
        ((kind, secret),) = credentials.items()
        secret_id, _, key = secret.partition("-")
        self.send({"v": 2, "nonce": "ours", kind: secret_id})
        if "error" in (answer := self.receive()):
            return answer
        said = f"tab\n{self._origin}\nours\n{answer['nonce']}"
        self.send({"proof": hmac.digest(key.encode(), said.encode(), "sha256").hex()})
        return self.receive()

    def send(self, message):
        self._send(events.TextMessage(message if isinstance(message, str) else json.dumps(message)))

    def receive(self):
        """The next message, or None once the hub has closed."""
        text = ""
        while isinstance(event := self._next_event(), events.TextMessage):
            text += event.data
            if event.message_finished:
                return json.loads(text)
        return None

    def start(self, operation, /, **arguments):
        self.send({"id": (number := next(self._ids)), "op": operation, "args": arguments})
        return number

    def call(self, operation, /, **arguments):
        """The next message, which must be this call's."""
        number = self.start(operation, **arguments)
        reply = self.receive()
        assert reply["id"] == number, reply
        return reply

    def _send(self, event):
        self._socket.sendall(self._protocol.send(event))

    def _next_event(self):
        while (event := next(self._protocol.events(), None)) is None:
            self._protocol.receive_data(self._socket.recv(65536) or None)
        return event
