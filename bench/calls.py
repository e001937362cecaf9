"""Single calls on this machine, each beside what people use today."""

from __future__ import annotations

import contextlib
import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from tests.support.mcp import MODERN, McpClient
from tests.support.sandbox import Sandbox
from tests.support.sshd import Sshd
from tests.support.stdio_client import StdioClient

from .caller import Caller
from .rows import Row, benchmark, faster, medians, milliseconds, within
from .sdk_server import sdk_server
from .tmux import Tmux, new_home

_DOUBLER = 'while read -r n; do echo "= $((n * 2))."; done'
_EARLIER = "2025-11-25"


def _caller(box: Sandbox, version: str = MODERN) -> contextlib.closing[Caller]:
    door = McpClient(box)
    return contextlib.closing(Caller(door.port, door.token, version))


@benchmark
def slow_rc(short: bool) -> Iterator[Row]:
    """Each run must see what the rc file exports, so neither side can skip it."""
    apart, times = (1, 2) if short else (10, 4)
    with new_home() as box, Sshd(box.home / "sshd", box.env) as sshd:
        (box.home / ".bashrc").write_text("sleep 0.5\nexport FROM_RC=read\n")
        (box.home / ".profile").write_text(". ~/.bashrc\n")
        login = [*sshd.ssh, sshd.start_master(), "echo $FROM_RC"]
        with _caller(box) as hub:

            def by_strix() -> None:
                ran = hub.call("sessions_run", command="echo $FROM_RC")["results"][0]
                assert ran["text"] == "read\n"

            def by_ssh() -> None:
                assert subprocess.check_output(login, stdin=subprocess.DEVNULL) == b"read\n"

            (first,), ours, peer = milliseconds(by_strix, 1), [], []
            for _ in range(times):
                time.sleep(apart / 2)
                peer += milliseconds(by_ssh, 1)
                time.sleep(apart / 2)
                ours += milliseconds(by_strix, 1)
    work = f"`sessions_run` {apart} s apart with an rc file of 0.5 s, beside `ssh` with a master"
    yield faster(work, statistics.median(ours), statistics.median(peer), "ms", 10)
    yield Row("The hub's first run, which waits for the rc file", first, None, "ms")


@benchmark
def noop_call(short: bool) -> Iterator[Row]:
    with new_home() as box, sdk_server() as port:
        for version in (MODERN, _EARLIER):
            with (
                _caller(box, version) as hub,
                contextlib.closing(Caller(port, "none", version)) as sdk,
            ):
                ours, peer = medians(hub.status, sdk.status, times=5 if short else 400)
            work = f"A no-op tool call in MCP {version}, beside the Python SDK's server"
            yield faster(work, ours, peer, "ms", 2)


@benchmark
def line_and_answer(short: bool) -> Iterator[Row]:
    with new_home() as box, _caller(box) as hub:
        tmux, numbers = Tmux(box), itertools.count()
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

        ours, peer = medians(ask_strix, ask_tmux, times=2 if short else 100)
    work = "Send a line and read the answer, beside `tmux send-keys` and `capture-pane`"
    yield faster(work, ours, peer, "ms", 2.5)


@contextlib.contextmanager
def _over_stdio(box: Sandbox, *command: str) -> Iterator[StdioClient]:
    with StdioClient(box, *command, stderr=subprocess.DEVNULL) as client:
        about = {"name": "bench", "version": "1"}
        client.ask("initialize", protocolVersion=_EARLIER, capabilities={}, clientInfo=about)
        client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        yield client


@benchmark
def run_in_shell(short: bool) -> Iterator[Row]:
    with new_home() as box:
        tmux, numbers = Tmux(box), itertools.count()
        tmux.spawn("shell", "bash")
        pane = tmux("display-message", "-p", "-t", "shell", "#{pane_id}").strip()
        box.env["LIBTMUX_SOCKET_PATH"] = tmux.socket
        with _over_stdio(box, "strix", "mcp") as hub, _over_stdio(box, "libtmux-mcp") as other:
            uuid = hub.call("sessions_spawn", cwd="/")["uuid"]

            def by_strix() -> None:
                command = f"echo $(({(n := next(numbers))} * 2))"
                ran = hub.call("sessions_run", uuid=uuid, command=command)["results"][0]
                assert (ran["text"], ran["exitCode"]) == (f"{2 * n}\n", 0)

            def by_tmux() -> None:
                command = f"echo $(({(n := next(numbers))} * 2))"
                ran = other.call("run_command", pane_id=pane, command=command)
                assert (str(2 * n) in ran["output"], ran["exit_status"]) == (True, 0)

            ours, peer = medians(by_strix, by_tmux, times=1 if short else 20)
    work = "A command in an open shell, over stdio, beside libtmux-mcp's `run_command`"
    yield faster(work, ours, peer, "ms", 5)


@benchmark
def run_here(short: bool) -> Iterator[Row]:
    with new_home() as box, Sshd(box.home / "sshd", box.env) as sshd, _caller(box) as hub:
        login = [*sshd.ssh, sshd.start_master(), "true"]

        def by_strix() -> None:
            assert hub.call("sessions_run", command="true")["results"][0]["exitCode"] == 0

        def by_ssh() -> None:
            subprocess.run(login, stdin=subprocess.DEVNULL, check=True)

        ours, peer = medians(by_strix, by_ssh, times=2 if short else 40)
    work = "`sessions_run` of `true`, beside `ssh` with a ControlMaster"
    yield faster(work, ours, peer, "ms", 1.5)


@benchmark
def start_up(short: bool) -> Iterator[Row]:
    """A whole CLI process, beside the least that a Python client could import."""
    with new_home() as box:
        for name in ("build", "server", "agent"):
            box.strix("sessions", "spawn", "--name", name)
        floor = [sys.executable, "-c", "import argparse, json, socket"]

        def list_sessions() -> None:
            assert "server" in box.strix("sessions", "list", timeout=None).stdout

        def start_python() -> None:
            subprocess.run(floor, env=box.env, capture_output=True, check=True)

        ours, least = medians(list_sessions, start_python, times=1 if short else 10)
    work = '`strix sessions list`, beside `python -c "import argparse, json, socket"`'
    yield within(work, ours, least, "ms", 1.4)
