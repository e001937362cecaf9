"""The `strix-relay` command."""

from __future__ import annotations

from strixcore import __version__

from .invocation import run_program
from .parser import Parser


def build_parser() -> Parser:
    relay = Parser(
        prog="strix-relay", description="Join hubs to nodes that they cannot reach directly."
    )
    relay.add_argument("--version", action="version", version=f"strix-relay {__version__}")
    relay.lazy("serve", "Run the relay and its account service", "relay_serve")
    relay.lazy("accounts", "List accounts, set plans and revoke devices", "relay_accounts")
    relay.lazy("completion", "Print a shell's completion script", "setup.completion")
    relay.examples("strix-relay serve --listen 0.0.0.0:7844", "strix-relay accounts list")
    return relay


def main() -> int:
    return run_program(build_parser())
