"""The other tests use a stand-in for ssh. This one uses the real thing, with a jump host."""

from tests.support.fleet import Fleet
from tests.support.servers import echo, exchange, serving
from tests.support.sshd import Sshd
from tests.support.trees import describe, write_noise


def test_a_tunnel_and_a_copy_go_over_openssh(tmp_path):
    noise = write_noise(tmp_path / "noise", 3)
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub, serving(echo) as port:
        web = fleet.new_node("web")
        with Sshd(tmp_path / "sshd", web.env) as sshd:
            hub.add_ssh_node("web", "jumped", ssh_command=sshd.ssh_command)
            assert exchange(hub.add_tunnel(port, node="web").address, b"hello") == b"hello"
            hub.copy(noise, "web:noise")
            assert describe(web.home / "noise") == describe(noise)
