"""Restoring lost sessions from the switcher."""

from tests.support.conditions import eventually


def test_a_shell_comes_back_at_once_and_a_command_after_a_question(sandbox, switcher):
    with sandbox.library() as hub:
        shell = hub.spawn(cwd="/", name="work")
        shell.wait(timeout=30)
        hub.spawn("sleep 600", cwd="/", name="dev")
        sandbox.kill("hub/keeper.lock")
        eventually(lambda: hub.session("dev").view().exited)
        with switcher(sandbox) as window:
            window.selects("dev")
            window.type("u")
            window.shows("run this again: sleep 600")
            assert hub.session("dev").view().exited
            window.type("y")
            window.shows("Restored dev")
            window.type("/work\tu")
            window.shows("Restored work")
        assert sorted(view.name for view in hub.sessions() if not view.exited) == ["dev", "work"]
