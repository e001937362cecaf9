"""Nodes, tunnels, the account and searches on the page: what is true now, at any width."""

import contextlib
import json
import socket

from playwright.sync_api import expect

from tests.support.conditions import eventually
from tests.support.fleet import Fleet
from tests.support.relay import Relay

PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True}
# The controls and texts that reach out of the window, or out of a box that hides the rest.
CUT_OFF = """() => [...document.querySelectorAll("main :is(button, .notice, .badge)")]
    .filter(each => each.checkVisibility() && !each.matches(".bare"))
    .filter(each => each.getBoundingClientRect().right > innerWidth
        || each.scrollWidth > each.clientWidth + 1
        || each.closest(".table")?.scrollWidth > each.closest(".table")?.clientWidth)
    .map(each => each.textContent)"""


def check_widths(page):
    for width in (390, 780, 1000, 1280):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(CUT_OFF) == [], width


def test_devices_and_pair_codes_show_as_they_are(tmp_path, open_tab):
    with Relay(tmp_path / "relay") as relay, Fleet(tmp_path) as fleet:
        hub, email = fleet.hub, fleet.sign_in(relay)
        tab = open_tab(hub)
        page, dialog = tab.page, tab.page.locator("dialog")
        tab.click("Account", "link")
        expect(page.get_by_text("1 of 3")).to_be_visible()
        web = fleet.add_relayed_node(relay, "web")
        relay.sign_in_node(fleet.new_node("spare"), email)
        # Sooner than the relay would answer with no change.
        expect(page.get_by_text("3 of 3")).to_be_visible(timeout=15_000)
        expect(page.get_by_role("button", name="Remove web")).to_be_visible()
        expect(page.get_by_text("Not paired with this hub")).to_have_count(1)
        check_widths(page)
        assert {each["node"] for each in hub.call("account_devices")["devices"]} == {None, "web"}
        with hub.popen(
            "strix", "nodes", "add", "fourth", stdout=-1, stderr=-1, text=True
        ) as adding:
            adding.stdout.readline()
            adding.kill()
            told = adding.stderr.read()
        assert "All 3 places" in told
        assert f"web ({web.node_id[:8]})" in told
        assert "devices remove" in told

        def generate(name, paired="web"):
            tab.click("Add a node")
            expect(dialog.locator(".warning")).to_contain_text(f"This hub; {paired};")
            tab.fill(name=name)
            tab.click("Generate")
            expect(page.get_by_role("timer")).to_be_visible()

        tab.click("Worker nodes", "link")
        for leave in (lambda: page.keyboard.press("Escape"), page.reload):
            generate("build")
            assert [each["name"] for each in hub.call("nodes_list")["pending"]] == ["build"]
            leave()
            eventually(lambda: not hub.call("nodes_list")["pending"], 10)
        hub.call("nodes_add", name="by-an-agent")
        tab.click("Withdraw by-an-agent")
        expect(page.get_by_text("by-an-agent")).to_be_hidden()
        assert hub.call("nodes_list")["pending"] == []
        generate("renamed")
        web.strixd("pair", page.locator(".code").inner_text())
        expect(dialog).to_contain_text("It was paired as web")
        tab.click("Done")
        check_widths(page)

        generate("late", paired="renamed")
        relay.kill()
        expect(dialog.get_by_role("alert")).to_have_text(
            "The relay went away, and the code with it; generate a new one"
        )
        tab.click("Cancel")
        tab.click("Account", "link")
        tab.click("Sign out")
        tab.click("Sign out")
        expect(page.locator(".warning")).to_contain_text("still holds one of the account's places")
        assert not [each for each in tab.sent if each.get("op") == "nodes_list"]


def test_tunnels_follow_the_truth_and_a_double_click_removes_none(tmp_path, open_tab):
    with Fleet(tmp_path) as fleet, socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        hub, port = fleet.hub, server.getsockname()[1]
        fleet.add_node("web")
        tab = open_tab(hub)
        page = tab.page
        tab.click("Tunnels", "link")
        expect(page.get_by_text("No tunnels yet")).to_be_visible()
        with hub.library() as library:
            first, _ = (library.add_tunnel(port, node="web", name=name) for name in ("one", "two"))
        row = page.get_by_role("row", name="Remove one")
        expect(row.get_by_role("link")).to_have_attribute("href", f"http://{first.local}/")
        with contextlib.suppress(ConnectionError), socket.create_connection(first.address) as near:
            near.recv(1)
        expect(row).to_contain_text("Connection refused")
        expect(row.locator(".badge")).to_have_text("Last connection failed")
        check_widths(page)
        server.listen()
        with socket.create_connection(first.address):
            expect(row.locator(".badge")).to_have_text("Listening")
            expect(row).not_to_contain_text("refused")

        page.get_by_role("button", name="Remove one").dblclick()
        expect(page.locator("dialog")).to_have_count(1)
        assert len(hub.call("tunnels_list")["tunnels"]) == 2
        page.locator("dialog").get_by_role("button", name="Remove").dblclick()
        expect(page.locator("tbody strong")).to_have_text(["two"])
        expect(page.locator("dialog")).to_have_count(0)

        tab.click("Worker nodes", "link")
        expect(page.locator("tbody .badge")).to_have_text("Online")
        tab.click("Remove web")
        hub.kill()
        expect(page.locator("tbody .badge")).to_have_text("Unknown")
        tab.click("Remove")
        expect(page.get_by_role("alert")).to_contain_text("The hub is not running")
        hub.strix("hub", "start")
        expect(page.get_by_role("alert")).to_contain_text("is back now")
        expect(page.locator("tbody .badge")).to_have_text("Online")


def test_filters_find_what_is_old_and_a_phone_shows_a_whole_question(sandbox, open_tab):
    entry = {"version": 1, "time": "2026-01-01T00:00:00Z", "caller": "me", "door": "socket"}
    entry |= {"operation": "sessions_resize", "arguments": {}, "outcome": "ok"}
    entries = [{**entry, "number": number} for number in range(1, 2001)]
    entries[4] |= {"operation": "sessions_kill", "uuid": "1" * 36, "name": "Überbau"}
    sandbox.strix_home.mkdir(mode=0o700, exist_ok=True)
    (sandbox.strix_home / "hub").mkdir(mode=0o700, exist_ok=True)
    (sandbox.strix_home / "hub/audit.jsonl").write_text("\n".join(map(json.dumps, entries)) + "\n")
    question = (
        "Overwrite the staging database with the snapshot of last night, and lose " + "x" * 30
    )
    plain = {"cwd": "/", "shell": "/bin/sh"}
    shell = sandbox.call("sessions_spawn", **plain)["uuid"]
    for number in range(22):
        sandbox.call("sessions_run", command=f": job-{number}-")
    sandbox.call("sessions_spawn", name="asks", execCmd=f"printf '{question}?'; read x", **plain)

    tab = open_tab(sandbox, **PHONE)
    page = tab.page
    expect(tab.tile("asks").locator(".notice")).to_have_text(f"{question}?")
    assert page.evaluate(CUT_OFF) == []
    page.get_by_label("Filter sessions").fill(f"shell {shell[:4]}")
    expect(page.locator(".tile strong")).to_have_text([f"Shell {shell[:4]}"])
    page.get_by_label("Filter sessions").fill("job-0-")
    expect(page.get_by_role("link", name="job-0-")).to_be_visible()

    tab.click("Audit log", "link")
    page.get_by_label("Filter entries").fill("KILL überbau")
    what = page.locator("td[data-label=What]")
    expect(what).to_have_text(["sessions_kill"])
    sandbox.call("sessions_dismiss", uuid=shell)
    sandbox.call(
        "sessions_kill", uuid=sandbox.call("sessions_spawn", name="überbau", **plain)["uuid"]
    )
    expect(page.locator("td[data-label=Where] a").last).to_have_text("Überbau")
    expect(what.first).to_contain_text("sessions_kill")
    expect(page.locator("td[data-label=Where] a").first).to_have_text("überbau")
    check_widths(page)
    page.get_by_label("Filter entries").fill("resize")
    expect(what).to_have_count(100)
    tab.click("Show earlier")
    expect(what).to_have_count(200)
    assert "Überbau" in sandbox.strix("audit", "kill").stdout
