"""How each installed agent stands with Strix. It changes nothing and starts no hub."""

from __future__ import annotations

import enum
import itertools
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from strixcore.errors import StrixError
from strixcore.limits import MCP_WAIT_MS

from . import entries
from .agents import SERVER, Agent, Entry, known_agents
from .changes import hook_files, open_config
from .config import others_can_read
from .skill import installed_skill, packaged_skill, skill_file


class State(enum.Enum):
    REGISTERED = "registered"
    MISSING = "missing"
    STALE = "stale"
    """Registering again mends it."""
    BLOCKED = "blocked"
    """A file must be mended by hand first."""


@dataclass(frozen=True)
class Registration:
    agent: Agent
    state: State
    detail: str
    """What is so and, unless all is well, what to do."""


def registrations(home: str) -> list[Registration]:
    """The user-wide registration of every installed agent, against the hub in `home`."""
    return [_look_at(agent, home) for agent in known_agents().values() if agent.is_installed()]


def _look_at(agent: Agent, home: str) -> Registration:
    remedy = f"strix register --agent {agent.name}"
    try:
        config = open_config(agent, None)
        if not (entry := config.entry):
            return Registration(agent, State.MISSING, f"not registered; run `{remedy}`")
        if not entries.is_ours(entry):
            detail = f'{config.path} has another server called "{SERVER}"; rename that entry'
            return Registration(agent, State.BLOCKED, detail)
        fault = (
            _server_fault(entry, config.path, home)
            or _wait_fault(agent, entry)
            or _skill_fault(agent)
            or _hooks_fault(agent)
        )
    except StrixError as error:
        return Registration(agent, State.BLOCKED, error.message)
    except OSError as error:
        return Registration(agent, State.BLOCKED, f"{error.filename}: {error.strerror}")
    http = not entries.command_of(entry)
    if fault:
        return Registration(agent, State.STALE, f"{fault}; run `{remedy}{' --http' * http}`")
    return Registration(agent, State.REGISTERED, f"{'HTTP' if http else 'stdio'}, in {config.path}")


def _server_fault(entry: Entry, config: Path, home: str) -> str | None:
    helper = entry.get("headersHelper") or entry.get("http_headers_helper") or ""
    command = entries.command_of(entry) or _words(str(helper))
    if command and not shutil.which(command[0]):
        return f"its entry runs {command[0]}, which is not there"
    own_home = _option(entries.bridge_command(home), "--home")
    if "mcp" in command and _option(command, "--home") != own_home:
        return "its entry is for a hub in another home"
    text = json.dumps(entry, default=str).replace("//localhost:", "//127.0.0.1:")
    if "http://127.0.0.1:" not in text:
        return None
    try:
        hub = entries.read_endpoint(home)
    except FileNotFoundError:
        return "its entry is for a hub in another home"
    if hub.url not in text:
        return "its entry has an old port"
    if entries.holds_token(entry) and hub.token not in text:
        return "its entry has an old token"
    if entries.holds_token(entry) and others_can_read(config):
        return f"other users can read the token in {config}"
    return None


def _wait_fault(agent: Agent, entry: Entry) -> str | None:
    if not (agent.timeout and (asked := _option(entries.command_of(entry), "--max-wait"))):
        return None
    if asked.isdecimal() and int(asked) > (
        entries.longest_wait(agent, entry) or MCP_WAIT_MS / 1000
    ):
        return f"its {agent.timeout.key} is too short for --max-wait {asked}"
    return None


def _option(command: list[str], name: str) -> str | None:
    words = [
        part for word in command for part in (word.split("=", 1) if word[:2] == "--" else [word])
    ]
    return next((value for word, value in itertools.pairwise(words) if word == name), None)


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return [line]


def _hooks_fault(agent: Agent) -> str | None:
    for file, wanted in hook_files(agent, None).items():
        if not file.exists() or file.read_bytes() != wanted:
            return "its hooks are missing or out of date"
    return None


def _skill_fault(agent: Agent) -> str | None:
    found = [installed_skill(skill_file(skills)) for skills in agent.user.skills]
    if None in found:
        return "its skill is missing"
    return "its skill is out of date" if set(found) != {packaged_skill()} else None
