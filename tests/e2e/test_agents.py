"""The real agent CLIs, offline, after `strix register`."""

import json
import re
import shlex

import pytest

from tests.support.agent_home import AGENTS
from tests.support.conditions import eventually
from tests.support.node import node_program
from tests.support.offline import OfflineSandbox
from tests.support.stdio_client import StdioClient

ANSWER_LINES = 120


@pytest.fixture
def offline(tmp_path):
    with OfflineSandbox(tmp_path / "it's a home") as box:
        yield box


def register(box, agent, *flags):
    box.strix("register", "--agent", agent, *flags, cwd=box.project)


def assert_connects(box, agent):
    if agent == "codex":
        # Its `mcp list` only reads the config.
        prompt = "CALL hub_status {}"
        # Otherwise its first turn does not wait for a server that starts slowly.
        wait = ("-c", "mcp_servers.strix.required=true")
        done = box.run("codex", "exec", *wait, "--skip-git-repo-check", prompt, cwd=box.project)
        assert f'"pid":{box.pid("hub.lock")}' in done.stdout, done
    else:
        done = box.run(agent, "mcp", "list", cwd=box.project)
        assert re.search(r"[✓✔√].*[Cc]onnected", done.stdout + done.stderr), done


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_connects_by_stdio_after_a_rotation_and_with_no_hub_running(offline, agent):
    register(offline, agent)
    offline.strix("hub", "rotate-token")
    offline.strix("hub", "stop")
    assert_connects(offline, agent)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_connects_by_http_after_a_token_rotation(offline, agent):
    register(offline, agent, "--http")
    offline.strix("hub", "rotate-token")
    if agent == "gemini":
        # It has no way to read the token from a file or a command.
        register(offline, agent, "--http")
    assert_connects(offline, agent)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_projects_http_entry_takes_the_token_from_the_environment(offline, agent):
    register(offline, agent, "--project", "--http")
    offline.env["STRIX_MCP_TOKEN"] = (offline.strix_home / "mcp.token").read_text()
    path = offline.home / ".claude/settings.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"enabledMcpjsonServers": ["strix"]}))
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


def prompt_codex(offline, tools, *flags):
    """Start its TUI, submit two lines as one prompt, and wait for the answer's end."""
    command = shlex.join([node_program("codex"), *flags])
    tools.call("sessions_spawn", cwd=str(offline.project), execCmd=command, name="codex")
    assert tools.call("sessions_wait", uuid="codex", pattern="mock", screen=True)["match"]
    heard = rf"Heard: first line \| POINTS {ANSWER_LINES}\. That is all"
    type_and_see(tools, heard, text=f"first line\nPOINTS {ANSWER_LINES}", submit=True)


def type_and_see(tools, pattern, **typed):
    seen = tools.call("sessions_send_input", uuid="codex", pattern=pattern, screen=True, **typed)
    assert seen["reason"] == "matched", seen


def points_shown(tools):
    screen = tools.call("sessions_screen", uuid="codex", scrollback=500)
    text = "\n".join(screen["history"] + screen["lines"])
    return [int(number) for number in re.findall(r"point (\d+) of", text)]


def test_codexs_tui_takes_a_multi_line_prompt_and_its_whole_answer_is_in_the_scrollback(offline):
    with StdioClient(offline, "strix", "mcp") as tools:
        prompt_codex(offline, tools, "--no-alt-screen")
        eventually(lambda: points_shown(tools) == list(range(ANSWER_LINES)))


def test_on_the_alternate_screen_the_whole_answer_is_read_by_paging_up(offline):
    with StdioClient(offline, "strix", "mcp") as tools:
        prompt_codex(offline, tools)
        assert tools.call("sessions_screen", uuid="codex")["altScreen"]
        seen = set(points_shown(tools))
        while first := min(seen):
            type_and_see(tools, f"point {first - 1} of", keys=["pageup"])
            seen.update(points_shown(tools))
        assert seen == set(range(ANSWER_LINES))
