"""A machine of the run: a network, a disk and a clock of its own, and what can befall it."""

import contextlib
import ctypes
import errno
import os
import re
import signal
import subprocess
import threading
import time
from collections import defaultdict
from pathlib import Path

from tests.faults.checker import Usage
from tests.support.conditions import eventually, is_running, need
from tests.support.namespaces import CENTRE

_DISK_SIZE = "32m"
_RESPITE_SECONDS = 0.3
# It keeps bytes in flight for faults to strike, and the load low.
_SLOW_WIRE = "qdisc add dev wire root tbf rate 8mbit burst 32k latency 100ms"
_CLONE_NEWNET = 0x40000000


class Machine:
    """Each kind of fault is a context manager of that name. Subclasses start the daemon."""

    keeper_lock = None

    def __init__(self, name, box, disk, star, notes):
        self.name, self.box, self.disk = name, box, disk
        self._join(star)
        self.notes = notes / name
        """A folder that never fills."""
        self.full_spells = []
        self.pid = None
        self._turns = defaultdict(threading.Lock)
        self.notes.mkdir()
        disk.mkdir(exist_ok=True)
        options = f"size={_DISK_SIZE},mode=700"
        subprocess.run([need("mount"), "-t", "tmpfs", "-o", options, name, disk], check=True)
        self.set_clock(0)
        box.env["FAKETIME_TIMESTAMP_FILE"] = str(self.notes / "clock")

    def _join(self, star):
        self.network = star.spoke()
        self.network.hold(self.box)
        self.cuts = {"out": (self.network, CENTRE), "in": (star.centre, self.network.address)}
        subprocess.run([*self.network.prefix, need("tc"), *_SLOW_WIRE.split()], check=True)

    def enter_network(self):
        """For this thread, and whatever it starts."""
        with open(f"/proc/{self.network.pid}/ns/net") as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), _CLONE_NEWNET):
                raise OSError(ctypes.get_errno(), "setns failed")

    def set_clock(self, offset):
        (self.notes / "clock.new").write_text(f"{offset:+}")
        (self.notes / "clock.new").replace(self.notes / "clock")

    def usage(self):
        """By process."""
        pids = {self.name: self.living_pid()}
        if self.keeper_lock:
            pids[f"{self.name}'s keeper"] = self.box.pid(self.keeper_lock)
        return {name: _usage(pid) for name, pid in pids.items()}

    def living_pid(self):
        assert is_running(self.pid), f"{self.name} stopped by itself"
        return self.pid

    def suffer(self, fault):
        """Faults of one kind take turns, and those of different kinds overlap."""
        with self._turns[fault.kind]:
            with getattr(self, fault.kind)(fault.detail):
                time.sleep(fault.seconds)
            time.sleep(_RESPITE_SECONDS)

    @contextlib.contextmanager
    def kill(self, how):
        os.kill(pid := self.living_pid(), signal.Signals[how])
        eventually(lambda: not is_running(pid))
        yield
        self.start()

    @contextlib.contextmanager
    def freeze(self, which):
        if which == "keeper" and self.keeper_lock:
            pid = self.box.pid(self.keeper_lock)
            os.kill(pid, signal.SIGSTOP)
        else:
            with self._turns["kill"]:
                os.kill(pid := self.living_pid(), signal.SIGSTOP)
        yield
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    @contextlib.contextmanager
    def partition(self, direction):
        """Packets vanish one way, so a request can arrive and its reply not, or the reverse."""
        side, towards = self.cuts[direction]
        side.ip(f"rule add to {towards} priority 1 blackhole")
        yield
        side.ip(f"rule del to {towards} priority 1 blackhole")

    @contextlib.contextmanager
    def fill(self, _):
        """It takes again whatever is freed meanwhile."""
        start, over = time.monotonic(), threading.Event()

        def keep_full():
            with open(self.disk / "ballast", "wb", buffering=0) as ballast:
                while not over.wait(0.05):
                    _write_until_full(ballast)

        filler = threading.Thread(target=keep_full, daemon=True)
        filler.start()
        yield
        over.set()
        filler.join()
        (self.disk / "ballast").unlink()
        self.full_spells.append((start, time.monotonic()))

    @contextlib.contextmanager
    def clock(self, offset):
        self.set_clock(offset)
        yield
        self.set_clock(0)


class HubMachine(Machine):
    keeper_lock = "hub/keeper.lock"

    def start(self):
        self.pid = self.box.call("hub_status")["pid"]

    @contextlib.contextmanager
    def kill(self, how):
        """It is never down for long: the first call that finds no hub starts one."""
        with super().kill(how):
            pass
        yield


class RelayMachine(Machine):
    def __init__(self, relay, star, notes):
        super().__init__("relay", relay.box, relay.box.strix_home, star, notes)
        self._relay = relay

    def _join(self, star):
        self.network = star.centre
        self.cuts = dict.fromkeys(("out", "in"), (star.centre, f"{CENTRE}/16"))

    def start(self):
        """SQLite needs room to open, so a full disk is waited out, as a service manager would."""
        try:
            self._relay.start()
        except AssertionError:
            if not self._relay.stderr().endswith("(database_failed)\n"):
                raise
            with self._turns["fill"]:
                self._relay.start()
        self.pid = self._relay.process.pid


class NodeMachine(Machine):
    keeper_lock = "node/keeper.lock"

    def start(self):
        with (self.notes / "stderr").open("ab") as stderr:
            self._process = self.box.popen("strixd", "run", stderr=stderr)
        self.pid = self._process.pid


def _write_until_full(file):
    try:
        while True:
            file.write(bytes(1024 * 1024))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def _usage(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    kib = int(re.search(r"RssAnon:\s*(\d+)", status)[1])
    return Usage(pid, len(os.listdir(f"/proc/{pid}/fd")), kib)
