"""A tab's token in a real browser: whom it is shown to, and how it ends."""

import json
import socket

import pytest
from playwright.sync_api import expect
from wsproto import ConnectionType, WSConnection, events

from tests.support.conditions import eventually
from tests.support.page_socket import PageSocket


def token_of(tab):
    (token,) = tab.until(lambda: tab.page.evaluate("Object.values(sessionStorage)"))
    return token


def duplicate(tab):
    """A window that a page opens starts with a copy of its sessionStorage."""
    with tab.context.expect_page() as opened:
        tab.page.evaluate("void window.open(location.href)")
    return opened.value


def shows_session(page, box, name):
    box.call("sessions_spawn", name=name, cwd="/", shell="/bin/sh", execCmd="cat")
    expect(page.get_by_text(name, exact=True)).to_be_visible()


def is_locked(page):
    expect(page.locator("main.locked")).to_be_visible(timeout=10_000)


def answer_a_tab(listener, reply):
    """Take one connection in the hub's place. Gives all that came until the tab hung up."""
    connection, protocol, heard = listener.accept()[0], WSConnection(ConnectionType.SERVER), []
    connection.settimeout(30)
    with connection:
        while data := connection.recv(65536):
            protocol.receive_data(data)
            for event in protocol.events():
                if isinstance(event, events.Request):
                    connection.sendall(protocol.send(events.AcceptConnection()))
                elif isinstance(event, events.CloseConnection):
                    return heard
                elif isinstance(event, events.TextMessage):
                    heard.append(json.loads(event.data))
                    connection.sendall(protocol.send(events.TextMessage(json.dumps(reply))))
                    if "error" in reply or len(heard) > 1:
                        return heard
    return heard


def test_another_program_on_the_hubs_port_gets_nothing_from_an_open_tab(sandbox, open_tab):
    tab = open_tab(sandbox)
    token, port = token_of(tab), sandbox.call("hub_status")["port"]
    tab.page.evaluate("window.notReloaded = true")
    sandbox.strix("hub", "stop")
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.settimeout(30)
        for reply in (
            {"error": {"kind": "BadRequest", "code": "unknown_protocol", "message": "reload"}},
            {"nonce": "0", "proof": "0" * 64},
            {"token": "planted", "version": "99", "caller": "page:0000", "home": "/"},
        ):
            (hello,) = answer_a_tab(listener, reply)
            assert token[-32:] not in json.dumps(hello)
    shows_session(tab.page, sandbox, "back-again")
    assert tab.page.evaluate("window.notReloaded")
    assert token_of(tab) == token
    assert token[-32:] not in json.dumps(tab.sent)
    assert json.dumps(tab.received).count(token) == 1


@pytest.mark.parametrize("hub_is", ["up", "down"])
def test_a_lock_shuts_out_the_tabs_duplicates_and_no_other_tab(sandbox, open_tab, hub_is):
    tab, other = open_tab(sandbox), open_tab(sandbox)
    token, port = token_of(tab), sandbox.call("hub_status")["port"]
    shows_session(twin := duplicate(tab), sandbox, "before")
    token_of(other)
    if hub_is == "down":
        sandbox.strix("hub", "stop")
        expect(tab.page.locator(".offline")).to_be_visible()
    tab.click("Lock this tab")
    is_locked(twin)
    assert twin.evaluate("sessionStorage.length") == 0
    tab.page.close()

    def locks():
        entries = sandbox.call("audit_read")["entries"]
        return [(e["door"], e["outcome"]) for e in entries if e["operation"] == "page_lock"]

    assert eventually(locks) == [("page", "ok")]
    with PageSocket(port) as page:
        assert page.hello(token=token)["error"]["code"] == "bad_page_token"
    shows_session(other.page, sandbox, "after")


def test_the_hub_cuts_every_connection_of_a_locked_token(shared):
    with PageSocket.enter(shared) as first, PageSocket(first.port) as second:
        assert "caller" in second.hello(token=first.token)
        first.send({"lock": True})
        assert second.receive() is None


def test_tabs_that_the_release_let_in_stay_in_after_an_upgrade(sandbox, released, open_tab):
    present = dict(sandbox.env), sandbox.bin
    sandbox.use(released.bin)
    tab = open_tab(sandbox)
    old_token = token_of(tab)
    shows_session(twin := duplicate(tab), sandbox, "before")
    twin.goto("about:blank")
    sandbox.strix("hub", "stop")
    sandbox.env, sandbox.bin = present

    shows_session(tab.page, sandbox, "upgraded")
    twin.go_back()
    shows_session(twin, sandbox, "restored")
    assert token_of(tab) != old_token
    tab.sent.clear()
    sandbox.strix("hub", "restart")
    shows_session(tab.page, sandbox, "restarted")
    assert tab.sent
    assert old_token not in json.dumps(tab.sent)
    tab.click("Lock this tab")
    is_locked(twin)
