"""Two ways to one machine, each with a hop between: a relay, and OpenSSH with ProxyJump."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path

from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.proxy import Proxy
from tests.support.relay import Relay
from tests.support.sshd import Sshd, free_port


class Routes(contextlib.ExitStack):
    """`round_trip` delays the first hop of each."""

    def __init__(self, round_trip: float = 0) -> None:
        super().__init__()
        self._round_trip = round_trip

    def __enter__(self) -> Routes:
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            self._start_strix()
            self._start_ssh()
            on_failure.pop_all()
        return self

    def ssh_forward(self, remote_port: int) -> tuple[str, int]:
        """Where `ssh -L` listens."""
        local = free_port()
        forward = ["-O", "forward", "-L", f"127.0.0.1:{local}:127.0.0.1:{remote_port}"]
        subprocess.run([need("ssh"), *self._shared, *forward, "jumped"], check=True)
        return "127.0.0.1", local

    def scp(self, source: Path, target: Path, *, connected: bool = False) -> None:
        """`connected` spares it its two logins, as a ControlMaster would."""
        options = self._shared if connected else self._config
        subprocess.run([need("scp"), *options, "-qr", source, f"jumped:{target}"], check=True)

    def peak_megabytes(self) -> list[float]:
        """The most memory that hub, relay and node have each held so far."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._pids)
        return [int(status.partition("VmHWM:")[2].split()[0]) / 1000 for status in statuses]

    def _start_strix(self) -> None:
        relay = self.enter_context(Relay(self.folder / "relay"))
        url = relay.url.replace(f":{relay.port}", f":{self._delayed(relay.port)}")
        fleet = self.enter_context(Fleet(self.folder))
        node = fleet.add_relayed_node(relay, "web", hub_url=url)
        self.box = fleet.hub
        self.hub = self.enter_context(self.box.library())
        self._pids = [self.box.pid("hub.lock"), relay.process.pid, node.pid("daemon.lock")]

    def _start_ssh(self) -> None:
        sshd = self.enter_context(Sshd(self.folder / "ssh", {"HOME": str(self.folder / "ssh")}))
        control = self.folder / "control"
        self._config = ["-F", str(sshd.config)]
        self._shared = [*self._config, "-o", f"ControlPath={control}"]
        jump = ["-J", f"direct:{self._delayed(sshd.port)}"]
        command = [need("ssh"), *self._shared, *jump, "-M", "-N", "jumped"]
        master = self.enter_context(subprocess.Popen(command, stdin=subprocess.DEVNULL))
        self.callback(master.terminate)
        eventually(control.exists)

    def _delayed(self, port: int) -> int:
        if not self._round_trip:
            return port
        return int(self.enter_context(Proxy(port, round_trip=self._round_trip)).port)
