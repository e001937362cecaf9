"""`strix account`, and the sign-in dialogue that `strixd login` shares."""

from __future__ import annotations

import sys

from strixcore.errors import StrixError

from . import display
from .invocation import Invocation
from .parser import Parser

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def define(parser: Parser) -> None:
    parser.command("status", "Show the sign-in and the plan", status)
    sign = parser.command("login", "Sign in with a code sent to your address", login)
    add_login_flags(sign)
    sign.examples(
        "strix account login --relay 'wss://relay.example.com:7844#RELAY-ID'",
        "strix account login --email me@example.com",
        "strix account login --email me@example.com --code 093-532",
    )
    parser.command("logout", "Sign out, and revoke this hub's token", logout)
    listing = parser.command("devices", "List the account's devices, or free a place", devices)
    remove = listing.command("remove", "Sign a device out, such as a lost one", remove_device)
    remove.add_argument("device", metavar="ID", help="its id, or the start of it")


def add_login_flags(parser: Parser) -> None:
    parser.add_argument("--relay", metavar="URL", help="as `strix-relay serve` printed it")
    parser.add_argument("--email", help="alone, it requests a code")
    parser.add_argument("--code", help="with --email, it verifies that code")


def sign_in(
    cli: Invocation,
    request: Callable[[str], dict[str, Any]],
    verify: Callable[[str, str], dict[str, Any]],
    success: str = "Signed in as {email} ({plan} plan)",
) -> None:
    """Ask for whatever the flags leave out. Both steps give their results as JSON."""
    given_email, code = getattr(cli.args, "email", None), getattr(cli.args, "code", None)
    email = given_email or cli.ask("Account email: ", "--email")
    if code:
        result = verify(email, code)
    else:
        sent = request(email)
        where = f"mailed to {email}" if sent["byMail"] else "printed on the relay's stderr"
        news = display.printable(f"A code was {where}.")
        if given_email:
            cli.show(sent, f"{news} Run this again with --code CODE.")
            return
        cli.say(news)
        result = _ask_until_right(cli, lambda typed: verify(email, typed))
    cli.show(result, display.printable(success.format_map(result)))


def _ask_until_right(cli: Invocation, verify: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    while True:
        try:
            return verify(cli.ask("Enter code: ", "--code"))
        except StrixError as error:
            if error.code not in ("bad_code", "wrong_code"):
                raise
            print(display.printable(error.message), file=sys.stderr)


def login(cli: Invocation) -> None:
    def step(name: str, email: str, code: str | None = None) -> dict[str, Any]:
        return cli.call("account_login", step=name, email=email, code=code, relay=cli.args.relay)

    if not (cli.args.relay or cli.args.email or cli.call("account_status")["relay"]):
        # The hub's refusal explains relays, and is better heard before typing an address.
        cli.call("account_devices")
    sign_in(cli, lambda email: step("request", email), lambda *both: step("verify", *both))


def status(cli: Invocation) -> None:
    result = cli.call("account_status")
    if result["signedIn"]:
        count, most = result["devices"], result["deviceLimit"]
        used = f"{count} of {most}" if count and most else count
        text = display.fields(
            email=result["email"], plan=result["plan"], devices=used, relay=result["relay"]
        )
    elif result["relay"]:
        text = f"Not signed in to {display.printable(result['relay'])}. Run `strix account login`."
    else:
        text = "Not signed in. Only a relay needs that: `strix account login --relay URL`."
    cli.show(result, text)
    if result["lastError"] and not cli.json:
        cli.say(display.printable(result["lastError"]))


def logout(cli: Invocation) -> None:
    show_logout(cli, cli.call("account_logout"))


def show_logout(cli: Invocation, result: dict[str, Any]) -> None:
    cli.show(result, "Signed out.")
    if not result["revoked"]:
        cli.say(
            "The relay could not be told, so this machine still holds its place. "
            "Free it from a signed-in hub with `strix account devices remove ID`."
        )


def devices(cli: Invocation) -> None:
    result = cli.call("account_devices")
    rows = [
        (
            device["deviceId"],
            device["name"],
            device.get("node"),
            display.ago(device["signedInAt"]),
            display.ago(device["renewedAt"]),
            "this hub" if device["thisDevice"] else " ",
        )
        for device in result["devices"]
    ]
    cli.show(result, display.table(("ID", "NAME", "PAIRED AS", "SIGNED IN", "RENEWED", ""), rows))


def remove_device(cli: Invocation) -> None:
    result = cli.call("account_remove_device", deviceId=cli.args.device)
    cli.show(result, f"Signed out {display.printable(result['deviceId'])}.")
