"""Real coding agents with no network but a namespace's loopback, and the mock model there."""

import contextlib
import os
import shlex
import socket
import subprocess
import sys

from tests.support.agent_home import AgentHome
from tests.support.fleet import Fleet
from tests.support.machine import Machine
from tests.support.mock_model import MockModel
from tests.support.namespaces import Star
from tests.support.node import node_program
from tests.support.sandbox import BIN, Sandbox

_SEND_LISTENER = """\
import socket
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=0), [b"x"], [listener.fileno()])
"""

READY = {
    "claude": r"manual mode on",
    "codex": r"mock default",
    "gemini": r"Authenticated with[\s\S]*Type your message",
    "opencode": r"Ask anything",
}
"""What each agent's screen shows once it takes a prompt."""


class OfflineNetwork(Star):
    """A network namespace. The model listens in it, though it runs in this process."""

    def __enter__(self):
        super().__enter__()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [*self.centre.prefix, sys.executable, "-Sc", _SEND_LISTENER]
            subprocess.run(command, stdin=theirs, check=True)
            [listener] = socket.recv_fds(ours, 1, 1)[1]
        self.model = self.enter_context(MockModel(socket.socket(fileno=listener)))
        return self

    def admit(self, box, cache):
        """Set the agents up in a sandbox's home. All that it starts from now on runs in here."""
        agents = AgentHome(box.home, self.model, cache)
        agents.write_start_up_files(box.bin, os.readlink(f"/proc/{self.centre.pid}/ns/net"))
        box.env["PATH"] = f"{box.bin}:/usr/bin:/bin"
        self.centre.hold(box)
        return agents


class OfflineSandbox(Sandbox):
    """One home with a network of its own. `run` and `popen` also start npm's programs."""

    def __init__(self, home):
        super().__init__(home)
        self._network = OfflineNetwork().__enter__()
        self.agents = self._network.admit(self, self.home / ".cache/node")
        self.model, self.project = self._network.model, self.agents.project

    def __exit__(self, *exception):
        with contextlib.closing(self._network):
            super().__exit__(*exception)

    def command(self, program, *arguments):
        if (BIN / program).exists():
            return super().command(program, *arguments)
        login = ["/bin/sh", "-c", '. ~/.profile && exec "$@"', "sh"]
        return [*login, node_program(program), *map(str, arguments)]


class OfflineFleet(Fleet):
    """A hub and its nodes on one such network. `agents[box]` is that sandbox's `AgentHome`."""

    def __init__(self, folder, *, env=None):
        super().__init__(folder, env=env)
        self._network = self._nodes_stack.enter_context(OfflineNetwork())
        self.model, self.agents = self._network.model, {}
        self.prefix = self._network.centre.prefix
        self._admit(self.hub)

    def new_node(self, name):
        return self._admit(super().new_node(name))

    def _admit(self, box):
        self.agents[box] = self._network.admit(box, self.folder / "node-cache")
        return box


class AgentMachine(Machine):
    """The hub's machine or a node of an `OfflineFleet`. Sessions start in its trusted project."""

    def __init__(self, fleet, node=None):
        self.model, self.agents = fleet.model, fleet.agents[node or fleet.hub]
        self.project = self.agents.project
        super().__init__(fleet.hub, self.project, node)

    def __exit__(self, *exception):
        super().__exit__(*exception)
        self.model.open_gates()

    def spawn_agent(self, agent, *arguments, **options):
        """A session in which the agent was started as a person would, once it takes a prompt."""
        node_program(agent)
        session = self.spawn(shlex.join([agent, *arguments]), **options)
        self.await_screen(session, READY[agent])
        return session

    def await_screen(self, session, pattern):
        seen = self.call(
            "sessions_wait", uuid=session.uuid, pattern=pattern, screen=True, timeoutMs=90_000
        )
        assert seen["reason"] == "matched", seen["text"]
