import random
import ssl

import pytest

from strixcore.engine import tasks
from strixcore.engine.link import pinning
from strixcore.trust.identity import Identity
from tests.support.virtual import Wire, run_virtually


@pytest.mark.parametrize("piece", [1_000, 16_406, 40_000, 10**6])
def test_a_burst_arrives_whole_and_never_swells_the_buffers(tmp_path, monkeypatch, piece):
    data, held = random.Random(piece).randbytes(500_000), []
    hub, node = Identity(tmp_path / "hub.key"), Identity(tmp_path / "node.key")

    def watch(name):
        def watched(self, *arguments):
            held.extend(buffer.pending for buffer in buffers)
            result = original(self, *arguments)
            held.extend(buffer.pending for buffer in buffers)
            return result

        original = getattr(ssl.SSLObject, name)
        monkeypatch.setattr(ssl.SSLObject, name, watched)

    async def main():
        wire = Wire(split=lambda d: [d[at : at + piece] for at in range(0, len(d), piece)])
        ends = pinning.connect(wire, hub, node.id), pinning.accept(wire.peer, node, lambda _: True)
        sender, receiver = (secured.stream for secured in await tasks.gather(ends))
        buffers.extend([sender._outgoing, receiver._incoming])
        sender.write(data)
        sender.write_eof()
        received = b""
        while more := await receiver.read():
            received += more
        return received

    buffers = []
    watch("read")
    watch("write")
    assert run_virtually(main()) == data
    assert 0 < max(held) < 50_000
