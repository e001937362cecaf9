"""Sign-in codes through a real SMTP server."""

import contextlib
import email
import re
import socket
import ssl

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from strix_frontends.daemon.relaying import exchange
from strix_frontends.relay import mail
from tests.support.certificates import loopback_certificate
from tests.support.relay import Relay, device, on_loop, refused

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")
ME, PASSWORD = "me@example.com", "correct horse"


class MailServer(Controller):
    def __init__(self, **options):
        self.inbox = []
        super().__init__(self, "127.0.0.1", 0, ready_timeout=30, **options)

    def _trigger_server(self):
        self.port = self.server.sockets[0].getsockname()[1]
        super()._trigger_server()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        self.inbox.append((envelope, encrypted, bool(session.authenticated)))
        return "250 OK"


def check_login(server, session, envelope, mechanism, given):
    right = (given.login, given.password) == (b"post@example.com", PASSWORD.encode())
    return AuthResult(success=right, handled=False)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server in some mode. Its certificate is trusted."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate := loopback_certificate(tmp_path / "mail.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv(mail.PASSWORD_VARIABLE, PASSWORD)
    modes = {
        "plain": {},
        "starttls": {"tls_context": tls},
        "implicit": {"ssl_context": tls, "auth_require_tls": False},
    }
    with contextlib.ExitStack() as running:

        def start(mode, login=""):
            server = MailServer(authenticator=check_login, **modes[mode])
            server.start()
            running.callback(server.stop)
            scheme = "smtps" if mode == "implicit" else "smtp"
            return f"{scheme}://{login}127.0.0.1:{server.port}", server.inbox

        yield start


def code_sender(url):
    return mail.Smtp(url, "Strix <strix@example.com>", ["*"])


@pytest.mark.parametrize(
    ("mode", "login"),
    [
        ("plain", ""),
        *((m, u) for m in ("starttls", "implicit") for u in ("", "post%40example.com@")),
    ],
)
@on_loop
async def test_the_code_arrives_in_each_mode(serve, mode, login):
    url, inbox = serve(mode, login)
    await code_sender(url).deliver(ME, "093-532")
    ((envelope, encrypted, logged_in),) = inbox
    assert (envelope.mail_from, envelope.rcpt_tos) == ("strix@example.com", [ME])
    assert "093-532" in email.message_from_bytes(envelope.content).get_payload()
    assert (encrypted, logged_in) == (mode != "plain", bool(login))


@pytest.mark.parametrize("mode", ["starttls", "implicit"])
@pytest.mark.parametrize("spoilt", ["SSL_CERT_FILE", mail.PASSWORD_VARIABLE])
@on_loop
async def test_a_wrong_certificate_or_password_sends_nothing(
    serve, monkeypatch, caplog, mode, spoilt
):
    url, inbox = serve(mode, "post%40example.com@")
    monkeypatch.setenv(spoilt, "something-else")
    with refused("mail_failed"):
        await code_sender(url).deliver(ME, "093-532")
    assert not inbox
    (logged,) = (record.message for record in caplog.records if record.name == mail.__name__)
    assert re.search("CERTIFICATE_VERIFY_FAILED|credentials invalid", logged)


@on_loop
async def test_beyond_loopback_a_server_without_starttls_gets_nothing(serve, monkeypatch):
    url, inbox = serve("plain")
    monkeypatch.setattr(mail, "is_loopback", lambda host: False)
    with refused("mail_failed"):
        await code_sender(url).deliver(ME, "093-532")
    assert not inbox


@pytest.mark.parametrize("url", ["mail.example.com", "http://m:25", "smtp://u:pw@m", "smtp://u@m"])
def test_a_bad_url_or_a_misplaced_password_is_refused_at_the_start(url):
    with refused("bad_smtp") as caught:
        code_sender(url)
    assert ":pw" not in caught.value.message


@on_loop
async def test_a_relay_mails_allowed_addresses_and_prints_no_code(serve, tmp_path):
    url, inbox = serve("starttls", "post%40example.com@")
    flags = "--smtp", url, "--mail-from", "strix@example.com", "--allow", "*@Example.com", "a@b.c"
    env = {"SSL_CERT_FILE": str(tmp_path / "mail.pem"), mail.PASSWORD_VARIABLE: PASSWORD}
    with Relay(tmp_path / "relay", *flags, env=env) as relay:
        node = device(tmp_path / "node")
        with refused("address_not_allowed"):
            await node.request_code("me@example.com.evil.test", relay.url)
        assert (await node.request_code(ME, relay.url)).by_mail
        ((envelope, _, _),) = inbox
        code = re.search(r"code is (\S+)", envelope.content.decode())[1]
        assert (await node.verify(ME, code)).signed_in
        assert code not in relay.stderr()
        assert PASSWORD not in relay.stderr()


@on_loop
async def test_a_mail_server_that_hangs_holds_up_nobody_else(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        smtp = code_sender(f"smtp://127.0.0.1:{silent.getsockname()[1]}")
        with refused("mail_busy"):
            await mail.tasks.gather(smtp.deliver(ME, "093-532") for _ in range(9))


@on_loop
async def test_a_mail_server_that_hangs_is_named_before_the_device_gives_up(monkeypatch):
    assert mail._DELIVERY_SECONDS < exchange._ANSWER_SECONDS
    monkeypatch.setattr(mail, "_DELIVERY_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        smtp = code_sender(f"smtp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(mail.Unavailable, match="mail server does not answer"):
            await smtp.deliver(ME, "093-532")
