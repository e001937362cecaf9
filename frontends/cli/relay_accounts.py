"""`strix-relay accounts`. It edits the database, then has a running relay look at it again."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from strixcore import home
from strixcore.errors import NotFound
from strixcore.formats.shapes import to_json
from strixcore.trust.codes import parse_email
from strixcore.trust.tokens import DEVICE_LIMITS

from ..relay.accounts import view
from ..relay.database import Database
from ..relay.folder import DATABASE, announce_change
from . import display
from .invocation import Invocation
from .parser import Parser


def define(parser: Parser) -> None:
    listing = parser.command("list", "List the accounts and their devices", list_accounts)
    plan = parser.command("set-plan", "Change an account's plan", set_plan)
    plan.add_argument("email")
    plan.add_argument("plan", choices=DEVICE_LIMITS)
    revoking = parser.command("revoke", "Sign a device out, and close its connections", revoke)
    revoking.add_argument("device", help="its id, or the start of it")
    for each in (parser, listing, plan, revoking):
        add_data_flag(each)
    parser.examples("strix-relay accounts set-plan me@example.com team")


def add_data_flag(parser: Parser) -> None:
    parser.add_argument(
        "--data",
        default=argparse.SUPPRESS,
        metavar="DIR",
        help="the relay's key and accounts (default: ~/.strix/relay)",
    )


def data_folder(cli: Invocation) -> Path:
    return Path(getattr(cli.args, "data", "") or f"{home.locate()}/relay").expanduser().absolute()


def list_accounts(cli: Invocation) -> None:
    with _database(cli) as database:
        accounts = [
            (email, plan, [view(device) for device in database.devices(email)])
            for email, plan in database.plans().items()
        ]
    rows: list[tuple[str | None, ...]] = []
    for email, plan, devices in accounts:
        rows += [(email, plan, d.device_id, d.name, display.ago(d.renewed_at)) for d in devices]
        if not devices:
            rows.append((email, plan, None, None, None))
    listed = [dict(zip(("email", "plan", "devices"), each, strict=True)) for each in accounts]
    table = display.table(("EMAIL", "PLAN", "DEVICE", "NAME", "RENEWED"), rows)
    cli.show({"accounts": to_json(listed)}, table if rows else "Nobody has signed in yet.")


def set_plan(cli: Invocation) -> None:
    email, plan = parse_email(cli.args.email), cli.args.plan
    with _database(cli) as database:
        if email not in database.plans():
            cli.say(f"Nobody has signed in as {email} yet, so this makes the account.")
        database.set_plan(email, plan)
    announce_change(data_folder(cli))
    cli.show({"email": email, "plan": plan}, f"{email} is on the {plan} plan.")


def revoke(cli: Invocation) -> None:
    with _database(cli) as database:
        device_id = database.revoke(cli.args.device)
    announce_change(data_folder(cli))
    cli.show({"revoked": True, "deviceId": device_id}, f"Revoked {device_id}.")


@contextlib.contextmanager
def _database(cli: Invocation) -> Iterator[Database]:
    path = data_folder(cli) / DATABASE
    if not path.exists():
        raise NotFound("no_relay_data", f"there is no {path}; pass the --data that the relay has")
    with contextlib.closing(Database(path)) as database:
        yield database
