"""A TCP proxy on loopback that can delay, freeze, cut, record and alter what passes."""

import contextlib
import queue
import socket
import threading
import time


class Proxy:
    def __init__(self, target_port, *, round_trip=0.0):
        self.alter = lambda data, upstream: data
        """Sees every chunk, and gives what to pass on in its place."""
        self._target, self._delay = ("127.0.0.1", target_port), round_trip / 2
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets, self._dead = [], set()
        self._asleep = False
        _spawn(self._accept)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        _end(self._listener)
        self.cut()
        for each in (self._listener, *self._sockets):
            each.close()

    def in_place_of(self, relay):
        """The relay's URL, by way of this proxy."""
        return relay.url.replace(f":{relay.port}", f":{self.port}")

    def cut(self):
        """End the connections that are open now."""
        for each in list(self._sockets):
            _end(each)

    @contextlib.contextmanager
    def asleep(self):
        """Forward nothing and close nothing. Connections from before the end stay dead."""
        self._asleep = True
        self._dead.update(self._sockets)
        try:
            yield
        finally:
            self._asleep = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._sockets.append(near)
                if not self._asleep:
                    self._join(near)

    def _join(self, near):
        try:
            far = socket.create_connection(self._target)
        except OSError:
            return _end(near)
        self._sockets.append(far)
        for source, sink in ((near, far), (far, near)):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            in_flight = queue.Queue(4096 if self._delay else 4)
            _spawn(self._take, source, in_flight, source is near)
            _spawn(self._give, sink, in_flight)
        return None

    def _take(self, source, in_flight, upstream):
        with contextlib.suppress(OSError):
            while data := source.recv(256 * 1024):
                in_flight.put((time.monotonic() + self._delay, self.alter(data, upstream)))
        in_flight.put(None)

    def _give(self, sink, in_flight):
        for due, data in iter(in_flight.get, None):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            if sink not in self._dead:
                with contextlib.suppress(OSError):
                    sink.sendall(data)
        if sink not in self._dead:
            _end(sink)


def _end(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _spawn(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()
