"""`strix-relay serve`."""

from __future__ import annotations

import contextlib
import dataclasses
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

from strixcore import home
from strixcore.engine import tasks
from strixcore.errors import Unavailable
from strixcore.trust.identity import Identity
from strixcore.trust.tokens import DEVICE_LIMITS

from ..daemon.relaying.address import RelayAddress
from ..relay import mail
from ..relay.accounts import Accounts
from ..relay.database import Database
from ..relay.folder import DATABASE, KEY, listen_for_changes
from ..relay.server import Server
from ..runtime import heap, sockets
from ..runtime.dialling import is_loopback
from ..runtime.process import Process
from .invocation import Invocation
from .parser import Parser, UsageError
from .relay_accounts import add_data_flag, data_folder


def define(parser: Parser) -> None:
    add = parser.add_argument
    add("--listen", default="127.0.0.1:7844", metavar="HOST:PORT", help="default: %(default)s")
    add("--url", help="what devices dial, if that is not the address listened at")
    add_data_flag(parser)
    add("--default-plan", choices=DEVICE_LIMITS, default="free", help="for new accounts")
    add(
        "--smtp",
        metavar="URL",
        help="mail the codes by smtp://[USER@]HOST[:PORT] (STARTTLS) or smtps://...; "
        f"the password comes from ${mail.PASSWORD_VARIABLE}",
    )
    add("--mail-from", metavar="ADDRESS", help="the sender of those mails")
    add(
        "--allow",
        action="extend",
        nargs="+",
        metavar="PATTERN",
        help="the addresses that may sign in, such as '*@example.com'",
    )
    parser.examples(
        "strix-relay serve --listen 0.0.0.0:7844",
        "strix-relay serve --url wss://relay.example.com --smtp smtp://me@mail.example.com \\",
        "    --mail-from strix@example.com --allow '*@example.com'",
    )
    parser.runs(serve)


def serve(cli: Invocation) -> None:
    host, port = _listen_address(cli.args.listen)
    public = RelayAddress.parse(cli.args.url) if cli.args.url else None
    code_sender = _code_sender(cli)
    folder = Path(home.locate(data_folder(cli)))
    process = Process(str(folder), "relay", detach=False)

    async def main() -> None:
        heap.keep_trim()
        identity = Identity(folder / KEY)
        with contextlib.closing(Database(folder / DATABASE)) as database:
            listening = _bind(host, port)
            url = _url(host, listening.getsockname()[1], public, identity.id)
            accounts = Accounts(identity, database, code_sender, cli.args.default_plan)
            server = Server(listening, identity, accounts)
            listen_for_changes(folder, server.router.recheck)
            process.ready()
            cli.show({"url": url, "relayId": identity.id}, url)
            sys.stdout.flush()
            cli.say(
                f"On a hub:   strix account login --relay '{url}'\n"
                f"On a node:  strixd --init --relay '{url}'"
            )
            await tasks.wait(process.stopping)
            server.close()

    process.run(main)


def _listen_address(text: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//127.0.0.1:{text}" if text.isdigit() else f"//{text}")
        if parts.port is None or parts.path:
            raise ValueError
        return parts.hostname or "0.0.0.0", parts.port
    except ValueError:
        raise UsageError("--listen takes HOST:PORT, such as 0.0.0.0:7844 or [::]:7844") from None


def _bind(host: str, port: int) -> socket.socket:
    try:
        return sockets.bind_tcp(host, port)
    except OSError as error:
        raise Unavailable(
            "cannot_listen", f"{error.strerror}; choose another address with --listen"
        ) from None


def _code_sender(cli: Invocation) -> mail.CodeSender:
    together = (cli.args.smtp, cli.args.mail_from, cli.args.allow)
    if all(together):
        return mail.Smtp(*together)
    if any(together):
        raise UsageError("--smtp, --mail-from and --allow go together; --allow '*' admits anyone")
    return mail.Console()


def _url(host: str, port: int, public: RelayAddress | None, relay_id: str) -> str:
    if public is None:
        reachable = socket.gethostname() if host in ("0.0.0.0", "::") else host
        return str(RelayAddress(True, reachable, port, pin=relay_id))
    # On loopback under another name, a proxy ends TLS, with a certificate of its own.
    return str(public if is_loopback(host) else dataclasses.replace(public, pin=relay_id))
