"""Network namespaces in a star: each spoke reaches the centre, and nothing else."""

import contextlib
import os
import subprocess

from tests.support.conditions import missing, need

CENTRE = "10.77.0.1"


class Namespace:
    """`prefix` goes before a command that is to run in it."""

    def __init__(self, holder):
        self.pid = holder.pid
        self.prefix = [need("nsenter"), "-t", str(holder.pid), "-n"]
        self.prefix += ["-U", "--preserve-credentials"] * (os.geteuid() != 0)
        self.address = CENTRE

    def ip(self, *commands):
        batch = [*self.prefix, need("ip"), "-batch", "-"]
        subprocess.run(batch, input="\n".join(commands), text=True, check=True)

    def hold(self, sandbox):
        """Every program that the sandbox starts from now on runs here."""
        outside = sandbox.command
        sandbox.command = lambda *words: [*self.prefix, *outside(*words)]

    @contextlib.contextmanager
    def partitioned(self):
        """A spoke's packets vanish, and no connection is told."""
        self.ip(f"route add blackhole {CENTRE} metric 1")
        try:
            yield
        finally:
            self.ip(f"route del blackhole {CENTRE} metric 1")


class Star(contextlib.ExitStack):
    def __enter__(self):
        self.centre = self._make([need("unshare"), "-n" if os.geteuid() == 0 else "-rn"])
        self.centre.ip(f"address add {CENTRE}/32 dev lo")
        self._spokes = 0
        return self

    def spoke(self):
        self._spokes += 1
        spoke = self._make([*self.centre.prefix, need("unshare"), "-n"])
        wire, spoke.address = f"spoke{self._spokes}", f"10.77.{self._spokes}.2"
        self.centre.ip(
            f"link add {wire} type veth peer name wire netns {spoke.pid}",
            f"link set {wire} up",
            f"route add {spoke.address} dev {wire}",
        )
        spoke.ip(
            f"address add {spoke.address}/32 dev wire",
            "link set wire up",
            f"route add {CENTRE} dev wire metric 2",
        )
        return spoke

    def _make(self, unshare):
        piped = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = self.enter_context(
            subprocess.Popen([*unshare, "sh", "-c", "echo; read x"], **piped)
        )
        self.callback(holder.kill)
        if not holder.stdout.readline():
            self.close()
            missing("leave to make a network namespace")
        namespace = Namespace(holder)
        namespace.ip("link set lo up")
        return namespace
