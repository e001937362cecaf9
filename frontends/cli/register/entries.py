"""Our entry in an agent's list of servers: what it should say, and whether one is ours."""

from __future__ import annotations

import json
import math
import os
import re
import sys
import sysconfig
from pathlib import Path

from .agents import Agent, Endpoint, Entry

SHORTEST_WAIT_SECONDS = 2
_WAIT_SECONDS = 3600
# `strix mcp` may answer 5 s after its limit, if the hub has frozen.
_MARGIN_SECONDS = 10

# How the server is reached is ours to set. Any other key is a choice that the user made.
_TRANSPORT_KEYS = frozenset(
    {"type", "command", "args", "url", "httpUrl", "serverUrl", "oauth"}
    | {"headers", "headersHelper", "http_headers", "http_headers_helper", "bearer_token_env_var"}
)
_STDIO_KEYS = frozenset({"env", "environment", "env_vars", "cwd"})
_HTTP_KEYS = frozenset({"env_http_headers", "http_headers_helper_env_vars"})
_LOCAL_URL = re.compile(r"http://(127\.0\.0\.1|localhost):\d+/mcp")
_TOKEN_SOURCE = re.compile(r"mcp-stx-|STRIX_MCP_TOKEN|mcp\.token|--print-headers")
_TOKEN = re.compile(r"mcp-stx-[\w-]{43}")


def bridge_command(home: str) -> list[str]:
    """`strix mcp` for this hub. Agents may have neither the user's PATH nor their STRIX_HOME."""
    # Links stay unresolved, since an update repoints them.
    program = Path(os.path.abspath(sys.argv[0]))
    if program.name != "strix":
        program = Path(sysconfig.get_path("scripts"), "strix")
    usual = home == os.path.abspath(os.path.expanduser("~/.strix"))
    return [str(program), "mcp", *([] if usual else ["--home", home])]


def read_endpoint(home: str) -> Endpoint:
    """The port and the token that the hub last wrote."""
    port, token_file = Path(home, "mcp.port").read_text().strip(), Path(home, "mcp.token")
    return Endpoint(
        url=f"http://127.0.0.1:{port}/mcp",
        token=token_file.read_text().strip(),
        token_file=token_file,
        header_command=[*bridge_command(home), "--print-headers"],
    )


def wanted_entry(agent: Agent, home: str, found: Entry, *, in_project: bool, http: bool) -> Entry:
    """A project's file is shared, so it names no token and no path of this machine."""
    if http and not in_project:
        return agent.http(read_endpoint(home))
    if http and agent.project_http:
        return agent.project_http(read_endpoint(home).url)
    command = ["strix", "mcp"] if in_project else bridge_command(home)
    if not agent.timeout:
        return agent.stdio(command)
    timeout = {agent.timeout.key: (_WAIT_SECONDS + _MARGIN_SECONDS) * agent.timeout.units_a_second}
    wait = longest_wait(agent, timeout | found)
    return agent.stdio([*command, "--max-wait", str(wait)] if wait else command) | timeout


def longest_wait(agent: Agent, entry: Entry) -> int | None:
    """The seconds that a call may wait, by the entry's timeout, which may be the user's own."""
    timeout = entry.get(agent.timeout.key) if agent.timeout else None
    if not (agent.timeout and isinstance(timeout, int | float) and 0 < timeout < math.inf):
        return None
    seconds = int(timeout // agent.timeout.units_a_second)
    return max(seconds - _MARGIN_SECONDS, seconds // 2, SHORTEST_WAIT_SECONDS)


def merged(found: Entry, wanted: Entry) -> Entry:
    """`wanted`, with the user's own settings, such as time-outs and approvals, kept."""
    # Codex refuses to start on a key that belongs to the other transport.
    dropped = _TRANSPORT_KEYS | (_HTTP_KEYS if "command" in wanted else _STDIO_KEYS)
    entry = {**wanted, **{key: value for key, value in found.items() if key not in dropped}}
    # The variables that we ask for join the user's own.
    if "env" in wanted and isinstance(entry["env"], dict):
        entry["env"] = {**wanted["env"], **entry["env"]}
    if "env_vars" in wanted and isinstance(theirs := entry["env_vars"], list):
        entry["env_vars"] = theirs + [name for name in wanted["env_vars"] if name not in theirs]
    return entry


def command_of(entry: Entry) -> list[str]:
    """The program and arguments of a stdio entry. Empty for HTTP."""
    parts = [entry.get("command", []), entry.get("args", [])]
    return [str(word) for part in parts for word in (part if isinstance(part, list) else [part])]


def is_ours(entry: object) -> bool:
    """Other programs are called strix too. Entries made by hand for this one count as ours."""
    if not isinstance(entry, dict):
        return False
    command, text = command_of(entry), json.dumps(entry, default=str)
    runs_bridge = "mcp" in command and any(os.path.basename(word) == "strix" for word in command)
    return runs_bridge or bool(_LOCAL_URL.search(text) and _TOKEN_SOURCE.search(text))


def holds_token(entry: Entry) -> bool:
    return bool(_TOKEN.search(json.dumps(entry, default=str)))
