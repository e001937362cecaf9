"""The agents that Strix knows: where each keeps its servers and skills, and its entry's form."""

from __future__ import annotations

import json
import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from strixcore.home import NODE_HOME

Entry = dict[str, Any]

SERVER = "strix"
TOKEN_VARIABLE = "STRIX_MCP_TOKEN"
# `strix mcp` may be the one to start the hub. Gemini CLI withholds these from a server, as names
# that look secret or URLs that may hold a password.
WITHHELD = (
    *("SSH_AUTH_SOCK", "XAUTHORITY", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"),
)
# Codex withholds these as well.
_NEEDED = (
    *(*WITHHELD, "NO_PROXY", "no_proxy", "STRIX_MCP_PORT", NODE_HOME),
    *("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
)


@dataclass(frozen=True)
class Endpoint:
    """The hub's HTTP side, and the ways to its token."""

    url: str
    token: str
    token_file: Path
    header_command: list[str]


@dataclass(frozen=True)
class Place:
    """One agent's files, for the user or for one project."""

    configs: tuple[Path, ...]
    """Every name that the agent reads. A new file takes the first."""
    skills: tuple[Path, ...]


@dataclass(frozen=True)
class Timeout:
    """The key by which an entry says how long its agent waits for a call."""

    key: str
    units_a_second: int


_MILLISECONDS = Timeout("timeout", 1000)


@dataclass(frozen=True)
class Agent:
    name: str
    title: str
    programs: tuple[str, ...]
    traces: tuple[Path, ...]
    """Files that show it is installed, though its program is not on PATH."""
    user: Place
    project: Place
    table: str
    stdio: Callable[[list[str]], Entry]
    http: Callable[[Endpoint], Entry]
    project_http: Callable[[str], Entry] | None
    """The form that reads the token from the environment, if the agent has one."""
    timeout: Timeout | None = None

    def is_installed(self) -> bool:
        return any(map(shutil.which, self.programs)) or any(map(os.path.exists, self.traces))

    def place(self, project: Path | None) -> Place:
        if project is None:
            return self.user
        return Place(
            tuple(project / config for config in self.project.configs),
            tuple(project / skills for skills in self.project.skills),
        )


def known_agents() -> dict[str, Agent]:
    agents = _claude(), _codex(), _opencode(), _gemini(), _agy(), _cursor()
    return {agent.name: agent for agent in agents}


def _claude() -> Agent:
    home = _folder("CLAUDE_CONFIG_DIR", "~/.claude")
    config = _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"
    return Agent(
        name="claude",
        title="Claude Code",
        programs=("claude",),
        traces=(home, config),
        user=Place((config,), (home / "skills",)),
        project=_in_project(".mcp.json", skills=".claude/skills"),
        table="mcpServers",
        stdio=lambda command: {"type": "stdio", **_command_and_args(command)},
        http=lambda hub: {
            "type": "http",
            "url": hub.url,
            "headersHelper": shlex.join(hub.header_command),
        },
        project_http=lambda url: {"type": "http", "url": url, **_bearer(f"${{{TOKEN_VARIABLE}}}")},
        timeout=_MILLISECONDS,
    )


def _codex() -> Agent:
    home = _folder("CODEX_HOME", "~/.codex")
    return Agent(
        name="codex",
        title="Codex",
        programs=("codex",),
        traces=(home,),
        user=Place((home / "config.toml",), (home / "skills",)),
        project=_in_project(".codex/config.toml", skills=".codex/skills"),
        table="mcp_servers",
        stdio=lambda command: {**_command_and_args(command), "env_vars": list(_NEEDED)},
        http=lambda hub: {"url": hub.url, "http_headers_helper": shlex.join(hub.header_command)},
        project_http=lambda url: {"url": url, "bearer_token_env_var": TOKEN_VARIABLE},
        timeout=Timeout("tool_timeout_sec", 1),
    )


def _opencode() -> Agent:
    def remote(url: str, token: str) -> Entry:
        return {"type": "remote", "url": url, **_bearer(token), "oauth": False, "enabled": True}

    home = _folder("XDG_CONFIG_HOME", "~/.config") / "opencode"
    return Agent(
        name="opencode",
        title="OpenCode",
        programs=("opencode",),
        traces=(home,),
        user=Place((home / "opencode.json", home / "opencode.jsonc"), (home / "skills",)),
        project=_in_project("opencode.json", "opencode.jsonc", skills=".opencode/skills"),
        table="mcp",
        stdio=lambda command: {"type": "local", "command": command, "enabled": True},
        http=lambda hub: remote(hub.url, _file_reference(hub)),
        project_http=lambda url: remote(url, f"{{env:{TOKEN_VARIABLE}}}"),
        timeout=_MILLISECONDS,
    )


def _gemini() -> Agent:
    home = _folder("GEMINI_CLI_HOME", "~") / ".gemini"
    return Agent(
        name="gemini",
        title="Gemini CLI",
        programs=("gemini",),
        # The folder alone may be agy's.
        traces=(home / "settings.json", home / "installation_id"),
        user=Place((home / "settings.json",), (home / "skills",)),
        project=_in_project(".gemini/settings.json", skills=".gemini/skills"),
        table="mcpServers",
        stdio=lambda command: {
            **_command_and_args(command),
            "env": {name: f"${name}" for name in WITHHELD},
        },
        http=lambda hub: {"type": "http", "url": hub.url, **_bearer(hub.token)},
        project_http=lambda url: {"type": "http", "url": url, **_bearer(f"${{{TOKEN_VARIABLE}}}")},
        timeout=_MILLISECONDS,
    )


def _agy() -> Agent:
    home, other_home = Path.home() / ".gemini/config", Path.home() / ".agy"
    skills = (home / "skills", other_home / "skills") if other_home.is_dir() else (home / "skills",)
    return Agent(
        name="agy",
        title="Antigravity",
        programs=("agy",),
        traces=(home, other_home),
        user=Place((home / "mcp_config.json",), skills),
        project=_in_project(".agents/mcp_config.json", skills=".agents/skills"),
        table="mcpServers",
        stdio=_command_and_args,
        http=lambda hub: {"serverUrl": hub.url, **_bearer(hub.token)},
        project_http=None,
    )


def _cursor() -> Agent:
    home = Path.home() / ".cursor"
    return Agent(
        name="cursor",
        title="Cursor",
        programs=("cursor", "cursor-agent"),
        traces=(home,),
        user=Place((home / "mcp.json",), (home / "skills",)),
        project=_in_project(".cursor/mcp.json", skills=".cursor/skills"),
        table="mcpServers",
        stdio=_command_and_args,
        http=lambda hub: {"url": hub.url, **_bearer(hub.token)},
        project_http=lambda url: {"url": url, **_bearer(f"${{env:{TOKEN_VARIABLE}}}")},
    )


def _folder(variable: str, default: str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def _in_project(*configs: str, skills: str) -> Place:
    return Place(tuple(map(Path, configs)), (Path(skills),))


def _command_and_args(command: list[str]) -> Entry:
    return {"command": command[0], "args": command[1:]}


def _bearer(token: str) -> Entry:
    return {"headers": {"Authorization": f"Bearer {token}"}}


def _file_reference(hub: Endpoint) -> str:
    """OpenCode expands this before it parses the JSON, so it has no escapes."""
    path = str(hub.token_file)
    plain = "}" not in path and json.dumps(path, ensure_ascii=False) == f'"{path}"'
    return f"{{file:{path}}}" if plain else hub.token
