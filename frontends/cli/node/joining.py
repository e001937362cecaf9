"""`strixd --init`, `login`, `logout` and `pair`. They work whether or not the daemon is up."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from strixcore.engine import tasks
from strixcore.errors import BadRequest
from strixcore.formats.shapes import to_json
from strixcore.home import locate
from strixcore.trust.codes import PairCode
from strixcore.trust.identity import Identity

from ...daemon.fleet import invitations
from ...daemon.fleet.peers import Peers
from ...daemon.relaying.account import Account, editing_settings
from ...daemon.relaying.address import RelayAddress
from ...runtime import loop
from .. import display
from ..account import add_login_flags, show_logout, sign_in
from ..invocation import Invocation
from ..node_socket import ask_if_running
from ..parser import Parser, UsageError
from ..setup.service_commands import settle


def initialise(cli: Invocation) -> None:
    account = _account()
    if cli.args.relay is not None:
        _confirm_relay(cli, account, cli.args.relay)
        account.set_relay(cli.args.relay)
    with editing_settings(_settings_path()):
        pass
    ask_if_running("strixd_reload")
    if account.relay and not (account.signed_in or cli.args.no_account):
        if not sys.stdin.isatty():
            raise UsageError(
                "there is no terminal to sign in at; pass --no-account, "
                "and then run `strixd login --email ADDRESS`"
            )
        # With --json, stdout holds the one result.
        _sign_in(Invocation(Namespace(quiet=cli.json or cli.quiet)), account, None)
    settle(cli, service=not cli.args.no_service)
    running = ask_if_running("strixd_status") is not None
    result = {"nodeId": account.identity.id, "relay": account.relay, "signedIn": account.signed_in}
    cli.show(result, f"This machine is node {account.identity.id}. Its files are in {locate()}.")
    cli.say(_next_steps(account, running))


def define_login(parser: Parser) -> None:
    add_login_flags(parser)
    parser.runs(login)
    parser.examples("strixd login", "strixd login --email me@example.com --code 093-532")


def login(cli: Invocation) -> None:
    account = _account()
    if not (cli.args.relay or account.relay):
        # The refusal explains relays, and is better heard before typing an address.
        account.require()
    _sign_in(cli, account, cli.args.relay)


def define_logout(parser: Parser) -> None:
    parser.runs(logout)


def logout(cli: Invocation) -> None:
    show_logout(cli, _complete(_account().logout()))


def define_pair(parser: Parser) -> None:
    parser.add_argument("code", metavar="CODE", nargs="+", help="as `strix nodes add` shows it")
    parser.runs(pair)
    parser.examples("strixd pair 7K2M-9QXD-4WTB")


def pair(cli: Invocation) -> None:
    code = PairCode.parse("".join(cli.args.code))
    peer = loop.run(invitations.accept(_account(), Peers(Path(locate())), code))
    cli.show(
        {"paired": True, **to_json(peer)}, "Paired. The app will connect to this node shortly."
    )
    if ask_if_running("strixd_status") is None:
        cli.say("strixd is not running yet. Start it: `strixd service install`, or `strixd run`.")


def _settings_path() -> Path:
    return Path(locate(), "strixd.json")


def _account() -> Account:
    return Account(Identity(Path(locate(), "strixd.key")), _settings_path())


def _complete(work: tasks.Work[object]) -> dict[str, Any]:
    """Do something to the account, and tell a running strixd."""
    result: dict[str, Any] = to_json(loop.run(work))
    ask_if_running("strixd_reload")
    return result


def _sign_in(cli: Invocation, account: Account, relay: str | None) -> None:
    sign_in(
        cli,
        lambda email: to_json(loop.run(account.request_code(email, relay))),
        lambda email, code: _complete(account.verify(email, code, relay)),
        "Node registered ({plan} plan)",
    )


def _confirm_relay(cli: Invocation, account: Account, url: str) -> None:
    new = RelayAddress.parse(url)
    if cli.args.force or not account.signed_in:
        return
    old = account.require()
    if str(new) == str(old) or (new.pin and new.pin == old.pin):
        return
    question = display.printable(f"Leave the relay {old.authority}, and sign out of it? [y/N] ")
    if cli.ask(question, "--force").lower() not in ("y", "yes"):
        raise BadRequest("declined", "nothing was changed")


def _next_steps(account: Account, running: bool) -> str:
    if not account.relay:
        return "Next, on the hub's machine: strix nodes add NAME --ssh USER@THIS-MACHINE"
    steps = [] if account.signed_in else ["sign in with `strixd login`"]
    steps += [] if running else ["start it with `strixd run`"]
    steps += ["run `strix nodes add NAME` on the hub's machine, and `strixd pair CODE` here"]
    return f"Next, {'; then '.join(steps)}."
