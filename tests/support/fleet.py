"""A hub with paired nodes, each in a sandbox of its own."""

import contextlib
import os
import shlex
import signal
from pathlib import Path

from strixcore.client.connection import Connection
from tests.support.conditions import eventually, is_running
from tests.support.sandbox import Sandbox

# Ping at 0.5 s, dead at 1.5 s would flake on a loaded machine; this gives 1 s and 3 s.
QUICK_LINKS = {"STRIX_LINK_TIME_SCALE": "0.1"}


class NodeBox(Sandbox):
    """A node's home. `name` and `node_id` are what its hub knows it by."""

    def __init__(self, home, name):
        super().__init__(home)
        self.name, self.node_id = name, None
        self._cut = self.home.parent / f"{name}.cut"
        self._carrier = self.home.parent / f"{name}.pid"

    def strixd(self, *arguments, **options):
        return self.run("strixd", *arguments, **options)

    def ask(self, operation, /, **arguments):
        """Call the running strixd on its own socket."""
        with contextlib.closing(Connection(str(self.strix_home / "daemon.sock"))) as connection:
            return connection.call(operation, arguments)

    def start_strixd(self):
        """In the background, as a hub's ssh would. It returns once strixd is ready."""
        self.strixd("stdio", text=False)

    def kill_strixd(self):
        """Over ssh, the hub's next try starts it again."""
        self.kill("daemon.lock")

    def stand_in_for_ssh(self):
        """A program that runs its last argument in this home, as ssh would over there."""
        script = self.home.parent / f"{self.name}.ssh"
        environment = shlex.join(f"{key}={value}" for key, value in self.env.items())
        script.write_text(
            "#!/bin/sh\n"
            f"echo $$ >> {shlex.quote(str(self._carrier))}\n"
            f"if [ -e {shlex.quote(str(self._cut))} ]; then\n"
            "  echo 'ssh: connect to host: Network is unreachable' >&2; exit 255\n"
            "fi\n"
            "for last; do :; done\n"
            f'cd {shlex.quote(str(self.home))} && exec env -i {environment} sh -c "$last"\n'
        )
        script.chmod(0o755)
        return script

    def drop_link(self):
        """End the stand-ins for ssh, of which a slow start leaves several. The hub starts anew."""
        ours = list(filter(self._is_stand_in, map(int, self._carrier.read_text().split())))
        for pid in ours:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_running, ours)))

    def _is_stand_in(self, pid):
        """The id of one that has ended may be another process's by now."""
        with contextlib.suppress(OSError):
            # In the middle of an exec, a process shows neither.
            eventually(lambda: Path(f"/proc/{pid}/environ").read_bytes() or not is_running(pid))
            about = b"".join(Path(f"/proc/{pid}/{n}").read_bytes() for n in ("cmdline", "environ"))
            return bytes(self.home) in about and b"stdio\0" in about
        return False

    @contextlib.contextmanager
    def unreachable(self):
        """No stand-in for ssh gets through during this block."""
        self._cut.touch()
        try:
            self.drop_link()
            yield
        finally:
            self._cut.unlink()


class Fleet(contextlib.ExitStack):
    """`with Fleet(folder) as fleet: web = fleet.add_node("web")`; `fleet.hub` is a `Sandbox`."""

    def __init__(self, folder, *, hub=None, env=None):
        """`hub` is a sandbox that someone else closes. `env` is added to every home's."""
        super().__init__()
        self.folder, self.nodes, self._env = folder, {}, env or {}
        self._nodes_stack = self.enter_context(contextlib.ExitStack())
        # The hub goes first, or it would start its nodes again.
        if hub is None:
            hub = self.enter_context(Sandbox(folder / "hub"))
            hub.env.update(self._env)
        else:
            self.callback(self._remove_nodes)
        self.hub = hub

    def new_node(self, name):
        """A home that is not paired yet."""
        node = self.nodes[name] = self._nodes_stack.enter_context(NodeBox(self.folder / name, name))
        node.env.update(self._env)
        return node

    def add_node(self, name="web"):
        """An online node, reached through a stand-in for ssh."""
        node = self.new_node(name)
        self.pair_over_ssh(node)
        return node

    def pair_over_ssh(self, node):
        stand_in = shlex.quote(str(node.stand_in_for_ssh()))
        added = self.hub.json(
            "nodes", "add", node.name, "--ssh", node.name, "--ssh-command", stand_in
        )
        node.node_id = added["nodeId"]

    def add_relayed_node(self, relay, name="web", *, hub_url=None, node_url=None, email=None):
        """An online node, paired with a code. The URLs may lead through a proxy."""
        node = self.new_node(name)
        hub_email = self.sign_in(relay, hub_url)
        relay.sign_in_node(node, email or hub_email, node_url)
        node.start_strixd()
        self.pair_with_code(node)
        return node

    def sign_in(self, relay, url=None):
        """The hub's address. It signs in to a new account if it has none."""
        if not (email := self.hub.call("account_status")["email"]):
            relay.sign_in_hub(self.hub, email := relay.new_email(), url)
        return email

    def pair_with_code(self, node):
        node.strixd("pair", self.hub.call("nodes_add", name=node.name)["code"])
        node.node_id = self.hub.call("nodes_await", name=node.name)["nodeId"]
        self.await_online(node)

    def run(self, node, command, **arguments):
        """The one result of `sessions_run`."""
        arguments = {"command": command, "nodeId": node.node_id, **arguments}
        return self.hub.call("sessions_run", **arguments)["results"][0]

    def await_cause(self, node, words):
        """Wait until it is offline, with these words in the reason."""
        eventually(lambda: words in (self.view(node)["lastError"] or ""))

    def view(self, node):
        """Its entry in `nodes_list`."""
        listed = self.hub.call("nodes_list")["nodes"]
        return next(each for each in listed if each["nodeId"] == node.node_id)

    def await_online(self, node, online=True):
        eventually(lambda: self.view(node)["online"] == online)

    def _remove_nodes(self):
        ours = {node.node_id for node in self.nodes.values()}
        for listed in self.hub.call("nodes_list")["nodes"]:
            if listed["nodeId"] in ours:
                self.hub.call("nodes_remove", nodeId=listed["nodeId"])
