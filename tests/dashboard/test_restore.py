"""Restoring a lost session from the page."""

from playwright.sync_api import expect


def test_a_lost_command_runs_again_after_a_question(sandbox, open_tab):
    command = "echo >> runs; echo run $(wc -l < runs); sleep 600"
    wanted = {"name": "dev", "execCmd": command, "cwd": str(sandbox.home), "env": {"KEY": "1"}}
    uuid = sandbox.call("sessions_spawn", **wanted)["uuid"]
    sandbox.call("sessions_wait", uuid=uuid, pattern="run 1")
    sandbox.kill("hub/keeper.lock")
    tab = open_tab(sandbox)
    expect(tab.tile("dev")).to_contain_text("lost", ignore_case=True)
    tab.click("Restore")
    expect(tab.page.get_by_role("dialog")).to_contain_text(command)
    tab.click("Restore")
    expect(tab.page.get_by_role("dialog", name="Restored dev")).to_contain_text("lacks: KEY")
    tab.click("Close")
    tab.shows("run 2")
    expect(tab.page.get_by_role("button", name="Restore")).to_be_hidden()
    tab.page.evaluate(f"location.hash = '#/sessions/local/{uuid}'")
    tab.shows("run 1")
    tab.click("Open the new one", "link")
    tab.shows("run 2")
