"""The grid and the other views, in Chromium."""

import functools
import http.server
import itertools
import os
import re
import signal
import socket
import threading

from playwright.sync_api import expect

from tests.support.browser import Tab
from tests.support.fleet import Fleet
from tests.support.relay import Relay

MARKUP = "<img src=x onerror=alert(1)><b>"
RECORD_NOTIFICATIONS = """() => {
    window.raised = [];
    window.Notification = class {
        static permission = "granted";
        static requestPermission = async () => "granted";
        constructor(title, { body }) { raised.push([title, body]); }
    };
}"""


def spawn(box, name, command, **arguments):
    wanted = {"name": name, "execCmd": command, "cwd": str(box.home), **arguments}
    return box.call("sessions_spawn", **wanted)["uuid"]


def test_those_that_need_input_come_first_and_the_keyboard_reaches_them(sandbox, open_tab):
    tab = open_tab(sandbox)
    page, keyboard = tab.page, tab.page.keyboard
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    spawn(sandbox, "worker", "echo working; sleep 600")
    spawn(sandbox, "asker", "read -p 'Go on? ' answer; echo got $answer; sleep 600")
    expect(page).to_have_title("(1) Strix")
    expect(page.locator(".tile strong")).to_have_text(["asker", "worker"])
    expect(tab.tile("asker")).to_contain_text("Go on?")

    for key, name in [("ArrowDown", "asker"), ("ArrowDown", "worker"), ("ArrowUp", "asker")]:
        keyboard.press(key)
        expect(tab.tile(name)).to_be_focused()
    keyboard.press("Enter")
    tab.shows("Go on?")
    tab.type_line("yes")
    tab.shows("got yes")
    expect(page).to_have_title("Strix")
    keyboard.press("Control+]")
    keyboard.press("Enter")
    expect(tab.tile("asker")).to_be_focused()
    expect(page.locator(".tile strong")).to_have_text(["worker", "asker"])
    keyboard.type("/work")
    expect(page.locator(".tile strong")).to_have_text(["worker"])
    keyboard.press("Enter")
    expect(tab.tile("worker")).to_be_focused()

    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    for _ in range(2):
        tab.click("Theme")
    page.reload()
    expect(tab.tile("asker")).to_be_visible()
    expect(page.locator("body")).not_to_have_css("background-color", light)


def test_a_hidden_tab_is_sent_no_output_but_hears_of_a_question(sandbox, open_tab):
    spawn(sandbox, "busy", "until [ -e go ]; do echo line $RANDOM; sleep 0.02; done; read answer")
    tab = open_tab(sandbox)
    page = tab.page
    page.evaluate(RECORD_NOTIFICATIONS)
    tab.click("Notifications off")
    expect(tab.tile("busy")).to_contain_text("line")
    tab.set_hidden(True)

    def since_background():
        """What has come since the hub began the background list."""
        opened = [each["id"] for each in tab.sent if each.get("args", {}).get("background")]
        ids = [each.get("id") for each in tab.received]
        return tab.received[ids.index(opened[0]) :] if opened and opened[0] in ids else []

    tab.until(lambda: len(since_background()) >= 2)
    sent, end = len(tab.sent), sandbox.call("sessions_get", uuid="busy")["endCursor"]
    tab.until(lambda: sandbox.call("sessions_get", uuid="busy")["endCursor"] > end + 1200)
    assert len(tab.sent) == sent
    # Another program may have come to the front, but more output is no news.
    views = [
        {**view, "endCursor": 0, "lastOutputAt": None}
        for each in since_background()
        for view in each["message"]["result"]["sessions"]
    ]
    assert views
    assert all(one != next for one, next in itertools.pairwise(views))

    (sandbox.home / "go").touch()
    expect(page).to_have_title("(1) Strix")
    [(title, _)] = tab.until(lambda: page.evaluate("raised"))
    assert title == "busy · This machine"
    tab.set_hidden(False)
    last_line = [line for line in sandbox.call("sessions_screen", uuid="busy")["lines"] if line][-1]
    expect(tab.tile("busy")).to_contain_text(last_line)


def test_failures_stay_in_view_until_opened_or_dismissed(sandbox, open_tab):
    tab = open_tab(sandbox)
    page = tab.page
    page.evaluate(RECORD_NOTIFICATIONS)
    tab.click("Notifications off")
    (sandbox.home / "work/.git").mkdir(parents=True)
    (sandbox.home / "work/.git/HEAD").write_text("ref: refs/heads/topic\n")
    tab.set_hidden(True)
    spawn(sandbox, "ended", "echo broke; exit 3")
    spawn(sandbox, "kept", "sh -c 'exit 7'", keepOpen=True)
    spawn(sandbox, "asker", "cd work; read -p 'Go on? ' answer")
    expect(page).to_have_title("(3) Strix")
    tab.until(lambda: len(page.evaluate("raised")) >= 3)
    tab.set_hidden(False)
    expect(page.locator(".tile strong")).to_have_text(["asker", "ended", "kept"])
    expect(tab.tile("ended")).to_contain_text("broke")
    expect(tab.tile("ended")).to_contain_text("Exited 3")
    expect(tab.tile("asker").locator(".tile-foot")).to_contain_text("topic · ~/workGo on?")
    for name in ("asker", "kept"):
        tab.enter(name)
        page.go_back()
    expect(page).to_have_title("(2) Strix")
    expect(tab.tile("kept")).to_contain_text("At prompt, exit 7")
    tab.tile("ended").get_by_role("button", name="Dismiss").dblclick()
    expect(page.get_by_text("1 recently ended")).to_be_visible()
    expect(page).to_have_title("(1) Strix")
    told = sorted(title.split()[0] for title, _ in page.evaluate("raised"))
    assert told == ["asker", "ended", "kept"]


def test_the_page_rides_out_a_restart_of_the_hub(sandbox, open_tab):
    spawn(sandbox, "steady", "cat")
    tab = open_tab(sandbox)
    tab.enter("steady")
    tab.click("Adopt")
    tab.type_line("before")
    tab.shows("beforebefore")
    sandbox.kill()
    expect(tab.page.locator(".offline")).to_be_visible()
    tab.page.keyboard.type("x")
    expect(tab.page.locator(".toast")).to_contain_text("hub is not running")
    sandbox.strix("hub", "start")
    expect(tab.page.locator(".offline")).to_be_hidden()
    tab.until(lambda: sandbox.call("sessions_get", uuid="steady")["writer"])
    tab.click("Resume typing")
    tab.type_line("after")
    tab.shows("beforebeforeafterafter")
    tab.page.clock.install()
    tab.page.reload()
    tab.shows("afterafter")

    tab.click("All sessions", "link")
    tab.page.clock.fast_forward("05:00")
    expect(tab.tile("steady")).to_contain_text(" min ago")
    # As when a phone changes its network: nothing comes, and nothing closes.
    os.kill(sandbox.pid("hub.lock"), signal.SIGSTOP)
    tab.page.clock.run_for("01:00")
    expect(tab.page.locator(".offline")).to_be_visible()
    os.kill(sandbox.pid("hub.lock"), signal.SIGCONT)
    expect(tab.page.locator(".offline")).to_be_hidden()


def test_signing_in_pairing_a_node_and_adding_a_tunnel(tmp_path, open_tab):
    with Relay(tmp_path / "relay") as relay, Fleet(tmp_path) as fleet:
        tab, email = open_tab(fleet.hub), relay.new_email()
        page = tab.page
        tab.click("Worker nodes", "link")
        tab.click("Add a node")
        expect(page.locator("dialog")).to_contain_text("--ssh")
        tab.click("Sign in", "link")
        tab.fill(relay=relay.url, email=email)
        tab.click("Send a code")
        tab.fill(code="1")
        tab.click("Sign in")
        expect(page.get_by_role("alert")).to_contain_text("code")
        tab.fill(code=relay.code_for(email))
        tab.click("Sign in")
        expect(page.get_by_text("1 of 3")).to_be_visible()

        node = fleet.new_node("build")
        relay.sign_in_node(node, email)
        node.start_strixd()
        tab.click("Worker nodes", "link")
        tab.click("Add a node")
        tab.fill(name="build")
        tab.click("Generate")
        expect(page.get_by_role("timer")).to_have_text(re.compile(r"Expires in [1-5]\d s"))
        fleet.hub.call("nodes_add", name="build")
        tab.click("Generate a new code")
        node.run(*page.locator("dialog .command code").inner_text().split())
        expect(page.locator("dialog")).to_contain_text("build is paired")
        tab.click("Done")
        expect(page.get_by_role("row", name="build")).to_contain_text("Online")

        with socket.create_server(("127.0.0.1", 0)) as server:
            tab.click("Tunnels", "link")
            tab.click("Add a tunnel")
            tab.fill(remote=str(server.getsockname()[1]), name="db")
            tab.click("Add")
            host, port = page.locator("td[data-label=Here]").inner_text().split(":")
            with socket.create_connection((host, int(port))) as near, server.accept()[0] as far:
                near.sendall(b"ping")
                assert far.recv(4) == b"ping"
                expect(page.get_by_role("row", name="db")).to_contain_text("4 B out")
            tab.click("Add a tunnel")
            page.get_by_label("Direction").select_option("reverse")
            tab.fill(local=str(server.getsockname()[1]), name="back")
            tab.click("Add")
            there = page.get_by_role("row", name="Reverse").locator("td[data-label=There] .mono")
            host, port = there.inner_text().split(":")
            with socket.create_connection((host, int(port))) as far, server.accept()[0] as near:
                far.sendall(b"pong")
                assert near.recv(4) == b"pong"
        for name in ("back", "db"):
            tab.click(f"Remove {name}")
            tab.click("Remove")
            expect(page.locator("dialog")).to_have_count(0)
        expect(page.get_by_text("No tunnels yet")).to_be_visible()

        tab.click("Audit log", "link")
        page.get_by_label("Filter entries").fill("tunnels")
        what = page.locator("td[data-label=What]")
        expect(what).to_contain_text(["tunnels_remove", "tunnels_add"])
        tab.click("Worker nodes", "link")
        tab.click("Remove build")
        tab.click("Remove")
        expect(page.get_by_text("No worker nodes yet")).to_be_visible()


def test_a_node_that_is_away_is_shown_so_and_comes_back(tmp_path, open_tab):
    with Fleet(tmp_path) as fleet:
        web = fleet.add_node("web")
        spawn(fleet.hub, "far", "cat", nodeId="web")
        tab = open_tab(fleet.hub)
        expect(tab.tile("far")).to_contain_text("Needs input")
        with web.unreachable():
            expect(tab.tile("far")).to_contain_text("Unreachable")
            expect(tab.page.locator(".note").last).to_contain_text("Network is unreachable")
            tab.tile("far").click()
            expect(tab.page.locator(".banner")).to_contain_text("web is offline")
        expect(tab.page.locator(".session .badge")).to_have_text("Needs input")
        tab.type_line("back")
        tab.shows("backback")
        fleet.hub.call("nodes_remove", nodeId="web")
        expect(tab.page.get_by_text("No such session")).to_be_visible()


def test_markup_stays_text_and_the_policy_holds(local, open_tab):
    (folder := local.folder / MARKUP).mkdir()
    output = rf"{MARKUP}\033]0;{MARKUP}\a\033]9;{MARKUP}\a"
    local.spawn(f"printf '{output}'; cat", name=MARKUP, cwd=folder)
    tab = open_tab(local.hub)
    page, injected = tab.page, tab.page.locator("img, b")
    for part in (".tile-head", ".preview", ".notice"):
        expect(page.locator(part).filter(has_text=MARKUP)).to_have_count(1)
    expect(injected).to_have_count(0)
    page.locator(".tile").filter(has_text=MARKUP).click()
    tab.shows(MARKUP)
    expect(page.locator(".session-title p")).to_contain_text(f"{MARKUP} · {MARKUP}")
    tab.click("Kill")
    expect(page.locator("dialog")).to_contain_text(MARKUP)
    expect(injected).to_have_count(0)
    tab.click("Cancel")
    tab.click("Audit log", "link")
    expect(page.locator("tbody")).to_contain_text(MARKUP)
    expect(injected).to_have_count(0)

    assert not tab.faults
    parse = "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }"
    assert page.evaluate(parse) == "TypeError"
    tab.until(lambda: tab.faults)
    tab.faults.clear()


def test_a_reused_link_and_another_port_get_nothing(shared, browser, tmp_path):
    shared.strix("open", env={**shared.env, "BROWSER": "true"})
    url = (shared.strix_home / "hub" / "open.html").as_uri()
    with Tab(browser, url) as first:
        expect(first.page.get_by_role("heading", name="Sessions", exact=True)).to_be_visible()
        first.until(lambda: first.page.evaluate("sessionStorage.length"))
        assert "ticket" not in first.page.url
        with Tab(browser, url) as second:
            expect(second.page.get_by_text("This link has been used")).to_be_visible()
            assert [list(message) for message in second.received] == [["error"]]

        port = shared.call("hub_status")["port"]
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as neighbour:
            (tmp_path / "index.html").write_text('<link rel="icon" href="data:,">')
            threading.Thread(target=neighbour.serve_forever, args=[0.01], daemon=True).start()
            first.page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
            neighbour.shutdown()
        assert first.page.evaluate("[document.cookie, sessionStorage.length]") == ["", 0]
        connect = """port => new Promise(resolve => {
            const socket = new WebSocket(`ws://127.0.0.1:${port}/page/socket`);
            socket.onopen = socket.onerror = event => resolve(event.type);
        })"""
        assert first.page.evaluate(connect, port) == "error"
        assert shared.call("audit_read")["entries"][-1]["error"] == "bad_origin"
