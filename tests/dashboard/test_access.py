"""Who gets in to the page, and what they may do there."""

import http.client
import re
import stat
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from strix_frontends.dashboard.tokens import PageTokens
from strixcore import limits
from strixcore.engine import ops, tasks
from strixcore.engine.dispatch import Access, OnHub
from strixcore.errors import Forbidden
from strixcore.formats.shapes import members
from tests.support.conditions import eventually
from tests.support.page_socket import PageSocket, new_link
from tests.support.virtual import run_virtually


def fetch(box, path, method="GET", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", box.call("hub_status")["port"])
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def refusal_of(port, **credentials):
    with PageSocket(port) as page:
        code = page.hello(**credentials).get("error", {}).get("code")
        assert code is None or page.receive() is None
        return code


def test_the_page_is_served_under_a_strict_policy_and_sets_no_cookie(shared):
    for path in ("/", "/page/main.js", "/page/owl.svg"):
        response = fetch(shared, path)
        policy = response.headers["Content-Security-Policy"]
        assert response.status == 200
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert not re.search(r"unsafe|\*|data:|http", policy)
        assert "Set-Cookie" not in response.headers


@pytest.mark.parametrize("path", ["/page/../tokens.py", "/page/%2e%2e/tokens.py", "/page/", "//"])
def test_nothing_but_the_pages_files_is_served(shared, path):
    assert fetch(shared, path).status == 404


def test_a_client_that_posts_to_the_root_is_told_where_mcp_is(shared):
    assert fetch(shared, "/", "POST").status == 405


@pytest.mark.parametrize(
    "source",
    [
        {"origin": "http://example.com"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "http://127.0.0.1"},
        {"origin": "null"},
        {"origin": None},
        {"host": "rebound.example.com"},
    ],
)
def test_another_origin_gets_no_socket(shared, source):
    with PageSocket(shared.call("hub_status")["port"], **source) as page:
        assert page.status == 403


def test_a_link_works_once_and_only_its_own_token_follows(sandbox):
    port, ticket = new_link(sandbox)
    assert refusal_of(port, token=ticket) == "bad_page_token"
    with PageSocket(port) as page:
        token = page.hello(ticket=ticket)["token"]
    assert refusal_of(port, token=token) is None
    assert refusal_of(port, ticket=ticket) == "bad_ticket"
    assert refusal_of(port, token="") == refusal_of(port, token="é") == "bad_page_token"
    assert refusal_of(port, token=token.partition("-")[0] + "-guess") == "bad_proof"
    assert refusal_of(port, token=(sandbox.strix_home / "mcp.token").read_text())
    assert fetch(sandbox, "/mcp", "POST", Authorization=f"Bearer {token}").status == 401
    assert "bad_ticket" in [entry["error"] for entry in sandbox.call("audit_read")["entries"]]
    for path in filter(lambda path: path.is_file(), sandbox.strix_home.rglob("*")):
        assert not re.search(f"{token[33:]}|{ticket[33:]}".encode(), path.read_bytes()), path


def test_locking_or_a_new_full_token_shuts_a_page_out(sandbox):
    with PageSocket.enter(sandbox) as locked, PageSocket.enter(sandbox) as other:
        locked.send({"lock": True})
        assert locked.receive() is None
        assert refusal_of(locked.port, token=locked.token) == "bad_page_token"
        assert other.call("hub_status")["result"]["running"]
        sandbox.call("hub_rotate_token")
        assert other.receive() is None
        assert refusal_of(other.port, token=other.token) == "bad_page_token"


@pytest.mark.parametrize("first", ["", "[]", "{", '{"v": 3}', '{"id": 1, "op": "hub_status"}'])
def test_nothing_is_answered_before_the_hello(shared, first):
    with PageSocket(shared.call("hub_status")["port"]) as page:
        page.send(first)
        assert page.receive()["error"]["kind"] == "BadRequest"
        assert page.receive() is None


def test_a_page_has_none_of_the_sockets_own_operations(shared):
    arguments = {"name": "abc", "destination": "x", "nodeId": "x", "forwardAgent": True}
    arguments["route"] = {"destination": "x", "sshCommand": ["false"], "remoteCommand": "x"}
    owned = [s for s in ops.table().values() if s.spec.access is Access.OWNER]
    with PageSocket.enter(shared) as page:
        for shape in filter(lambda shape: issubclass(shape, OnHub), owned):
            given = {key: arguments[key] for key, each in members(shape).items() if each.required}
            assert page.call(shape.spec.name, **given)["error"]["code"] == "socket_only"


def test_bad_calls_get_errors_and_open_calls_are_bounded(shared):
    with PageSocket.enter(shared) as page:
        assert page.call("nonsense")["error"]["code"] == "unknown_operation"
        assert page.call("sessions_watch_screen", uuid="none")["error"]["kind"] == "NotFound"
        waiting = {"after": shared.call("audit_read")["last"], "waitMs": 60_000}
        numbers = [page.start("audit_read", **waiting) for _ in range(limits.PAGE_CALLS)]
        assert page.call("hub_status")["error"]["code"] == "too_many_calls"
        page.send({"id": numbers[0], "cancel": True})
        eventually(lambda: "result" in page.call("hub_status"))
        page.send({"id": "one"})
        assert page.receive()["error"]["code"] == "bad_message"


def test_typing_is_audited_by_its_length_and_not_key_by_key(local):
    session = local.spawn("cat")
    before = local.call("audit_read")["last"]
    with PageSocket.enter(local.hub) as page:
        for letter in "hunter2" * 5:
            page.call("sessions_send_input", uuid=session.uuid, text=letter)
    session.kill()
    entries = local.call("audit_read", after=before)["entries"]
    typed = [each["arguments"]["text"]["length"] for each in entries if each["door"] == "page"]
    assert typed[0] == 1
    assert sum(typed) == 35
    assert len(typed) < 10
    assert entries[-1]["operation"] == "sessions_kill"


def tokens_in(folder, full="full", port=1):
    return PageTokens(folder / "page-tokens.json", lambda: (full, None), port)


def id_of(secret):
    return secret.partition("-")[0]


def sign_in(tokens, now=1):
    return id_of(tokens.redeem(id_of(tokens.new_ticket(0)), now))


def test_tickets_and_tokens_expire_and_the_oldest_make_room(tmp_path):
    tokens = tokens_in(tmp_path)
    with pytest.raises(Forbidden):
        sign_in(tokens, limits.PAGE_TICKET_SECONDS)
    ids = [sign_in(tokens) for _ in range(limits.PAGE_TOKENS + 1)]
    restarted = tokens_in(tmp_path)
    restarted.token_key(ids[1], limits.PAGE_TOKEN_DAYS * 86_400)
    for token_id, now in [(ids[0], 1), (ids[1], 1 + limits.PAGE_TOKEN_DAYS * 86_400)]:
        with pytest.raises(Forbidden):
            restarted.token_key(token_id, now)


@pytest.mark.parametrize("change", [{"full": "new"}, {"port": 2}])
def test_a_token_is_void_under_another_full_token_or_port(tmp_path, change):
    token_id = sign_in(tokens_in(tmp_path))
    with pytest.raises(Forbidden):
        tokens_in(tmp_path, **change).token_key(token_id, 2)


def test_an_open_tab_is_cut_off_when_its_token_expires(tmp_path):
    async def scenario():
        tokens = PageTokens(tmp_path / "page-tokens.json", lambda: ("full", tasks.Latch()), 1)
        began = tasks.now()
        await tasks.wait(tokens.revocation(sign_in(tokens), 1))
        return tasks.now() - began

    assert run_virtually(scenario()) == pytest.approx(limits.PAGE_TOKEN_DAYS * 86_400)


def test_a_stored_browser_still_has_its_key():
    tokens = tokens_in(Path(__file__).parents[1] / "fixtures" / "page-1")
    key = tokens.token_key("48f4f44b7f30c43a5dbe3b01f685c0e0", 2)
    assert key == "5ACreVyy2MXsP-Rd-EDRdugvnWRae_88zDEGiSI7L38"


def test_a_damaged_token_file_is_left_alone_and_new_links_work(tmp_path):
    (path := tmp_path / "page-tokens.json").write_text("{ damaged")
    tokens = tokens_in(tmp_path)
    tokens.token_key(sign_in(tokens), 2)
    assert path.read_text() == "{ damaged"


def test_open_hands_the_ticket_over_in_a_private_file(shared, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/argv\n')
    browser.chmod(0o755)
    done = shared.strix("open", env={**shared.env, "BROWSER": str(browser)})
    redirect = shared.strix_home / "hub" / "open.html"
    assert (tmp_path / "argv").read_text() == f"{redirect.as_uri()}\n"
    assert stat.S_IMODE(redirect.stat().st_mode) == 0o600
    port, ticket = re.search(r":(\d+)/#ticket=([\w-]+)", redirect.read_text()).groups()
    assert ticket not in done.stdout + done.stderr
    assert refusal_of(int(port), ticket=ticket) is None


@pytest.mark.parametrize("flags", [["--print-url"], []])
def test_open_prints_the_link_when_asked_or_without_a_display(shared, flags):
    url = urlsplit(shared.strix("open", *flags).stdout.strip())
    assert refusal_of(url.port, ticket=url.fragment.removeprefix("ticket=")) is None
