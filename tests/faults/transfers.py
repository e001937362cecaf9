"""Work between machines: connections through tunnels, and copies of trees."""

import contextlib
import os
import random
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from strixcore import StrixError
from strixcore.client.connection import answered_within

_HEAD = struct.Struct("!QI")
_PIECE_BYTES = 16 * 1024
# After these, the manual says to start the same copy again.
_COPY_HINDRANCES = {"node_offline", "connection_lost", "copy_not_found", "disk_full"}


class Tunnels:
    """Each node has an echo server on its own loopback. Both ends check what they get."""

    def __init__(self, stage, checker, seed):
        self._checker, self._chance = checker, random.Random(seed)
        self._addresses = {}
        for node in stage.nodes:
            with ThreadPoolExecutor(1, initializer=node.enter_network) as there:
                server = there.submit(socket.create_server, ("127.0.0.1", 0)).result()
            threading.Thread(target=self._serve, args=(node.name, server), daemon=True).start()
            tunnel = stage.hub.add_tunnel(server.getsockname()[1], node=node.name)
            self._addresses[node.name] = tunnel.address

    def begin(self):
        pass

    def carry(self, over):
        with ThreadPoolExecutor(len(self._addresses)) as pool:
            list(pool.map(lambda name: self._keep_talking(name, over), self._addresses))

    def _keep_talking(self, name, over):
        while not over.wait(0.5):
            self._talk(name)
        if not self._talk(name):
            self._checker.fail(name, "its tunnel does not work once the faults are over")

    def _talk(self, name):
        whole = _message(self._chance.getrandbits(64), self._chance.randrange(8 * _PIECE_BYTES))
        try:
            client = socket.create_connection(self._addresses[name])
        except ConnectionError:
            return self._checker.count("tunnel connections refused")
        echoed, clean = bytearray(), False
        with client, contextlib.suppress(OSError):
            for at in range(0, len(whole), _PIECE_BYTES):
                client.sendall(whole[at : at + _PIECE_BYTES])
                time.sleep(0.4)
            client.shutdown(socket.SHUT_WR)
            while data := client.recv(65536):
                echoed += data
            clean = True
        self._checker.stream(name, whole, echoed, clean=clean)
        return clean

    def _serve(self, name, server):
        while True:
            threading.Thread(
                target=self._echo, args=(name, server.accept()[0]), daemon=True
            ).start()

    def _echo(self, name, connection):
        received, clean = bytearray(), False
        with connection, contextlib.suppress(OSError):
            while data := connection.recv(65536):
                received += data
                connection.sendall(data)
            clean = True
        head = received[: _HEAD.size].ljust(_HEAD.size, b"\0")
        self._checker.stream(name, _message(*_HEAD.unpack(head)), received, clean=clean)


class Copies:
    """One tree after another, each over the last, between any two machines."""

    def __init__(self, stage, checker, seed):
        self._hub, self._checker, self._chance = stage.hub, checker, random.Random(seed)
        self._machines = [stage.home, *stage.nodes]
        self._folder = f"tree-{seed}"

    def begin(self):
        pass

    def carry(self, over):
        while not over.wait(0.5):
            self._copy(*self._chance.sample(self._machines, 2))

    def _copy(self, source, target):
        sizes = {"big": 1024 * 1024, "middle": 100_000, "deep/small": 100, "deep/empty": 0}
        tree = {path: self._chance.randbytes(size) for path, size in sizes.items()}
        here, there = source.notes / self._folder, target.disk / self._folder
        (here / "deep").mkdir(parents=True, exist_ok=True)
        for path, data in tree.items():
            (here / path).write_bytes(data)
        before, running = _read_tree(there), None
        while True:
            try:
                # These timeouts are only for a look at the target, so a frozen hub is waited out.
                with answered_within(None):
                    if running:
                        running = self._hub.await_copy(running.id, timeout=0.5)
                    else:
                        ends = _place(source, here), _place(target, there)
                        running = self._hub.copy(*ends, overwrite=True, timeout=0.5)
            except StrixError as error:
                if error.code not in _COPY_HINDRANCES:
                    self._checker.fail(target.name, f"a copy from {source.name} gave {error}")
                self._checker.count(f"copies started again after {error.code}")
                running = None
                time.sleep(1)
            done = bool(running and running.done)
            self._checker.copy(target.name, tree, before, _read_tree(there), done=done)
            if done:
                self._checker.count("copied bytes", sum(sizes.values()))
                return self._checker.count("copies done")


def _message(seed, size):
    """Its head says what the rest must be."""
    return _HEAD.pack(seed, size) + random.Random(seed).randbytes(min(size, 8 * _PIECE_BYTES))


def _place(machine, path):
    return path if machine.name == "hub" else f"{machine.name}:{path}"


def _read_tree(top):
    tree = {}
    for folder, _, names in os.walk(top):
        for path in (os.path.join(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
                tree[os.path.relpath(path, top)] = file.read()
    return tree
