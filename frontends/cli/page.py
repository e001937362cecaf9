"""`strix open` and `strix browsers`: letting a browser in to the live page, and out again."""

from __future__ import annotations

import html
import io
import os
import sys
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

from strixcore import home
from strixcore.errors import Unavailable
from strixcore.formats import stored
from strixcore.limits import PAGE_TICKET_SECONDS

from . import display
from .invocation import Invocation
from .parser import Parser, UsageError

_ONCE = f"The link works once, within {PAGE_TICKET_SECONDS // 60} minutes."


def define(parser: Parser) -> None:
    parser.runs(open_page)
    parser.add_argument(
        "--print-url", action="store_true", help="print a one-time link, and start no browser"
    )
    parser.add_argument(
        "--origin", metavar="URL", help="print a link through this one of page_origins"
    )
    parser.add_argument("--qr", action="store_true", help="show that link as a QR code too")
    parser.examples(
        "strix open",
        "BROWSER=firefox strix open",
        "strix open --print-url",
        "strix open --origin https://hub.example.ts.net --qr",
    )


def define_browsers(parser: Parser) -> None:
    parser.command("list", "List the browsers that are signed in to the page", list_browsers)
    remove = parser.command("remove", "Sign one out at once", remove_browser)
    remove.add_argument("id", help="as `strix browsers list` shows it")


def open_page(cli: Invocation) -> None:
    args = cli.args
    prints = args.print_url or args.qr or args.origin is not None
    if prints and cli.quiet:
        raise UsageError("--quiet would hide the link; leave it out")
    origin = _only_origin(cli) if args.qr and args.origin is None else args.origin
    link = cli.call("page_link", origin=origin)
    if prints:
        if args.qr and not cli.json:
            print(_qr_code(link["url"]))
        cli.show(link, link["url"])
        if not cli.json:
            cli.say(_ONCE)
    elif _has_browser() and webbrowser.open(_redirect_to(link["url"]).as_uri()):
        cli.show(link)
        cli.say("Opened in your browser. If nothing shows, use `strix open --print-url`.")
    else:
        port = urlsplit(link["url"]).port
        cli.show(link, link["url"])
        cli.say(
            f"There is no browser to start here, so open this link yourself. {_ONCE}\n"
            f"From another machine, forward the port first: ssh -L {port}:127.0.0.1:{port} HOST"
        )


def list_browsers(cli: Invocation) -> None:
    result = cli.call("browsers_list")
    if not result["browsers"] and not cli.json:
        cli.say("No browser is signed in. `strix open` lets one in.")
        return
    rows = [
        (
            browser["id"],
            browser["name"],
            browser["origin"] or "this machine",
            display.ago(browser["signedInAt"]),
            display.ago(browser["lastUsedAt"]),
        )
        for browser in result["browsers"]
    ]
    cli.show(result, display.table(("ID", "BROWSER", "THROUGH", "SIGNED IN", "LAST USED"), rows))


def remove_browser(cli: Invocation) -> None:
    cli.show(cli.call("browsers_remove", id=cli.args.id), "Signed out.")


def _only_origin(cli: Invocation) -> str:
    served = cli.call("browsers_list")
    if served["error"]:
        raise Unavailable("no_front", served["error"])
    origins: list[str] = served["origins"]
    if not origins:
        raise Unavailable(
            "no_front",
            "a phone cannot reach this machine's loopback; put your HTTPS front in "
            f'page_origins = ["https://..."] in {Path(home.locate(), "settings.toml")}',
        )
    if len(origins) > 1:
        raise UsageError(f"pass --origin with one of {', '.join(origins)}")
    return origins[0]


def _qr_code(url: str) -> str:
    import segno

    drawn = io.StringIO()
    segno.make_qr(url, error="L").terminal(drawn, compact=True, border=2)
    # The blocks are the light squares. On a light terminal, cameras would see a negative.
    return "\n".join(display.paint(line, "97;40") for line in drawn.getvalue().splitlines())


def _has_browser() -> bool:
    """Without a display, `webbrowser` would start one that runs no scripts, such as lynx."""
    named = any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))
    return named or (sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ)


def _redirect_to(url: str) -> Path:
    """Other users can read a browser's arguments, so the ticket goes in a private file."""
    path = Path(home.locate(), "hub", "open.html")
    target = html.escape(url)
    page = (
        f'<!doctype html><meta http-equiv="refresh" content="0;url={target}">'
        f'<title>Strix</title><a href="{target}">Open Strix</a>\n'
    )
    stored.write_file(path, page.encode(), sync=False)
    return path
