"""The `strixd` command."""

from __future__ import annotations

from strixcore import __version__

from .invocation import Invocation, run_program
from .parser import Parser, UsageError


def build_parser() -> Parser:
    strixd = Parser(prog="strixd", description="Offer this machine's terminals to paired hubs.")
    strixd.add_argument("--version", action="version", version=f"strixd {__version__}")
    setup = strixd.add_argument_group("first set-up")
    setup.add_argument("--init", action="store_true", help="make this machine a node")
    setup.add_argument("--relay", metavar="URL", help="the URL that strix-relay printed")
    setup.add_argument("--no-account", action="store_true", help="do not ask to sign in")
    setup.add_argument("--no-service", action="store_true", help="do not install the service")
    setup.add_argument("--no-copy", action="store_true", help="do not put strixd on your PATH")
    setup.add_argument(
        "-y", "--force", action="store_true", help="replace the relay or service without asking"
    )
    strixd.runs(_initialise)
    strixd.lazy("login", "Sign in to the relay", "node.joining:define_login")
    strixd.lazy("logout", "Sign out, and keep this node's key", "node.joining:define_logout")
    strixd.lazy("pair", "Redeem the code that a hub shows", "node.joining:define_pair")
    strixd.lazy("status", "Show the node, its relay and its hubs", "node.running:define_status")
    strixd.lazy("peers", "List and remove the hubs that may connect", "node.peers")
    strixd.lazy("terms", "List and join this node's terminals", "node.terms")
    strixd.lazy("run", "Run the node in the foreground", "node.running:define_run")
    strixd.lazy("stop", "Stop the node; its sessions live on", "node.running:define_stop")
    strixd.lazy("stdio", "Carry a hub's link on stdin and stdout, for ssh", "node.stdio")
    strixd.lazy("service", "Keep the node running, also after a reboot", "setup.service_commands")
    strixd.lazy("update", "Install a newer strixd; sessions live on", "setup.update")
    strixd.lazy("completion", "Print a shell's completion script", "setup.completion")
    strixd.examples(
        "strixd --init --relay 'wss://relay.example.com:7844#RELAY-ID'",
        "strixd pair 7K2M-9QXD-4WTB",
        "strixd status",
    )
    return strixd


def _initialise(cli: Invocation) -> None:
    if not cli.args.init:
        raise UsageError("`strixd` needs --init or a command; see `strixd --help`")
    from .node.joining import initialise

    initialise(cli)


def main() -> int:
    return run_program(build_parser())
