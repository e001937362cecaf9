"""Tunnels, page tokens and a service, as 0.1.0 stored them."""

import json
import shutil
import socket
from pathlib import Path

from tests.support.conditions import need
from tests.support.deployment import tab_with_old_token
from tests.support.fleet import Fleet, NodeBox
from tests.support.mcp import McpClient
from tests.support.page_socket import PageSocket
from tests.support.sandbox import BIN
from tests.support.servers import echo, exchange, read_all, serving
from tests.support.sshd import free_port
from tests.support.user_manager import user_manager

FIXTURES = Path(__file__).parents[1] / "fixtures"
UNIT = ".config/systemd/user/strixd.service"


def place(name, target, replacements):
    """Folders and ports are this test's own."""
    text = (FIXTURES / "use-1" / name).read_text()
    for stored, ours in replacements.items():
        text = text.replace(stored, str(ours))
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.write_text(text)
    target.chmod(0o600)


def test_its_tunnels_listen_and_lead_to_their_node(tmp_path_factory):
    # A socket's path must be short.
    folder = tmp_path_factory.mktemp("t")
    with Fleet(folder) as fleet, serving(echo) as far, socket.socket(socket.AF_UNIX) as app:
        hub, web, near = fleet.hub, fleet.new_node("web"), free_port()
        shutil.copytree(FIXTURES / "link-1/hub", hub.strix_home)
        no_relay = shutil.ignore_patterns("strixd.json")
        shutil.copytree(FIXTURES / "link-1/node", web.strix_home, ignore=no_relay)
        web.stand_in_for_ssh()
        ours = {":37065": f":{near}", '3000"': f'{far}"', "/home/me": folder}
        place("hub/hub/tunnels.json", hub.strix_home / "hub/tunnels.json", ours)
        app.bind(str(folder / "app.sock"))
        app.listen()

        assert [each["name"] for each in hub.call("tunnels_list")["tunnels"]] == ["site", "socket"]
        assert exchange(("127.0.0.1", near), b"by port") == b"by port"
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(folder / "site.sock"))
            client.sendall(b"by path")
            client.shutdown(socket.SHUT_WR)
            with app.accept()[0] as served:
                assert read_all(served) == b"by path"


def test_its_page_token_opens_the_page_until_the_full_token_is_replaced(sandbox):
    for name in ("mcp.token", "hub/page-tokens.json"):
        place(f"hub/{name}", sandbox.strix_home / name, {})
    token, agent = (FIXTURES / "use-1/page-token").read_text(), McpClient(sandbox)
    with tab_with_old_token(agent, token) as page:
        assert page.call("hub_status")["result"]["running"]
    sandbox.strix("hub", "rotate-token")
    with PageSocket(agent.port) as page:
        page.send({"v": 2, "oldToken": token})
        assert page.receive()["error"]["code"] == "bad_page_token"


def with_its_service(node):
    need("systemctl")
    (node.home / ".strix-env").symlink_to(BIN.parent)
    place("service.json", node.strix_home / "service.json", {"/home/me": node.home})
    place("strixd.service", node.home / UNIT, {"/home/me": node.home})


def test_its_service_is_known_as_ours_and_keeps_its_settings(tmp_path):
    with NodeBox(tmp_path / "node", "web") as node:
        with_its_service(node)
        assert json.loads(node.strixd("service", "status", "--json", status=5).stdout)["installed"]
        node.strixd("service", "install", "--no-start")
        assert 'Environment="NO_PROXY=build.example.com,100%%"' in (node.home / UNIT).read_text()
        node.strixd("service", "uninstall")
        assert not (node.home / UNIT).exists()


def test_its_unit_starts_the_node(tmp_path):
    with NodeBox(tmp_path / "node", "web") as node:
        with_its_service(node)
        with user_manager(node) as systemctl:
            node.strixd("service", "restart")
            supervised = int(systemctl("show", "--value", "--property=MainPID", "strixd"))
            assert node.ask("strixd_status")["pid"] == supervised
