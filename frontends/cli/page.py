"""`strix open`: the live page, in the user's browser."""

from __future__ import annotations

import html
import os
import sys
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

from strixcore import home
from strixcore.formats import stored
from strixcore.limits import PAGE_TICKET_SECONDS

from .invocation import Invocation
from .parser import Parser, UsageError

_ONCE = f"The link works once, within {PAGE_TICKET_SECONDS // 60} minutes."


def define(parser: Parser) -> None:
    parser.runs(open_page)
    parser.add_argument(
        "--print-url", action="store_true", help="print a one-time link, and start no browser"
    )
    parser.examples("strix open", "BROWSER=firefox strix open", "strix open --print-url")


def open_page(cli: Invocation) -> None:
    if cli.args.print_url and cli.quiet:
        raise UsageError("--quiet would hide the link; leave it out")
    link = cli.call("page_link")
    if cli.args.print_url:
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
