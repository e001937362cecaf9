"""An answer from a program, and a whole command, each in one call over MCP."""

from __future__ import annotations

import contextlib
import itertools
import subprocess

from tests.support.mcp import McpClient
from tests.support.sshd import Sshd

from .caller import Caller
from .rows import Row, medians
from .tmux import Tmux, new_home

_DOUBLER = 'while read -r n; do echo "= $((n * 2))."; done'


def run() -> list[Row]:
    with new_home() as box, Sshd(box.home / "sshd", box.env) as sshd:
        door, tmux, numbers = McpClient(box), Tmux(box), itertools.count()
        login = [*sshd.ssh, sshd.start_master("shared-one"), "true"]
        with contextlib.closing(Caller(door.port, door.token)) as hub:
            uuid = hub.call("sessions_spawn", cwd="/", execCmd=_DOUBLER)["uuid"]
            hub.call("sessions_wait", uuid=uuid)
            tmux.spawn("doubler", _DOUBLER)

            def ask_strix() -> None:
                asked = {"text": str(n := next(numbers)), "submit": True, "waitMs": 5000}
                assert f"= {2 * n}." in hub.call("sessions_send_input", uuid=uuid, **asked)["text"]

            def ask_tmux() -> None:
                tmux("send-keys", "-t", "doubler", str(n := next(numbers)), "Enter")
                while f"= {2 * n}." not in tmux("capture-pane", "-p", "-t", "doubler"):
                    pass

            def run_true() -> None:
                assert hub.call("sessions_run", command="true")["results"][0]["exitCode"] == 0

            answer, by_tmux = medians(ask_strix, ask_tmux, times=100)
            ran, by_ssh = medians(run_true, lambda: subprocess.check_call(login), times=40)
    return [
        Row(
            "Send a line and read the answer, beside `tmux send-keys` and `capture-pane`",
            *(answer, by_tmux, "ms", "5x faster", 5 * answer <= by_tmux),
        ),
        Row(
            "`sessions_run` of `true`, beside `ssh` with ControlMaster",
            *(ran, by_ssh, "ms", "2x faster", 2 * ran <= by_ssh),
        ),
    ]
