"""A program that hands one notification to Apprise, which is too large and too slow for the hub.

Stdin has `{url, title, body}`, or `{url}` alone to check it. The URL is a secret, and Apprise's own
messages quote parts of it, so only the words here go to stderr.
"""

from __future__ import annotations

import json
import logging
import re
import sys

# These show a body as it is. Chat services find mentions and links in what is sent as plain text.
_LITERAL = re.compile(r"(ntfy|gotify|pover|mailto|json|form|xml)s?://", re.IGNORECASE)
_MENTION_OR_LINK = re.compile(r"(?<!\w)@|@(?=everyone|here)|\](?=\()")
_ZERO_WIDTH_SPACE = "\u200b"


class _Warnings(logging.Handler):
    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text += f"{record.getMessage()}\n"


def send(request: dict[str, str]) -> str | None:
    """Gives the cause of a failure."""
    try:
        import apprise
    except ImportError:
        return f"Apprise is not installed; run `{sys.executable} -m pip install apprise`"
    logging.root.addHandler(warnings := _Warnings(logging.WARNING))
    asset = apprise.AppriseAsset(app_id="Strix", app_desc="Strix", image_url_mask="")
    if (service := apprise.Apprise.instantiate(request["url"], asset=asset)) is None:
        return "Apprise cannot use that URL; its manual gives the form for each service"
    if (body := request.get("body")) is None:
        return None
    if not _LITERAL.match(request["url"]):
        body = _MENTION_OR_LINK.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", body)
    sender = apprise.Apprise(asset=asset)
    sender.add(service)
    if sender.notify(body, request["title"], body_format=apprise.NotifyFormat.TEXT):
        return None
    if status := re.search(r"error=([1-5]\d\d)", warnings.text):
        return f"the service answered with HTTP {status[1]}"
    if "connection error" in warnings.text.lower():
        return "the service cannot be reached"
    return "the service did not take it"


if __name__ == "__main__":
    try:
        sys.exit(send(json.load(sys.stdin.buffer)))
    except Exception as error:
        sys.exit(f"Apprise failed with {type(error).__name__}")
