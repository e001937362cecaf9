"""The real agent CLIs, offline, after `strix register`."""

import json
import re

import pytest

from tests.support.mock_model import ANSWER_LINES
from tests.support.offline import OfflineSandbox
from tests.support.stdio_client import StdioClient

AGENTS = ["claude", "codex", "opencode", "gemini"]


@pytest.fixture
def offline(tmp_path):
    with OfflineSandbox(tmp_path / "it's a home") as box:
        yield box


def register(box, agent, *flags):
    box.strix("register", "--agent", agent, *flags, cwd=box.project)


def assert_connects(box, agent):
    if agent == "codex":
        # Its `mcp list` only reads the config.
        prompt = "call hub_status {}"
        done = box.run("codex", "exec", "--skip-git-repo-check", prompt, cwd=box.project)
        assert f'"pid":{box.pid("hub.lock")}' in done.stdout, done
    else:
        done = box.run(agent, "mcp", "list", cwd=box.project)
        assert re.search(r"[✓✔√].*[Cc]onnected", done.stdout + done.stderr), done


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_connects_by_stdio_with_no_hub_running(offline, agent):
    register(offline, agent)
    assert_connects(offline, agent)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_connects_by_http_after_a_token_rotation(offline, agent):
    register(offline, agent, "--http")
    offline.strix("hub", "rotate-token")
    if agent == "gemini":
        # It has no way to read the token from a file or a command.
        register(offline, agent, "--http")
    assert_connects(offline, agent)


def test_mcp_remote_bridges_to_the_http_endpoint(offline):
    headers = json.loads(offline.strix("mcp", "--print-headers").stdout)
    url = f"http://127.0.0.1:{offline.call('hub_status')['port']}/mcp"
    header = f"Authorization: {headers['Authorization']}"
    with StdioClient(offline, "mcp-remote", url, "--header", header) as client:
        about = {"name": "test", "version": "1"}
        client.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        client.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        assert client.call("sessions_run", command="echo $((6*7))")["results"][0]["text"] == "42\n"


def test_the_tools_submit_a_multi_line_prompt_to_codexs_tui_and_read_its_whole_answer(offline):
    with StdioClient(offline, "strix", "mcp") as tools:

        def wait_for(pattern):
            seen = tools.call("sessions_wait", uuid="codex", pattern=pattern, screen=True)
            assert seen["reason"] == "matched", seen

        command = " ".join(map(str, offline.command("codex")[-1:]))
        tools.call("sessions_spawn", cwd=str(offline.project), execCmd=command, name="codex")
        wait_for("mock")
        tools.call("sessions_send_input", uuid="codex", text="first line\nsecond line", submit=True)
        wait_for(r"Heard: first line \| second line\. That is all")
        screen = tools.call("sessions_screen", uuid="codex", scrollback=500)
        points = re.findall(r"point (\d+) of", "\n".join(screen["history"] + screen["lines"]))
        assert list(map(int, points)) == list(range(ANSWER_LINES))
