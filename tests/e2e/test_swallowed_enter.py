"""Text with `submit`, to an interface that takes a burst of keys for a paste."""

import shlex
import sys
from pathlib import Path

import pytest

from tests.support.conditions import eventually, need
from tests.support.mcp import McpClient

TUI = Path(__file__).parent.parent / "support" / "burst_tui.py"


@pytest.mark.parametrize(("flag", "how"), [("paste", "pasted"), ("", "typed")])
def test_the_prompt_is_submitted_once_and_whole(shared, tmp_path, flag, how):
    # Under its own name it would pass for Python's REPL, which needs no pause.
    (agent := tmp_path / "agent").symlink_to(sys.executable)
    client = McpClient(shared)
    command = shlex.join([str(agent), "-S", str(TUI), flag])
    uuid = client.call("sessions_spawn", cwd="/", execCmd=command)["uuid"]
    client.call("sessions_wait", uuid=uuid, pattern="ready")
    for text, heard in [("one line", "one line"), ("first\nsecond", "first | second")]:
        answer = client.call(
            "sessions_send_input", uuid=uuid, text=text, submit=True, pattern=r"submitted.*\."
        )
        assert answer["match"] == f"submitted, {how}: {heard}."
    client.call("sessions_kill", uuid=uuid)


@pytest.mark.parametrize("name", ["vim", "python3"])
def test_paste_decides_and_the_programs_name_does_not(machine, tmp_path, name):
    (agent := tmp_path / name).symlink_to(sys.executable)
    session = machine.spawn(shlex.join([str(agent), "-S", str(TUI), "paste"]))
    session.wait("ready", timeout=30)
    for text, paste, how in [("a", None, "pasted"), ("b", False, "typed"), (":q", True, "pasted")]:
        session.send(text, submit=True, paste=paste)
        assert session.wait(r"submitted.*\.", timeout=30).match == f"submitted, {how}: {text}."


def test_a_node_of_the_first_release_still_takes_text(old_node):
    shell = old_node.shell()
    shell.send("(exit 4)", submit=True)
    assert shell.wait(timeout=30).exit_code == 4


def test_an_editor_of_any_name_takes_a_line_as_keys(local, tmp_path):
    (editor := tmp_path / "editor").symlink_to(need("vim"))
    session = local.spawn(f"{editor} -u NONE -N notes")
    session.wait("notes", timeout=30)
    session.send("3ia", submit=True)
    session.send(keys=["esc"])
    session.send(":wq", submit=True)
    eventually(lambda: session.view().exited)
    assert (tmp_path / "notes").read_text() == "a\na\na\n\n"
