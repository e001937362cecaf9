"""The `strix` command."""

from __future__ import annotations

import sys

from strixcore import __version__

from .display import has_full_terminal
from .invocation import run_program
from .parser import Parser


def build_parser() -> Parser:
    strix = Parser(
        prog="strix", description="Run and steer terminals on this machine and on paired ones."
    )
    strix.add_argument("--version", action="version", version=f"strix {__version__}")
    strix.lazy("attach", "Open the switcher, or join a session", "switcher.command")
    strix.lazy("run", "Run a command here or on nodes", "run.command")
    strix.lazy("agents", "Start coding agents, ask them and answer them", "agents")
    strix.lazy("sessions", "Start, read, steer and join terminals", "sessions")
    strix.lazy("events", "Show what has happened to sessions and nodes", "events")
    strix.lazy("notify", "Be told when a session wants you", "notify")
    strix.lazy("open", "Open the live page in a browser", "page")
    strix.lazy("nodes", "Add, list and remove machines", "nodes")
    strix.lazy("cp", "Copy files between machines", "copy")
    strix.lazy("sync", "Make a copy of a working tree follow it", "copy:define_sync")
    strix.lazy("files", "Read, write and edit a file on any machine", "files")
    strix.lazy("tunnels", "Reach a node's ports and sockets from here", "tunnels")
    strix.lazy("register", "Connect your coding agents to Strix", "register.command")
    strix.lazy("mcp", "Serve MCP on stdin and stdout", "mcp_stdio")
    strix.lazy("hub", "Start, stop and inspect the hub", "hub")
    strix.lazy("account", "Sign in to a relay", "account")
    strix.lazy("tokens", "Give out and revoke limited MCP tokens", "tokens")
    strix.lazy("browsers", "List and sign out the page's browsers", "page:define_browsers")
    strix.lazy("audit", "Show who changed what", "audit")
    strix.lazy("call", "Call any tool with JSON arguments", "call")
    strix.lazy("install", "Put strix on your PATH", "setup.install")
    strix.lazy("doctor", "Check the set-up and say what to mend", "setup.doctor")
    strix.lazy("completion", "Print a shell's completion script", "setup.completion")
    strix.examples(
        "strix                    # at a terminal: the switcher",
        "strix run -- make test",
        "strix sessions spawn --name dev --cmd 'npm run dev'",
        "strix attach dev",
        "strix nodes add web --ssh me@server",
    )
    return strix


def main() -> int:
    is_for_switcher = not sys.argv[1:] and has_full_terminal()
    return run_program(build_parser(), ["attach"] if is_for_switcher else None)
