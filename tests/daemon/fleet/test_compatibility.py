"""What version 0.1.0 stored and said. Never record these again: add a newer fixture beside them.

`transcript.json` holds each step's bytes as Latin-1: the greetings in the clear, and the rest as
they were inside TLS. The keys were made for this fixture, and open nothing else.
"""

import json
import shutil
import socket
from pathlib import Path

import pytest

from strix_frontends.runtime.streams import SocketStream
from strixcore import codec
from strixcore.engine import ops, tasks
from strixcore.engine.dispatch.definition import returned_by
from strixcore.engine.link import pinning
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import receive_hello
from strixcore.engine.link.multiplexer import Multiplexer
from strixcore.engine.link.stream import MemoryStream
from strixcore.formats import frames
from strixcore.formats.shapes import from_json
from strixcore.trust.identity import Identity
from strixcore.trust.tokens import Token
from tests.support.relay import device, on_loop

FIXTURE = Path(__file__).parents[2] / "fixtures/link-1"
GREETING, HELLO, *CALLS = (
    {key: text.encode("latin-1") for key, text in step.items()}
    for step in json.loads((FIXTURE / "transcript.json").read_text())
)
# What is the same in every run. Of the other values, only the keys are compared.
STEADY = {"code", "cols", "dataBase64", "exitCode", "kind", "killed", "match", "name", "sent"}


@pytest.fixture
def web(fleet):
    node = fleet.new_node("web")
    # With strixd.json, it would dial a relay that is long gone.
    shutil.copytree(FIXTURE / "node", node.strix_home, ignore=shutil.ignore_patterns("strixd.json"))
    return node


def reply_in(state):
    reader = frames.FrameReader()
    reader.feed(b"".join(state.inbox))
    return json.loads(reader.next_frame()[1])


def recorded_replies():
    hub = Multiplexer(opens=True)
    hub.receive_data(after_hello(HELLO["node"]), 0)
    for call in CALLS:
        state = hub.open()
        hub.receive_data(call["node"], 0)
        yield reply_in(state)


def after_hello(data):
    reader = frames.FrameReader()
    reader.feed(data)
    reader.next_frame()
    return reader.take_rest()


def assert_holds(new, old, key=None):
    if isinstance(old, dict) and key != "cursors":
        for name, value in old.items():
            assert_holds(new[name], value, name)
    elif isinstance(old, list):
        for each, before in zip(new, old, strict=True):
            assert_holds(each, before)
    elif key in STEADY:
        assert new == old, key


async def carried_to(node):
    ours, theirs = socket.socketpair()
    with theirs:
        carrier = node.popen("strixd", "stdio", stdin=theirs, stdout=theirs)
    assert ours.recv(len(frames.STDIO_MARK), socket.MSG_WAITALL) == b"\0strixd stdio 1\n"
    stream = SocketStream(ours)
    stream.closed.listen(lambda: (carrier.kill(), carrier.wait()))
    return stream


@on_loop
async def test_todays_node_answers_an_old_hub(web):
    pipe = await carried_to(web)
    pipe.write(GREETING["hub"])
    assert_holds(await Channel(pipe).receive(), json.loads(GREETING["node"][5:]))
    pipe.abort()

    pipe = await carried_to(web)
    secured = await pinning.connect(pipe, Identity(FIXTURE / "hub/hub.key"), None)
    channel, hub = Channel(secured.stream), Multiplexer(opens=True)
    channel.stream.write(HELLO["hub"])
    assert (await receive_hello(channel)).oldest_protocol == 1
    hub.receive_data(channel.take_rest(), 0)
    for call, recorded in zip(CALLS, recorded_replies(), strict=True):
        state = hub.open()
        channel.stream.write(call["hub"])
        with tasks.timeout(60):
            while not state.gone:
                hub.receive_data(await channel.stream.read(), 0)
        assert_holds(reply_in(state), recorded)
    pipe.abort()


@on_loop
async def test_todays_hub_understands_an_old_node():
    stream = MemoryStream()
    stream.peer.write(HELLO["node"])
    assert (await receive_hello(Channel(stream))).version == "0.1.0"
    results = {}
    for call, reply in zip(CALLS, recorded_replies(), strict=True):
        if "result" in reply:
            name = call["step"].decode()
            results[name] = from_json(returned_by(ops.table()[name]), reply["result"])
    assert results["sessions_read_output"].data == b"HELLO\r\n"
    assert (results["sessions_begin"].text, results["sessions_begin"].exit_code) == ("hi\n", 3)
    assert [view.name for view in results["sessions_list"].sessions] == ["kept"]


def test_a_hub_and_a_node_with_old_homes_are_still_paired(fleet, web):
    shutil.copytree(FIXTURE / "hub", fleet.hub.strix_home)
    web.stand_in_for_ssh()
    with fleet.hub.library() as hub:
        assert hub.run("echo $HOME", node="web").text == f"{web.home}\n"
        failed = fleet.hub.json("sessions", "read", "kept", status=1)
    # The hub asked the node for it by uuid, so it still knew the name.
    bound = (FIXTURE / "hub/hub/remote-sessions.jsonl").read_text().split()
    assert any(json.loads(line)["uuid"] in failed["error"]["message"] for line in bound)


def test_an_old_sign_in_is_still_read(tmp_path):
    account = device(shutil.copytree(FIXTURE / "node", tmp_path / "node"))
    stored = account.settings()
    token = Token.read(stored.token, codec.decode(stored.relay_key), account.identity.id)
    assert token.email == account.offline_status().email == "me@example.com"
