"""Pair codes on the page."""

from playwright.sync_api import expect

from tests.support.conditions import eventually
from tests.support.relay import Relay


def test_a_code_ends_with_its_dialog_its_tab_or_a_click(tmp_path, sandbox, open_tab):
    def open_codes():
        return [each["name"] for each in sandbox.call("nodes_list")["pending"]]

    with Relay(tmp_path / "relay") as relay:
        relay.sign_in_hub(sandbox, relay.new_email())
        tab = open_tab(sandbox)
        tab.click("Worker nodes", "link")
        for leave in (lambda: tab.page.keyboard.press("Escape"), tab.page.reload):
            tab.click("Add a node")
            tab.fill(name="build")
            tab.click("Generate")
            expect(tab.page.get_by_role("timer")).to_be_visible()
            assert open_codes() == ["build"]
            leave()
            eventually(lambda: not open_codes(), 10)

        sandbox.call("nodes_add", name="by-an-agent")
        tab.click("Withdraw by-an-agent")
        expect(tab.page.get_by_text("by-an-agent")).to_be_hidden()
        assert open_codes() == []
