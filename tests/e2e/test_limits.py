"""The main limits, just under and far over, with the daemons' memory capped.

The others are tried beside their code: live sessions in `daemon/test_load.py`, strangers in
`mcp_http/test_site.py`, and sign-in codes in `relay/test_accounts.py`.
"""

import json
import resource
import time
import uuid

import pytest

from strixcore import BadRequest, Unavailable, limits
from strixcore.engine.sessions.record import Record
from strixcore.formats import stored
from strixcore.ring import Extent, RingWriter
from tests.support.mcp import McpClient, tool_call
from tests.support.sandbox import Sandbox

MIB = limits.MIB


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (400 * MIB, 400 * MIB))


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("capped")) as box:
        box.strix("hub", "start", preexec_fn=cap_memory)
        pid = box.pid("hub.lock")
        yield box
        assert box.call("hub_status")["pid"] == pid


@pytest.fixture
def hub(capped):
    with capped.library() as library:
        yield library


def test_retained_output(hub):
    for size, dropped in ((8 * MIB, 0), (80 * MIB, 72 * MIB)):
        ran = hub.run(f"head -c {size} /dev/zero", max_chars=0)
        assert hub.session(ran.uuid).read().frames[0].dropped_before == dropped


def test_a_request_body(capped):
    client = McpClient(capped)
    body = json.dumps(tool_call("hub_status")).encode()
    assert not client.post(body.ljust(16 * MIB)).json["result"]["isError"]
    for length in (16 * MIB + 1, 10**15):
        with client.raw(client.head(length)) as connection:
            assert connection.recv(12) == b"HTTP/1.1 413"


def test_json_nesting(capped):
    def nested(depth):
        inner = b"[" * (depth - 1) + b"]" * (depth - 1)
        return McpClient(capped).post(b'{"jsonrpc":"2.0","id":1,"method":"ping","x":%s}' % inner)

    assert "result" in nested(64).json
    assert [nested(depth).json["error"]["code"] for depth in (65, 8_000_000)] == [-32700] * 2


def test_waiting_input(hub):
    with hub.spawn("stty raw -echo; echo ready; sleep 999") as session:
        session.wait("ready")
        assert sum(session.send("x" * 4 * MIB).sent for _ in range(4)) == 16 * MIB
        for _ in range(20):
            with pytest.raises(Unavailable, match="input_full"):
                session.send("x" * 4 * MIB)
        with pytest.raises(BadRequest, match="too_large"):
            session.send("x" * 100 * MIB)


def test_terminal_size(hub):
    with hub.spawn("head -c 1000000 /dev/zero | tr '\\0' x", cols=1000, rows=1000) as session:
        session.wait(max_chars=0)
        assert session.screen().lines == ["x" * 1000] * 1000
    for size in (1001, 10**17):
        with pytest.raises(BadRequest, match="at most 1000"):
            hub.spawn(cols=size)


def test_patterns(hub):
    session = hub.session(hub.run("head -c 4096 /dev/zero | tr '\\0' a").uuid)
    assert session.wait("a" * 4096).reason == "matched"
    for pattern in ("a" * 4097, "a" * 10 * MIB, "((a{999}){999}){999}"):
        with pytest.raises(BadRequest, match="pattern"):
            session.wait(pattern)


def leave_ended(box, count, *, days=0.0, size=0):
    """As a keeper would have left them, oldest first. A ring's header alone gives its size."""
    now, uuids = time.time(), []
    for number in range(count):
        uuids.append(str(uuid.uuid4()))
        (folder := box.strix_home / "hub/sessions" / uuids[-1]).mkdir(parents=True)
        ended = now - days * 86_400 - (count - number) / 1000
        stored.save(folder / "session.json", Record(created_at=ended), sync=False)
        ring = RingWriter(folder / "ring")
        ring.extent = Extent(8 * MIB, end=size)
        ring.finish(0, ended)
    return uuids


def kept(box):
    box.strix("hub", "start", preexec_fn=cap_memory)
    with box.library() as hub:
        uuids = [view.uuid for view in reversed(hub.sessions(all=True))]
    assert len(list((box.strix_home / "hub/sessions").iterdir())) == len(uuids)
    return uuids


def test_ended_sessions_by_age(sandbox):
    leave_ended(sandbox, 2, days=700)
    leave_ended(sandbox, 2, days=7.01)
    assert leave_ended(sandbox, 2, days=6.99) == kept(sandbox)


def test_ended_sessions_by_number(sandbox):
    assert leave_ended(sandbox, 6000)[-5000:] == kept(sandbox)


def test_ended_sessions_by_size(sandbox):
    assert leave_ended(sandbox, 1280, size=8 * MIB)[-128:] == kept(sandbox)
