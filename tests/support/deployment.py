"""A hub, a relay and nodes of the release, in use: all that an upgrade must keep."""

import contextlib
import itertools

from tests.support.conditions import eventually, is_running
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.page_socket import PageSocket, new_link
from tests.support.relay import Relay
from tests.support.released import VERSION
from tests.support.servers import echo, exchange, serving
from tests.support.stdio_client import StdioClient

_COUNT = "i=0; until [ -e ~/done ]; do echo $i; i=$((i+1)); sleep 0.2; done; echo built"


@contextlib.contextmanager
def tab_with_old_token(agent, token):
    """A page that enters with a token of the release, which a later hub first exchanges."""
    with PageSocket(agent.port) as page:
        if agent.call("hub_status")["version"] == VERSION:
            page.send({"v": 1, "token": token})
            assert "error" not in page.receive()
        else:
            with PageSocket(agent.port) as asker:
                asker.send({"v": 2, "oldToken": token})
                assert "error" not in page.hello(token=asker.receive()["token"])
        yield page


class Work:
    """One machine's sessions: a shell, a program that asks, a build, and one that has ended."""

    def __init__(self, agent, box, node=None):
        self._agent, self._box, self.node = agent, box, node
        self._numbers = itertools.count(1)
        self._ended = self.run_anew("echo over; exit 3")["uuid"]
        self._build = self._spawn(execCmd=_COUNT)
        self._asker = self._spawn(execCmd='while read -r n; do echo "= $((n * 2))."; done')
        self._shell = self._spawn()
        self.keeper = int(self._run_in_shell("kept=yes; echo $PPID")["text"])

    def run_anew(self, command):
        return self._agent.call("sessions_run", nodeId=self.node, command=command)["results"][0]

    def check_typing(self):
        number = next(self._numbers)
        for uuid, line in ((self._asker, number), (self._shell, f'echo "= $(({number} * 2))."')):
            self._agent.call("sessions_send_input", uuid=uuid, text=str(line), submit=True)
            assert self._wait(uuid, pattern=rf"= {2 * number}\.")["reason"] == "matched"
            assert f"= {2 * number}." in self._agent.call("sessions_screen", uuid=uuid)["lines"]
        assert self._wait(self._shell)["reason"] == "prompt"
        assert self._wait(self._asker)["reason"] == "needs_input"
        ended = self._wait(self._ended, cursor=0)
        assert (ended["text"], ended["exitCode"]) == ("over\n", 3)

    def check_running(self):
        ran = self._run_in_shell("echo $kept; (exit 4)")
        assert (ran["text"], ran["exitCode"]) == ("yes\n", 4)
        ran = self.run_anew("echo new; exit 5")
        assert (ran["text"], ran["exitCode"]) == ("new\n", 5)
        spawned = self._wait(self._spawn(execCmd="echo spawned; exit 6"))
        assert (spawned["text"], spawned["exitCode"]) == ("spawned\n", 6)

    def check_a_run_is_truthful(self):
        """It may be refused, but then the command must not have run."""
        asked = {"uuid": self._shell, "command": "touch ~/ran; (exit 4)"}
        answer = self._agent.attempt("sessions_run", **asked)
        ran = not answer["isError"] and answer["structuredContent"]["results"][0]["exitCode"] == 4
        assert (self._box.home / "ran").exists() == ran, answer

    def finish(self):
        """The build's output is whole, and the old keeper leaves with its last session."""
        new_shell = self._spawn()
        parent = self._agent.call("sessions_run", uuid=new_shell, command="echo $PPID")
        assert int(parent["results"][0]["text"]) != self.keeper
        (self._box.home / "done").touch()
        built = self._wait(self._build, cursor=0, maxChars=20_000)
        *numbers, last = built["text"].split()
        assert (built["exitCode"], last) == (0, "built")
        assert numbers == [str(number) for number in range(max(len(numbers), 2))]
        self._agent.call("sessions_kill", uuid=self._asker)
        assert is_running(self.keeper)
        self._agent.call("sessions_send_input", uuid=self._shell, text="exit 7", submit=True)
        assert self._wait(self._shell)["exitCode"] == 7
        eventually(lambda: not is_running(self.keeper))
        assert self._wait(self._build, cursor=0, maxChars=20_000)["text"] == built["text"]
        ran = self._agent.call("sessions_run", uuid=new_shell, command="echo on")["results"][0]
        assert ran["text"] == "on\n"

    def _spawn(self, **arguments):
        here = {"nodeId": self.node, "cwd": str(self._box.home)}
        return self._agent.call("sessions_spawn", **here, **arguments)["uuid"]

    def _run_in_shell(self, command):
        return self._agent.call("sessions_run", uuid=self._shell, command=command)["results"][0]

    def _wait(self, uuid, **arguments):
        return self._agent.call("sessions_wait", uuid=uuid, timeoutMs=45_000, **arguments)


class Deployment(contextlib.ExitStack):
    """`web` is reached by the relay, and `mail` by a stand-in for ssh.

    Calls go over MCP, with the port and token that the release gave, as an agent's would.
    """

    def __init__(self, folder, released):
        super().__init__()
        self._folder, self._released = folder, released
        self._copies = itertools.count()

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._start_machines()
            self._put_to_use()
            on_failure.pop_all()
        return self

    def versions(self):
        """Those that run, as the hub sees them."""
        for node in (self.web, self.mail):
            self.fleet.await_online(node)
        nodes = {node["name"]: node["version"] for node in self.agent.call("nodes_list")["nodes"]}
        return {"hub": self.agent.call("hub_status")["version"], **nodes}

    def await_versions(self, **versions):
        eventually(lambda: self.versions() == versions)

    def check(self):
        self.check_old_work()
        self._check_new_work()

    def check_old_work(self):
        for work in self.work:
            work.check_typing()
        assert exchange(self._tunnel, b"through") == b"through"
        assert self._viewer.failure("sessions_run", command="true").startswith("Forbidden")
        assert self._viewer.call("sessions_list", nodeId="web")["sessions"]
        assert self._deployer.failure("sessions_list", nodeId="mail").startswith("Forbidden")
        assert self._deployer.call("sessions_list", nodeId="web")["sessions"]
        with tab_with_old_token(self.agent, self._page_token) as page:
            assert page.call("account_status")["result"]["email"] == self._email
        assert self._bridge.call("sessions_list")["sessions"]
        audited = self.hub.call("audit_read", after=0, limit=len(self._audited))["entries"]
        assert [entry["operation"] for entry in audited] == self._audited

    def _check_new_work(self):
        for work in self.work:
            work.check_running()
        ran = self._bridge.call("sessions_run", command="echo bridged")["results"][0]
        assert ran["text"] == "bridged\n"
        name = f"copy-{next(self._copies)}"
        (self.hub.home / name).mkdir()
        (self.hub.home / name / "file").write_text(name)
        stops = [(None, name), ("web", name), ("mail", name), (None, f"{name}.back")]
        for ends in itertools.pairwise(stops):
            source, target = ({"nodeId": node, "path": f"~/{path}"} for node, path in ends)
            self.agent.call("files_copy", **{"from": source, "to": target})
        assert (self.hub.home / f"{name}.back/file").read_text() == name

    def finish(self):
        for work in self.work:
            work.finish()
        assert len(self.hub.call("account_devices")["devices"]) == 2

    def restart_relay(self, programs):
        self.relay.box.use(programs)
        self.relay.restart()
        eventually(lambda: not self.agent.attempt("sessions_list", nodeId="web")["isError"])

    def _start_machines(self):
        self.relay = Relay(self._folder / "relay")
        self.relay.box.use(self._released.bin)
        self.enter_context(self.relay)
        self.fleet = self.enter_context(Fleet(self._folder))
        self.hub = self.fleet.hub
        self.hub.use(self._released.bin)
        self._email = self.fleet.sign_in(self.relay)
        self.web = self.fleet.new_node("web")
        self.web.use(self._released.bin)
        self.relay.sign_in_node(self.web, self._email)
        self.web.strixd("--init")
        self.fleet.pair_with_code(self.web)
        self.mail = self._released.add_node(self.fleet, "mail")

    def _put_to_use(self):
        hub = self.hub
        self.agent = McpClient(hub)
        self.work = [Work(self.agent, hub)]
        self.work += [Work(self.agent, node, node.name) for node in (self.web, self.mail)]
        port = self.enter_context(serving(echo))
        added = hub.json("tunnels", "add", "--node", "web", "--local", "0", "--remote", port)
        self._tunnel = ("127.0.0.1", int(added["local"].rpartition(":")[2]))
        self._viewer = McpClient(hub, hub.json("tokens", "add", "viewer", "--read-only")["token"])
        deployer = hub.json("tokens", "add", "deploy", "--node", "web")
        self._deployer = McpClient(hub, deployer["token"])
        port, ticket = new_link(hub)
        with PageSocket(port) as page:
            page.send({"v": 1, "ticket": ticket})
            self._page_token = page.receive()["token"]
        # An agent keeps its `strix mcp` for days, so that is still the release's at the end.
        self._bridge = self.enter_context(StdioClient(hub, "strix", "mcp"))
        assert self._bridge.call("hub_status")["running"]
        self._audited = [entry["operation"] for entry in hub.call("audit_read", after=0)["entries"]]
        assert "tokens_add" in self._audited
