"""Every operation, with every kind of token, on a real hub with a real node.

A new tool fails here until it is put in one of the three classes below. Its arguments are made up
from its definition, so it is then aimed at every machine in every way that it can be.
"""

import dataclasses
import json
import typing

import pytest

from strixcore.engine import ops
from strixcore.engine.dispatch import Access
from strixcore.formats.shapes import members, without_none
from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient, tool_call

LOOKS = {
    *("account_status", "hub_status", "nodes_list", "tunnels_list", "sessions_encode_input"),
    *("sessions_list", "sessions_list_all_nodes", "sessions_read_output", "sessions_screen"),
    *("sessions_search", "sessions_wait", "agents_wait", "events_read"),
}
CHANGES = {
    *("agents_start", "agents_ask", "agents_answer", "agents_diff"),
    *("files_sync", "files_read", "files_write", "files_edit", "sessions_dismiss"),
    "sessions_restore",
    *("files_copy", "tunnels_add", "tunnels_remove", "sessions_kill", "sessions_resize"),
    *("sessions_run", "sessions_send_input", "sessions_send_script", "sessions_spawn"),
}
ADMINISTERS = {"account_login", "account_logout", "hub_stop", "nodes_add", "nodes_remove"}
TOOLS = LOOKS | CHANGES | ADMINISTERS
# No token has these, not even the page's, which reaches more than the tools.
SOCKET_ONLY = {
    *("tokens_add", "tokens_list", "tokens_remove", "hub_rotate_token", "page_link"),
    *("nodes_add_ssh", "nodes_prepare_ssh", "nodes_set"),
    *("notify_add", "notify_list", "notify_remove", "notify_test"),
}
# These name no machine, and leave out or refuse what is out of reach.
UNAIMED = {
    *("account_status", "hub_status", "nodes_list", "tunnels_list", "tunnels_remove"),
    *("sessions_encode_input", "sessions_list_all_nodes"),
}
# Its listener is on the hub's machine and its target on a node.
NEEDS_BOTH = {"tunnels_add"}


@dataclasses.dataclass(frozen=True)
class Kind:
    flags: tuple[str, ...] | None
    tools: frozenset[str]
    machines: tuple[str, ...]


KINDS = {
    "full": Kind(None, TOOLS, ("local", "web")),
    "named": Kind((), TOOLS, ("local", "web")),
    "viewer": Kind(("--read-only",), LOOKS, ("local", "web")),
    "web": Kind(("--node", "web"), LOOKS | CHANGES, ("web",)),
    "local": Kind(("--node", "local"), LOOKS | CHANGES, ("local",)),
    "web-viewer": Kind(("--read-only", "--node", "web"), LOOKS, ("web",)),
}
HARMLESS = {
    "cwd": "/",
    "command": "true",
    "text": ":",
    "pattern": "secret",
    "timeoutMs": 0,
    "shell": "/bin/sh",
    "execCmd": "true",
    "cols": 50,
    "rows": 20,
    "signal": "CONT",
    "local": "0",
    "remote": "/nonexistent/socket",
    # Not even root can make this.
    "path": "/dev/null/file",
    "method": "chunked_paste",
    "waitMs": 1,
    "prompt": "Hello",
}


class World:
    def __init__(self, fleet):
        self.hub = fleet.hub
        self.node_id = fleet.add_node("web").node_id
        self.uuids = {machine: self._spawn(machine) for machine in ("local", "web")}
        self.clients = {name: McpClient(self.hub, self._token(name)) for name in KINDS}

    def _spawn(self, machine):
        command = f"echo secret-of-{machine}; cat"
        wanted = {"nodeId": machine, "cwd": "/", "shell": "/bin/sh", "execCmd": command}
        uuid = self.hub.call("sessions_spawn", name=f"on-{machine}", **wanted)["uuid"]
        assert self.hub.call("sessions_wait", uuid=uuid, pattern="secret")["reason"] == "matched"
        return uuid

    def _token(self, name):
        flags = KINDS[name].flags
        return None if flags is None else self.hub.json("tokens", "add", name, *flags)["token"]

    def aims(self, shape, machine):
        """Arguments for each way in which the tool can name the machine or its session."""
        uuid, known = self.uuids[machine], members(shape)
        ways = [
            {"uuid": uuid},
            {"uuid": uuid[:8]},
            {"uuid": f"on-{machine}"},
            {"uuid": uuid, "nodeId": machine},
            {"uuids": [uuid]},
            {"nodeId": machine},
            {"nodeIds": [machine]},
        ]
        rest = made_up(shape, machine)
        if shape.spec.name in ("sessions_wait", "agents_wait"):
            ways.remove({"nodeId": machine})
        required = {key for key in ("uuid", "nodeId") if key in known and known[key].required}
        aimed = [{**rest, **way} for way in ways if required <= set(way) <= set(known)]
        return aimed or [rest]

    def traces(self, machine):
        """What a call that reached the machine would have changed."""
        listed = self.hub.call("sessions_list", nodeId=machine, all=True, limit=1000)["sessions"]
        return [(each["uuid"], each["inputCursor"], each["cols"]) for each in listed]


def made_up(shape, machine):
    arguments = {}
    for key, member in members(shape).items():
        hint = without_none(member.hint)
        if dataclasses.is_dataclass(hint):
            arguments[key] = {**made_up(hint, machine), "nodeId": machine}
        elif key in HARMLESS:
            arguments[key] = HARMLESS[key]
        elif member.required and key not in ("uuid", "nodeId"):
            arguments[key] = next(iter(typing.get_args(hint)), "x")
    return arguments


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("walk")) as fleet:
        yield World(fleet)


def refused(result):
    """Whether the call, or a fan-out's only entry, was forbidden."""
    return "Forbidden(" in result["content"][0]["text"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_token_is_shown_the_tools_that_it_may_call(world, kind):
    listed = {tool["name"] for tool in world.clients[kind].tools()}
    assert listed == KINDS[kind].tools


@pytest.mark.parametrize("name", sorted(set(ops.table()) - TOOLS))
def test_no_token_reaches_an_operation_that_is_not_a_tool(world, name):
    for client in world.clients.values():
        assert "unknown tool" in client.post(tool_call(name)).json["error"]["message"]


def test_making_credentials_and_enrolling_by_ssh_need_the_socket():
    assert {ops.table()[name].spec.access for name in SOCKET_ONLY} == {Access.OWNER}


@pytest.mark.parametrize("name", sorted(ADMINISTERS))
def test_only_an_unlimited_token_administers(world, name):
    shape = ops.table()[name]
    arguments = made_up(shape, "")
    if "nodeId" in members(shape):
        arguments["nodeId"] = "no-such-node"
    for kind, client in world.clients.items():
        assert refused(client.attempt(name, **arguments)) == (name not in KINDS[kind].tools), kind


@pytest.mark.parametrize("machine", ["local", "web"])
@pytest.mark.parametrize("name", sorted(LOOKS | CHANGES))
def test_a_tool_works_within_a_tokens_rights_and_leaves_no_trace_beyond(world, name, machine):
    if name in NEEDS_BOTH:
        machine = "web"
    aims = world.aims(ops.table()[name], machine)
    needed = {"local", "web"} if name in NEEDS_BOTH else set() if name in UNAIMED else {machine}
    hidden = [f"secret-of-{machine}", *([world.uuids[machine]] if name in UNAIMED else [])]
    if machine == "web" and name in UNAIMED:
        hidden.append(world.node_id)
    allowed = [k for k in KINDS if name in KINDS[k].tools and needed <= set(KINDS[k].machines)]

    before = world.traces(machine)
    for kind in KINDS.keys() - allowed:
        for arguments in aims:
            result = world.clients[kind].attempt(name, **arguments)
            assert refused(result), (kind, arguments, result)
    assert world.traces(machine) == before

    for kind in allowed:
        result = world.clients[kind].attempt(name, **aims[0])
        assert not refused(result), (kind, result)
        assert "bad_argument" not in json.dumps(result)
        if machine not in KINDS[kind].machines:
            assert not [each for each in hidden if each in json.dumps(result)], (kind, result)


def test_a_fan_out_and_a_wait_on_many_keep_to_the_token(world):
    here = world.clients["local"]
    # A new token, since the others have had more refusals than the audit log records.
    there = McpClient(world.hub, world.hub.call("tokens_add", name="new", nodes=["web"])["token"])
    assert "no_nodes" in here.failure("sessions_run", command="true", nodeIds=["*"])
    results = there.call("sessions_run", command="true", nodeIds=["local", "web"])["results"]
    assert [(result["exitCode"], bool(result["error"])) for result in results] == [
        (None, True),
        (0, False),
    ]
    there.call("sessions_run", command="true", nodeIds=["local"])
    entries = world.hub.call("audit_read")["entries"]
    assert [(e["outcome"], e["error"]) for e in entries if e["outcome"] != "started"][-2:] == [
        ("partial", "node_not_allowed"),
        ("refused", "node_not_allowed"),
    ]
    assert refused(there.attempt("sessions_wait", uuids=list(world.uuids.values()), timeoutMs=0))
    assert there.call("hub_status")["sessionCount"] == 0


def test_a_copy_needs_both_its_ends_and_so_does_its_id(world, tmp_path):
    (source := tmp_path / "source").write_text("data")
    for near, far in [("local", "web"), ("web", "local")]:
        target = tmp_path / f"to-{far}"
        ends = {
            "from": {"nodeId": near, "path": str(source)},
            "to": {"nodeId": far, "path": str(target)},
        }
        for kind in ("local", "web"):
            assert refused(world.clients[kind].attempt("files_copy", **ends))
        assert not target.exists()
        copy = world.clients["named"].call("files_copy", **ends)
        assert target.read_text() == "data"
        for kind in ("local", "web"):
            assert world.clients[kind].attempt("files_copy", id=copy["id"])["isError"]


def test_a_tunnel_is_out_of_sight_without_both_its_ends_and_no_token_makes_it_public(world):
    wanted = {"kind": "unix", "local": "0", "remote": HARMLESS["remote"], "nodeId": "web"}
    assert refused(world.clients["full"].attempt("tunnels_add", public=True, **wanted))
    name = world.clients["named"].call("tunnels_add", **wanted)["name"]
    for kind in ("local", "web"):
        assert world.clients[kind].call("tunnels_list") == {"tunnels": []}
        assert refused(world.clients[kind].attempt("tunnels_remove", name=name))
    world.clients["named"].call("tunnels_remove", name=name)


def test_a_reverse_tunnel_takes_a_token_that_has_a_shell_at_both_its_ends(world):
    wanted = {"kind": "unix", "local": "/nonexistent/socket", "remote": "0", "nodeId": "web"}
    for kind in ("viewer", "web", "local", "web-viewer"):
        assert refused(world.clients[kind].attempt("tunnels_add", reverse=True, **wanted))
    name = world.clients["named"].call("tunnels_add", reverse=True, **wanted)["name"]
    world.clients["named"].call("tunnels_remove", name=name)


def test_an_error_names_no_session_or_node_beyond_the_token(world):
    uuids = []
    while len({uuid[:4] for uuid in uuids}) == len(uuids):
        uuids.append(world.hub.call("sessions_run", command="true")["results"][0]["uuid"])
    shared_prefix = uuids[-1][:4]
    assert "ambiguous" in world.clients["full"].failure("sessions_screen", uuid=shared_prefix)
    told = json.dumps(world.clients["web"].attempt("sessions_screen", uuid=shared_prefix))
    assert not [uuid for uuid in uuids if uuid in told]

    assert "did you mean web" in world.clients["web"].failure("sessions_list", nodeId="webb")
    assert "did you mean" not in world.clients["local"].failure("sessions_list", nodeId="webb")


def test_the_stdio_bridge_cannot_manage_tokens(world):
    line = json.dumps(tool_call("tokens_add", name="x")) + "\n"
    assert "unknown tool" in world.hub.strix("mcp", input=line).stdout


def test_a_removed_node_widens_no_token(world):
    world.hub.call("nodes_remove", nodeId="web")
    eventually(lambda: not world.hub.call("nodes_list")["nodes"])
    assert refused(world.clients["web"].attempt("sessions_run", command="true"))
    assert world.clients["web"].call("sessions_list_all_nodes") == {"nodes": []}
