"""How a sign-in code reaches its owner: by SMTP, or on the operator's terminal."""

from __future__ import annotations

import fnmatch
import logging
import os
import smtplib
import sys
from collections.abc import Sequence
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr
from typing import Protocol
from urllib.parse import unquote, urlsplit

from strixcore.engine import tasks
from strixcore.errors import BadRequest, Unavailable
from strixcore.limits import SIGN_IN_CODE_SECONDS
from strixcore.trust.codes import parse_email

from ..runtime.dialling import is_loopback, trusting_context

PASSWORD_VARIABLE = "STRIX_SMTP_PASSWORD"

_PORTS = {"smtp": 587, "smtps": 465}
_SMTP_SECONDS = 10
# For all steps together. A device waits 15 s, and must hear the cause.
_DELIVERY_SECONDS = 12
# A mail server that hangs must leave threads for the database.
_MOST_AT_ONCE = 8
_log = logging.getLogger(__name__)


class CodeSender(Protocol):
    by_mail: bool

    def allows(self, email: str) -> bool: ...

    async def deliver(self, email: str, code: str) -> None: ...


class Console:
    """Only whoever reads the relay's stderr can sign in."""

    by_mail = False

    def allows(self, email: str) -> bool:
        return True

    async def deliver(self, email: str, code: str) -> None:
        await tasks.offload(lambda: self._print(f"Sign-in code for {email}: {code}\n"))

    def _print(self, line: str) -> None:
        try:
            os.write(sys.stderr.fileno(), line.encode())
        except OSError as error:
            raise _undelivered(error) from None


class Smtp:
    """`smtps://` is TLS from the start. `smtp://` must offer STARTTLS, except on loopback."""

    by_mail = True

    def __init__(self, url: str, sender: str, allowed: Sequence[str]) -> None:
        try:
            parts = urlsplit(url)
            self._port = parts.port or _PORTS[parts.scheme]
            if parts.scheme not in _PORTS or not parts.hostname or not sender.isprintable():
                raise ValueError
            self._domain = parse_email(parseaddr(sender)[1]).partition("@")[2]
        except (ValueError, KeyError, BadRequest):
            raise BadRequest(
                "bad_smtp",
                "--smtp takes smtp://[USER@]HOST[:PORT] or smtps://..., and --mail-from an address",
            ) from None
        self._host = parts.hostname
        self._implicit_tls = parts.scheme == "smtps"
        self._user = unquote(parts.username or "")
        self._password = os.environ.get(PASSWORD_VARIABLE, "")
        if parts.password is not None or (self._user and not self._password):
            raise BadRequest(
                "bad_smtp",
                f"put the user in the --smtp URL, and the password in ${PASSWORD_VARIABLE}",
            )
        self._sender = sender
        self._allowed = [pattern.lower() for pattern in allowed]
        self._sending = 0

    def allows(self, email: str) -> bool:
        return any(fnmatch.fnmatchcase(email, pattern) for pattern in self._allowed)

    async def deliver(self, email: str, code: str) -> None:
        if self._sending >= _MOST_AT_ONCE:
            raise Unavailable("mail_busy", "the relay is busy sending mail; try again in a moment")
        self._sending += 1
        try:
            with tasks.timeout(_DELIVERY_SECONDS):
                await tasks.shield(self._send_in_thread(email, code))
        except TimeoutError:
            raise _undelivered(TimeoutError("the mail server does not answer")) from None

    async def _send_in_thread(self, email: str, code: str) -> None:
        """It counts until its thread is free, also when nobody waits for it any more."""
        try:
            await tasks.offload(lambda: self._send(self._compose(email, code)))
        except (OSError, UnicodeError) as error:
            raise _undelivered(error) from None
        finally:
            self._sending -= 1

    def _compose(self, email: str, code: str) -> EmailMessage:
        message = EmailMessage()
        message["From"], message["To"] = self._sender, email
        message["Subject"] = "Your Strix sign-in code"
        message["Date"], message["Message-ID"] = formatdate(), make_msgid(domain=self._domain)
        message.set_content(
            f"Your Strix sign-in code is {code}\n\n"
            f"It is good for {SIGN_IN_CODE_SECONDS // 60} minutes, on the machine that asked.\n"
            "If you did not ask for it, ignore this mail and give the code to nobody.\n"
        )
        return message

    def _send(self, message: EmailMessage) -> None:
        tls, server = trusting_context(), (self._host, self._port, self._domain)
        with (
            smtplib.SMTP_SSL(*server, timeout=_SMTP_SECONDS, context=tls)
            if self._implicit_tls
            else smtplib.SMTP(*server, timeout=_SMTP_SECONDS)
        ) as smtp:
            smtp.ehlo()
            private = is_loopback(self._host) and not smtp.has_extn("starttls")
            if not (self._implicit_tls or private):
                smtp.starttls(context=tls)
            if self._user:
                smtp.login(self._user, self._password)
            smtp.send_message(message)


def _undelivered(error: Exception) -> Unavailable:
    _log.error("cannot deliver a sign-in code: %s", error)
    # smtplib turns a time-out into a disconnection.
    if isinstance(error, TimeoutError) or isinstance(error.__context__, TimeoutError):
        fault = "the relay's mail server does not answer; try again, or tell its operator"
    else:
        fault = "the relay could not deliver the code; its log tells its operator why"
    return Unavailable("mail_failed", fault)
