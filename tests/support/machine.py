"""Where a session test runs: the hub's own machine, or a node."""

import os
import shlex

import strixcore


class Machine:
    """`hub` is the hub's sandbox, and `box` the one whose daemon holds the sessions."""

    def __init__(self, hub, folder, node=None):
        self.hub, self.box, self.folder = hub, node or hub, folder
        self.node = node.node_id if node else None
        self.flags = ["--node", self.node] if node else []
        self.library = hub.library()
        self._before = {view.uuid for view in self.library.sessions(self.node)}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        with self.library:
            for view in self.library.sessions(self.node):
                if not view.exited and view.uuid not in self._before:
                    strixcore.Session(self.library, view).kill()

    def call(self, tool, /, **arguments):
        """Call a tool as it is: a uuid finds its machine by itself."""
        return self.library.call(tool, arguments)

    def here(self, tool, /, **arguments):
        """Call a tool with this machine's `nodeId`."""
        return self.call(tool, nodeId=self.node, **arguments)

    def spawn(self, command=None, **options):
        """A `strixcore.Session` on this machine, by default in the test's own folder."""
        return self.library.spawn(command, node=self.node, **{"cwd": self.folder, **options})

    def shell(self, shell="bash", **options):
        """A shell at its first prompt."""
        session = self.spawn(shell=shell, **options)
        assert session.wait(timeout=60).reason == "prompt"
        return session

    def run(self, command, **arguments):
        """The one result of `sessions_run`, as a dict."""
        arguments = {"cwd": str(self.folder), "timeoutMs": 60_000, **arguments}
        return self.here("sessions_run", command=command, **arguments)["results"][0]


def raw_output(session):
    """All its bytes, once it has ended."""
    return b"".join(chunk.data for chunk in session.follow())


class Gate:
    """`gate.waits` is a shell command that blocks, away from the terminal, until `open`."""

    def __init__(self, folder, name="gate"):
        self._path = folder / name
        os.mkfifo(self._path)
        self.waits = f"cat {shlex.quote(str(self._path))}"

    def open(self):
        self._path.write_text("")
