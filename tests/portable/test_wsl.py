"""A node on WSL, which stops with its last window. In virtual time."""

import os

import pytest

from strix_frontends.daemon.fleet.peers import NodeRecord
from strix_frontends.daemon.fleet.remote import LinkContext, RemoteNode
from strixcore.engine import tasks
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.hello import send_hello
from strixcore.engine.link.timing import Timing
from strixcore.errors import Unavailable
from tests.support.virtual import Wire, run_virtually


class Vanishing(RemoteNode):
    """It says hello once, and is never heard of again."""

    async def _secure(self, hold):
        if self.record.version:
            raise Unavailable("peer_offline", "it is not at the relay; start it")
        wire = Wire(0.01)
        send_hello(Channel(wire.peer), "boot")
        return wire


@pytest.mark.parametrize("release", ["5.15.167.4-microsoft-standard-WSL2", "6.1.0"])
def test_the_error_names_wsls_lifetime_for_a_node_that_is_on_it(monkeypatch, release):
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(("Linux", "pc", release, "", "x")))

    async def lose_it():
        context = LinkContext(None, Timing(), None, lambda: None, None, None)
        node = Vanishing(NodeRecord(node_id="id", name="pc"), context)
        await tasks.sleep(120)
        with pytest.raises(Unavailable, match="not at the relay") as caught:
            await node.reach()
        return caught.value.message, node.view().last_error

    for said in run_virtually(lose_it()):
        assert ("WSL stops soon after its last window" in said) == ("WSL" in release)
