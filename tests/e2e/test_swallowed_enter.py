"""Text with `submit`, to an interface that takes a burst of keys for a paste."""

import shlex
import sys
from pathlib import Path

import pytest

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
