import codecs
import json
import re
import resource
import stat
import sys
import tempfile
import tomllib
from unittest import mock

import pytest

from strix_frontends.cli.register import jsonc
from strix_frontends.cli.register.state import State, registrations
from tests.support.sandbox import BIN, Sandbox

STRIX = str(BIN / "strix")
USER_FILES = {
    "claude": (".claude.json", "mcpServers", ".claude/skills"),
    "codex": (".codex/config.toml", "mcp_servers", ".codex/skills"),
    "opencode": (".config/opencode/opencode.json", "mcp", ".config/opencode/skills"),
    "gemini": (".gemini/settings.json", "mcpServers", ".gemini/skills"),
    "agy": (".gemini/config/mcp_config.json", "mcpServers", ".gemini/config/skills"),
    "cursor": (".cursor/mcp.json", "mcpServers", ".cursor/skills"),
}
AN_HOUR = ["--max-wait", "3600"]
EVERY_AGENT = [f"--agent={name}" for name in USER_FILES]
JSONC = """\
// My settings
{
    "theme": "dark", /* not "light" */
    "mcp": {
        "other": {"type": "local", "command": ["x"], "env": {}}, // keep
    },
}
"""
TOML = """\
# My settings
model = "o3"   # the good one

[mcp_servers.other]
command = 'x'
env = {}

# Trusted folders
[projects."/src"]
trust_level = "trusted"
"""


@pytest.fixture
def box(sandbox, monkeypatch):
    """A home where no agent is on PATH, both for `strix` and for this process."""
    sandbox.env["PATH"] = str(BIN)
    for name in "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME":
        monkeypatch.delenv(name, raising=False)
    for name in "HOME", "PATH":
        monkeypatch.setenv(name, sandbox.env[name])
    return sandbox


def write(path, content, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    path.chmod(mode)
    return path


def read(path):
    text = path.read_text("utf-8-sig")
    return tomllib.loads(text) if path.suffix == ".toml" else jsonc.parse(text)


def entry(box, agent):
    file, table, _ = USER_FILES[agent]
    return read(box.home / file)[table]["strix"]


def snapshot(folder):
    return {
        path: (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
        if ".strix" not in path.parts
    }


def actions(result):
    return {change["action"] for agent in result["agents"] for change in agent["changes"]}


def states(box):
    return {found.agent.name: found for found in registrations(str(box.strix_home))}


def test_every_agent_gets_the_server_and_the_skill_and_uninstalling_leaves_nothing(box):
    assert actions(box.json("register", *EVERY_AGENT)) == {"added"}
    for agent, (file, _, skills) in USER_FILES.items():
        found = entry(box, agent)
        command = found["command"] if agent == "opencode" else [found["command"], *found["args"]]
        timeout = found.get("timeout", 0) / 1000 or found.get("tool_timeout_sec")
        assert timeout == (None if agent in ("agy", "cursor") else 3610)
        assert command == [STRIX, "mcp", *(AN_HOUR if timeout else ())]
        assert stat.S_IMODE((box.home / file).stat().st_mode) == 0o600
        assert "sessions_run" in (box.home / skills / "strix/SKILL.md").read_text()
    assert not (box.strix_home / "hub.sock").exists()
    registered = snapshot(box.home)
    assert actions(box.json("register")) == {"unchanged"}
    assert snapshot(box.home) == registered
    assert actions(box.json("register", "--uninstall")) == {"removed"}
    assert snapshot(box.home) == {}
    assert "not registered" in box.strix("register", "--uninstall").stderr


def test_only_installed_agents_are_registered(box):
    assert "--agent" in box.strix("register", status=1).stderr
    write(box.home / "bin/claude", "", 0o755)
    box.env["PATH"] += f":{box.home}/bin"
    (box.home / ".agy").mkdir()
    for _ in range(2):
        assert [agent["agent"] for agent in box.json("register")["agents"]] == ["claude", "agy"]
    assert (box.home / ".agy/skills/strix/SKILL.md").exists()


def test_agents_own_home_variables_and_ours_are_followed(box):
    names = "CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_CONFIG_HOME", "GEMINI_CLI_HOME", "STRIX_HOME"
    box.env |= {name: str(box.home / name) for name in names}
    box.strix("register", *EVERY_AGENT[:4])
    assert {path.name for path in box.home.iterdir()} == set(names)
    codex = read(box.home / "CODEX_HOME/config.toml")["mcp_servers"]["strix"]
    assert codex["args"] == ["mcp", "--home", box.env["STRIX_HOME"], *AN_HOUR]


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_config_is_not_clobbered(box, as_on_windows):
    def saved(text):
        windows = codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()
        return windows if as_on_windows else text.encode()

    opencode = write(box.home / ".config/opencode/opencode.jsonc", saved(JSONC), 0o640)
    codex = write(box.home / "dotfiles/codex.toml", saved(TOML), 0o664)
    (box.home / ".codex").mkdir()
    (box.home / ".codex/config.toml").symlink_to("../dotfiles/codex.toml")
    write(box.home / ".claude.json", saved('{"numStartups": 1e3, "name": "\\u00e9 é"}'))
    write(box.home / ".cursor/mcp.json", saved('{\n  "mcpServers": {}\n}\n'))
    before = snapshot(box.home)

    box.strix("register")
    assert read(opencode)["mcp"].keys() == read(codex)["mcp_servers"].keys() == {"other", "strix"}
    assert codex.read_bytes().startswith(saved(TOML))
    assert all(path.lstat().st_mode == mode for path, (mode, _) in before.items())
    assert not opencode.with_suffix(".json").exists()
    box.strix("register", "--uninstall")
    assert snapshot(box.home) == before


def test_what_was_added_after_registering_survives_uninstalling(box):
    box.strix("register", "--agent=cursor")
    file = box.home / ".cursor/mcp.json"
    file.write_text(file.read_text().replace('"strix": {', '// mine\n    "strix": {'))
    notes = write(box.home / ".cursor/skills/strix/notes.md", "mine")
    box.strix("register", "--uninstall")
    assert "// mine" in file.read_text()
    assert read(file) == {"mcpServers": {}}
    assert list(notes.parent.iterdir()) == [notes]


@pytest.mark.parametrize(
    ("agent", "content", "cause"),
    [
        ("cursor", '{\n"a": 1\n"b": 2}', "line 3"),
        ("cursor", "[]", "not an object"),
        ("cursor", '{"mcpServers": []}', '"mcpServers" is not an object'),
        ("cursor", '{"mcpServers": {}, "mcpServers": {}}', "twice"),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        pytest.param("cursor", "[" * 100_000, "too deep", id="deep"),
        ("cursor", '{"mcpServers": {"strix": {"command": "scanner"}}}', "another server"),
        ("codex", "model = \n", "line 1"),
    ],
)
def test_a_file_that_cannot_be_edited_is_left_and_holds_up_no_other(box, agent, content, cause):
    file = write(box.home / USER_FILES[agent][0], content)
    before = file.read_bytes()
    said = box.strix("register", f"--agent={agent}", "--agent=claude", status=1).stderr
    assert cause in said
    assert str(file) in said
    assert entry(box, "claude")["args"] == ["mcp", *AN_HOUR]
    box.strix("register", "--uninstall", status=None)
    assert file.read_bytes() == before


def test_a_read_only_config_and_another_programs_skill_are_left(box):
    write(box.home / ".codex/config.toml", TOML, 0o444)
    skill = write(box.home / ".cursor/skills/strix/SKILL.md", "A scanner")
    errors = [agent["error"]["code"] for agent in box.json("register", status=1)["agents"]]
    assert errors == ["read_only", "name_taken"]
    box.strix("register", "--uninstall")
    assert skill.read_text() == "A scanner"


def test_a_failed_write_leaves_the_old_file_whole(box):
    write(box.home / ".codex/config.toml", TOML)
    before = snapshot(box.home)
    done = box.strix(
        "register",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(TOML), len(TOML))),
    )
    assert "File too large" in done.stderr
    assert snapshot(box.home) == before


def test_a_dry_run_changes_nothing(box):
    assert "would add" in box.strix("register", "--dry-run", *EVERY_AGENT).stdout
    assert snapshot(box.home) == {}
    box.strix("register", "--agent", "Codex")
    before = snapshot(box.home)
    assert "would remove" in box.strix("register", "--dry-run", "--uninstall").stdout
    assert snapshot(box.home) == before


def test_the_users_own_settings_in_our_entry_stay(box):
    write(
        box.home / ".codex/config.toml",
        '[mcp_servers.strix]\nurl = "http://127.0.0.1:7843/mcp"\ntool_timeout_sec = 90\n'
        'http_headers = { Authorization = "Bearer mcp-stx-old" }\n\n'
        '[mcp_servers.strix.tools.sessions_run]\napproval_mode = "approve"\n',
    )
    box.strix("register")
    assert entry(box, "codex") == {
        "command": STRIX,
        "args": ["mcp", "--max-wait", "80"],
        "env_vars": mock.ANY,
        "tool_timeout_sec": 90,
        "tools": {"sessions_run": {"approval_mode": "approve"}},
    }


def test_a_timeout_that_was_shortened_is_noticed_and_the_wait_follows_it(box, monkeypatch):
    monkeypatch.setattr(sys, "argv", [STRIX])
    box.strix("register", "--agent=codex")
    config = box.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("3610", "300.5"))
    assert "too short for --max-wait 3600" in states(box)["codex"].detail
    box.strix("register", "--agent=codex")
    assert entry(box, "codex")["args"] == ["mcp", "--max-wait", "290"]
    assert states(box)["codex"].state.value == "registered"


def test_each_agents_state_is_reported_with_its_remedy(box, monkeypatch):
    monkeypatch.setattr(sys, "argv", [STRIX])
    box.strix("register", *EVERY_AGENT[:4])
    (box.home / ".agy").mkdir()
    write(box.home / ".cursor/mcp.json", "{")
    write(box.home / ".codex/skills/strix/SKILL.md", "an older sessions_spawn")
    gemini = box.home / ".gemini/settings.json"
    gemini.write_text(gemini.read_text().replace(STRIX, "/gone/strix"))
    found = states(box)
    assert {name: one.state for name, one in found.items()} == {
        "claude": State.REGISTERED,
        "codex": State.STALE,
        "opencode": State.REGISTERED,
        "gemini": State.STALE,
        "agy": State.MISSING,
        "cursor": State.BLOCKED,
    }
    assert "/gone/strix" in found["gemini"].detail
    assert "`strix register --agent codex`" in found["codex"].detail
    box.strix("register", status=1)
    assert [name for name, one in states(box).items() if one.state != State.REGISTERED] == [
        "cursor"
    ]


def test_http_keeps_the_token_out_of_the_configs_that_can_do_without(box):
    box.strix("register", *EVERY_AGENT)
    box.strix("register", "--http")
    url = f"http://127.0.0.1:{box.call('hub_status')['port']}/mcp"
    token = (box.strix_home / "mcp.token").read_text().strip()
    for agent in USER_FILES:
        found = entry(box, agent)
        assert found["serverUrl" if agent == "agy" else "url"] == url
        assert "command" not in found
        assert (token in json.dumps(found)) == (agent in ("gemini", "agy", "cursor"))

    box.strix("hub", "rotate-token")
    stale = {name: one.detail for name, one in states(box).items() if one.state == State.STALE}
    assert list(stale) == ["gemini", "agy", "cursor"]
    assert stale["agy"] == "its entry has an old token; run `strix register --agent agy --http`"
    done = box.strix("register", "--http")
    assert "mcp-stx-" not in done.stdout + done.stderr
    assert {one.state for one in states(box).values()} == {State.REGISTERED}
    box.strix("register", "--uninstall")
    assert snapshot(box.home) == {}


def test_a_config_that_gets_the_token_is_closed_to_other_users():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Sandbox(folder) as box:
        cursor = write(box.home / ".cursor/mcp.json", "{}")
        claude = write(box.home / ".claude.json", "{}")
        box.strix("register", "--http", "--agent=cursor", "--agent=claude")
        assert stat.S_IMODE(cursor.stat().st_mode) == 0o644
        box.home.chmod(0o755)
        cursor.parent.chmod(0o755)
        said = box.strix("register", "--http", "--agent=cursor", "--agent=claude").stderr
        assert f"{cursor} holds the token" in said
        assert [stat.S_IMODE(file.stat().st_mode) for file in (cursor, claude)] == [0o600, 0o644]


@pytest.mark.parametrize("flags", [[], ["--http"]])
def test_a_project_gets_no_token_and_no_path_of_this_machine(box, flags):
    project = box.home / "project"
    project.mkdir()
    box.strix("register", "--project", *EVERY_AGENT, *flags, cwd=project)
    configs = {
        str(path.relative_to(project)): text.decode()
        for path, (_, text) in snapshot(project).items()
        if text and path.name != "SKILL.md"
    }
    assert configs.keys() == {
        *(".mcp.json", ".codex/config.toml", "opencode.json", ".gemini/settings.json"),
        *(".agents/mcp_config.json", ".cursor/mcp.json"),
    }
    for name, text in configs.items():
        assert not re.search(r'mcp-stx-|"/', text)
        assert ("STRIX_MCP_TOKEN" in text) == (bool(flags) and "agents" not in name)
    box.strix("register", "--project", "--uninstall", cwd=project)
    assert list(snapshot(box.home)) == [project]
