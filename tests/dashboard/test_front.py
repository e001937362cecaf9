"""The page behind the user's own HTTPS front, as a phone reaches it."""

import contextlib
import http.client
import re
import socket
import subprocess
from pathlib import Path

import pytest
import segno
from playwright.sync_api import expect

from strix_frontends.dashboard.tokens import PageTokens
from strixcore import limits
from strixcore.engine import tasks
from strixcore.errors import Forbidden
from tests.support.browser import Tab
from tests.support.certificates import loopback_certificate
from tests.support.conditions import need
from tests.support.page_socket import PageSocket, new_link
from tests.support.sandbox import Sandbox
from tests.support.virtual import run_virtually

TESTS = Path(__file__).parents[1]
HOST, OTHER_HOST = "hub.example", "other.example:8443"
ORIGIN = f"https://{HOST}"
MONTH = limits.PAGE_TOKEN_DAYS * 86_400
PHONE = {
    "viewport": {"width": 390, "height": 844},
    "is_mobile": True,
    "has_touch": True,
    "user_agent": "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Version/18.0 Safari/604",
    "ignore_https_errors": True,
}


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("front") / "home") as box:
        box.call("hub_status")
        yield box


def serve_to(box, *origins):
    """Gives the front's port. The hub needs no restart."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"page_origins = {list(origins)}\npage_port = {port}\n"
    (box.strix_home / "settings.toml").write_text(settings)
    assert box.call("browsers_list")["origins"] == list(origins)
    return port


def ticket_for(box, origin=ORIGIN):
    return box.call("page_link", origin=origin)["url"].removeprefix(f"{origin}/#ticket=")


def through_front(port, host=HOST):
    return PageSocket(port, host=host, origin=f"https://{host}")


def status_of(port, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request(method, path, headers=headers)
        return connection.getresponse().status


def test_the_second_port_serves_its_origins_the_page_and_nothing_else(box):
    port, own_port = serve_to(box, ORIGIN), box.call("hub_status")["port"]
    bearer = f"Bearer {(box.strix_home / 'mcp.token').read_text()}"
    assert status_of(port, "/", Host=HOST) == status_of(port, "/", Host="Hub.example:443") == 200
    assert status_of(port, "/mcp", "POST", Host=HOST, Authorization=bearer) == 404
    assert status_of(port, "/") == status_of(port, "/", Host=OTHER_HOST) == 403
    assert status_of(own_port, "/", Host=HOST) == 403
    for origin in (f"http://{HOST}", f"https://{OTHER_HOST}", None):
        with PageSocket(port, host=HOST, origin=origin) as page:
            assert page.status == 403


def test_a_link_and_its_token_are_good_only_where_they_were_made_for(box):
    port = serve_to(box, ORIGIN, f"https://{OTHER_HOST}")
    (own_port, own_ticket), ticket = new_link(box), ticket_for(box)
    with through_front(port) as page:
        assert page.hello(ticket=own_ticket)["error"]["code"] == "bad_ticket"
    with through_front(port) as page:
        token = page.hello(ticket=ticket)["token"]
        assert page.call("page_link")["error"]["code"] == "socket_only"
    for elsewhere in (PageSocket(own_port), through_front(port, OTHER_HOST)):
        with elsewhere:
            assert elsewhere.hello(token=token)["error"]["code"] == "bad_page_token"


def test_a_browser_is_revoked_by_itself_by_a_new_token_or_with_its_origin(box):
    port = serve_to(box, ORIGIN)
    with through_front(port) as lost, through_front(port) as kept, box.library() as hub:
        token = lost.hello(ticket=ticket_for(box))["token"]
        kept.hello(ticket=ticket_for(box))
        assert re.search(rf"{token[:8]} .* {ORIGIN} ", box.strix("browsers", "list").stdout)
        box.strix("browsers", "remove", token[:8])
        assert lost.receive() is None
        assert token[:8] not in [browser.id for browser in hub.browsers()]
        assert kept.call("hub_status")["result"]["running"]
        hub.rotate_token()
        assert kept.receive() is None
        assert hub.browsers() == []
    with through_front(port) as page:
        page.hello(ticket=ticket_for(box))
        serve_to(box)
        assert page.receive() is None
    with pytest.raises(ConnectionRefusedError):
        through_front(port)


def test_a_hub_that_finds_the_port_taken_starts_and_signs_the_fronts_browsers_out(box):
    port = serve_to(box, ORIGIN)
    with through_front(port) as page:
        page.hello(ticket=ticket_for(box))
    box.strix("hub", "stop")
    with socket.create_server(("127.0.0.1", port)):
        listed = box.call("browsers_list")
    assert f"page_port {port} is taken" in listed["error"]
    assert not [browser for browser in listed["browsers"] if browser["origin"]]


def test_open_draws_the_link_as_a_code_or_says_what_to_set(box):
    serve_to(box)
    assert "page_origins" in box.strix("open", "--qr", status=1).stderr
    assert f'["{ORIGIN}"]' in box.strix("open", "--origin", ORIGIN, status=1).stderr
    serve_to(box, ORIGIN)
    *lines, url = box.strix("open", "--qr").stdout.splitlines()
    assert url.startswith(f"{ORIGIN}/#ticket=")
    assert len(lines) < 24
    dark = [[c not in light for c in line] for line in lines for light in ("█▀", "█▄")]
    expected = segno.make_qr(url, error="L").matrix_iter(border=2)
    assert dark[:-1] == [list(map(bool, row)) for row in expected]


def sign_in(tokens, now, front=None):
    ticket = tokens.new_ticket(now, front).partition("-")[0]
    return tokens.redeem(ticket, now, front).partition("-")[0]


def tokens_in(folder):
    return PageTokens(folder / "page-tokens.json", lambda: ("full", tasks.Latch()), 1)


def test_a_browser_stays_signed_in_while_it_is_used_and_tabs_do_not_push_it_out(tmp_path):
    tokens = tokens_in(tmp_path)
    phone, tab = sign_in(tokens, 0, ORIGIN), sign_in(tokens, 0)
    for token_id in (phone, tab):
        tokens.note_use(token_id, MONTH - 1)
    assert [view.id for view in tokens.views(MONTH + 1)] == [phone[:8]]
    for _ in range(limits.PAGE_TOKENS):
        sign_in(tokens, MONTH + 1)
    tokens_in(tmp_path).token_key(phone, 2 * MONTH - 2, ORIGIN)
    with pytest.raises(Forbidden):
        tokens.token_key(phone, 2 * MONTH, ORIGIN)


def test_use_puts_off_the_cut_of_an_open_tab(tmp_path):
    async def scenario():
        tokens = tokens_in(tmp_path)
        revoked = tokens.revocation(phone := sign_in(tokens, 0, ORIGIN), 0, ORIGIN)
        await tasks.sleep(1000)
        tokens.note_use(phone, 1000)
        await tasks.wait(revoked)
        return tasks.now()

    assert run_virtually(scenario()) == pytest.approx(MONTH + 1000)


def test_a_stored_phone_is_still_signed_in():
    (view,) = tokens_in(TESTS / "fixtures" / "page-2").views(1_800_000_000)
    assert (view.name, view.origin) == ("Safari on iPhone", ORIGIN)


@pytest.fixture
def haproxy(box, tmp_path):
    """The origin of a real front with TLS, with the manual's configuration."""
    manual = (TESTS.parent / "docs/phone.md").read_text()
    (config,) = re.findall("```haproxy\n(.*?)```", manual, re.DOTALL)
    with socket.create_server(("127.0.0.1", 0)) as door:
        origin = f"https://127.0.0.1:{door.getsockname()[1]}"
        for theirs, ours in {
            ":443": f"fd@{door.fileno()}",
            "/etc/haproxy/hub.pem": str(loopback_certificate(tmp_path / "hub.pem")),
            ":7845": f":{serve_to(box, origin)}",
        }.items():
            assert theirs in config
            config = config.replace(theirs, ours)
        (tmp_path / "haproxy.cfg").write_text(config)
        command = [need("haproxy"), "-db", "-n", "100", "-f", tmp_path / "haproxy.cfg"]
        with subprocess.Popen(command, pass_fds=[door.fileno()]) as front:
            yield origin
            front.kill()


def test_a_phone_answers_through_a_real_front_and_stays_in_until_it_is_removed(
    box, haproxy, browser, open_tab
):
    asks = 'printf "Deploy? "; read answer; echo "got $answer"; cat'
    box.call("sessions_spawn", name="asks", cwd="/", shell="/bin/sh", execCmd=asks)
    link = box.strix("open", "--origin", haproxy).stdout.strip()
    with Tab(browser, link, **PHONE) as phone:
        expect(phone.tile("asks")).to_be_visible()
        # A second link replaces the first one's token, and a new tab needs none.
        first = phone.page
        phone.page = phone.context.new_page()
        phone.page.goto(box.call("page_link", origin=haproxy)["url"])
        expect(phone.tile("asks")).to_be_visible()

        def phones():
            return [b for b in box.call("browsers_list")["browsers"] if b["origin"] == haproxy]

        phone.until(lambda: len(phones()) == 1)
        phone.page.close()
        box.strix("hub", "restart")
        phone.page = first
        first.evaluate("sessionStorage.clear()")
        first.goto(haproxy)
        phone.enter("asks")
        phone.page.locator(".rows").tap()
        phone.type_line("yes")
        phone.shows("got yes")
        phone.click("All sessions", "link")
        phone.click("Lock this browser")
        phone.click("Cancel")

        laptop = open_tab(box)
        laptop.click("Account", "link")
        expect(laptop.page.get_by_label("Browsers")).to_contain_text("Safari on iPhone")
        laptop.click("Remove")
        laptop.click("Remove")
        expect(first.locator("main.locked")).to_contain_text(f"--origin {haproxy} --qr")
        assert first.evaluate("localStorage.getItem('strix.key')") is None
        assert phones() == []
