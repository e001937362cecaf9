"""A real agent on the page: started, answered, asked again and reviewed."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, chromium_program
from tests.support.model_script import CHOICES, QUESTION
from tests.support.node import node_program
from tests.support.offline import AgentMachine

PHONE = {"viewport": {"width": 390, "height": 740}, "has_touch": True, "is_mobile": True}
MARKUP = "<img src=x onerror=alert(1)><b>"
# Whether each request's buttons could be pressed in the moment that they appeared.
RECORD_BUTTONS = """() => {
    window.appeared = new Map();
    new MutationObserver(() => {
        for (const each of document.querySelectorAll(".answers"))
            if (!appeared.has(each)) appeared.set(each, !each.disabled);
    }).observe(document.body, { childList: true, subtree: true });
}"""


@pytest.fixture(scope="module")
def browser(agent_fleet, tmp_path_factory):
    """In the agents' network namespace, where their hub's port is."""
    node_program("claude")
    inside = tmp_path_factory.mktemp("browser") / "chromium"
    command = shlex.join([*agent_fleet.prefix, chromium_program()])
    inside.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    inside.chmod(0o755)
    with chromium(inside) as launched:
        yield launched


def test_from_a_phone_an_agent_on_a_node_is_started_answered_and_reviewed(agent_fleet, open_tab):
    with AgentMachine(agent_fleet, agent_fleet.nodes["web"]) as web:
        tab = open_tab(web.hub, **PHONE)
        page, request = tab.page, tab.page.locator(".request")
        page.evaluate(RECORD_BUTTONS)
        expect(page.get_by_role("heading", name="web")).to_be_visible()
        tab.click("New agent")
        page.get_by_label("Machine").select_option(label="web")
        page.get_by_label("Prompt").fill("SHELL allowed.txt SHELL denied.txt")
        tab.fill(cwd=str(web.project), worktree="from-phone")
        tab.click("Start")
        expect(request).to_contain_text("tee -a allowed.txt")
        expect(page.get_by_role("button", name="Allow")).to_be_in_viewport(ratio=1)
        page.get_by_role("button", name="Allow").dblclick()
        expect(request).to_contain_text("tee -a denied.txt")

        tab.click("All sessions", "link")
        tile = page.locator(".tile-frame").filter(has_text="from-phone")
        expect(tile).to_contain_text("claude · from-phone")
        tile.get_by_role("button", name="Deny").tap()
        tile.get_by_label("Follow-up").fill(f'SAY "{MARKUP}"')
        tile.get_by_role("button", name="Send").tap()
        expect(tile.locator(".answer")).to_have_text(MARKUP)
        expect(tile.get_by_label("Follow-up")).to_have_value("")
        sent = [each["args"] for each in tab.sent if each.get("op") == "agents_answer"]
        assert [each["decision"] for each in sent] == ["allow", "deny"]
        assert page.evaluate("[...new Set(appeared.values())]") == [False]

        folder = Path(web.call("agents_get", uuid="from-phone")["worktree"])
        (folder / MARKUP).write_text(f"{MARKUP}\ndiff --git a/x b/x\nif \u202eadmin\n")
        (folder / 'a "quoted" name').write_text("found all the same\n")
        tile.get_by_role("link", name="Diff").tap()
        expect(page.locator(".file summary .mono")).to_have_text(
            [MARKUP, 'a "quoted" name', "allowed.txt"]
        )
        lines = page.locator(".file").first.locator(".line.added")
        expect(lines).to_have_text([MARKUP, "diff --git a/x b/x", "if U+202Eadmin"])
        page.get_by_text('a "quoted" name').tap()
        expect(page.get_by_text("found all the same")).to_be_visible()
        expect(page.locator("img, b")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert not [each for each in tab.sent if each.get("op") == "sessions_resize"]
        web.library.remove_agent("from-phone", force=True)


def test_at_a_desk_questions_are_answered_and_a_turn_is_stopped(agent_fleet, open_tab):
    with AgentMachine(agent_fleet) as here:
        here.here("agents_start", agent="claude", cwd=str(here.project), name="desk", prompt="ASK")
        tab = open_tab(here.hub)
        tile = tab.page.locator(".tile-frame").filter(has_text="desk")
        expect(tile.locator(".request")).to_have_text(QUESTION)
        tile.get_by_role("button", name=CHOICES[1]).click()
        expect(tile.locator(".answer")).to_contain_text(CHOICES[1])

        tile.get_by_label("Follow-up").press_sequentially("ASK again\n")
        tile.get_by_label("Your own answer").fill("a colour of my own")
        tab.page.reload()
        tile.get_by_label("Your own answer").focus()
        expect(tile.get_by_role("button", name=CHOICES[0])).to_be_enabled()
        tab.page.keyboard.press("Enter")
        expect(tile.locator(".answer")).to_contain_text("a colour of my own")

        gate = here.model.gate()
        tile.get_by_label("Follow-up").fill(f"HOLD {gate}")
        tab.enter("desk")
        tab.click("Send")
        gate.await_reached()
        tab.click("Stop")
        expect(tab.page.locator(".agent-news")).to_contain_text("Its turn was stopped")
        assert len(here.model.arrivals(str(gate))) == 1
