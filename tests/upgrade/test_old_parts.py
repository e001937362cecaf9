"""The present hub with a node or a keeper of the release."""

from strixcore import __version__
from tests.support.released import VERSION


def test_an_old_node_runs_commands_and_shells(old_node):
    assert old_node.box.ask("strixd_status")["version"] == VERSION
    ran = old_node.run("echo out; exit 3")
    assert (ran["text"], ran["exitCode"]) == ("out\n", 3)
    shell = old_node.shell()
    shell.run("kept=42")
    assert shell.run("echo $kept").text == "42\n"


def test_a_shell_of_an_old_keeper_goes_on(released, sandbox):
    with released.hub_in(sandbox), sandbox.library() as hub:
        hub.spawn(name="work", cwd=sandbox.home).run("kept=42")
    with sandbox.library() as hub:
        assert hub.status().version == __version__
        assert hub.session("work").run("echo $kept").text == "42\n"
