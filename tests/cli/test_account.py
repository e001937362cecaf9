"""`strix account` and the account tools, on a real hub and a real relay."""

import json
import os
import pty
import subprocess

import pytest

from tests.support.mcp import McpClient
from tests.support.relay import Relay, refused


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with Relay(tmp_path_factory.mktemp("relay")) as running:
        yield running


def test_with_no_relay_the_refusal_shows_both_ways_to_reach_a_machine(shared):
    assert shared.json("account", "status")["signedIn"] is False
    for flags in [(), ("--email", "me@example.com")]:
        said = shared.strix("account", "login", *flags, status=1).stderr
        assert "--ssh" in said
        assert "strix-relay serve" in said


def test_flags_sign_in_for_good_and_no_result_or_log_holds_a_secret(relay, sandbox):
    email = relay.new_email()
    login = ("account", "login", "--email", email)
    assert sandbox.json(*login, "--relay", relay.url)["sent"]
    code = relay.code_for(email)
    status = sandbox.json(*login, "--code", code)
    assert status == {
        "signedIn": True,
        "email": email,
        "plan": "free",
        "devices": 1,
        "deviceLimit": 3,
        "relay": relay.url,
        "lastError": None,
    }
    sandbox.kill()
    assert sandbox.call("account_status") == status
    assert "1 of 3" in sandbox.strix("account", "status").stdout

    stored = sandbox.strix_home / "account.json"
    token = json.loads(stored.read_text())["token"]
    files = [path for path in sandbox.strix_home.rglob("*") if path.is_file()]
    assert [path for path in files if token.encode() in path.read_bytes()] == [stored]
    assert not [path for path in files if code.encode() in path.read_bytes()]
    assert token not in relay.stderr()

    assert sandbox.json("account", "logout") == {"signedIn": False, "revoked": True}
    assert token not in stored.read_text()
    with refused("not_signed_in"):
        sandbox.call("account_devices")


def test_a_person_is_asked_again_after_a_slip(relay, sandbox):
    email = relay.new_email()
    keyboard, terminal = pty.openpty()
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with sandbox.popen("strix", "account", "login", "--relay", relay.url, **pipes) as login:
        os.write(keyboard, f" {email.upper()}\n".encode())
        right = relay.code_for(email).replace("-", "")
        os.write(keyboard, f"12\n{(int(right) + 1) % 10**6:06}\n{right}\n".encode())
        stdout, stderr = login.communicate()
    os.close(keyboard)
    os.close(terminal)
    assert stdout == f"Signed in as {email} (free plan)\n"
    assert stderr.count("Enter code") == 3
    assert "4 left" in stderr
    assert "--email" in sandbox.strix("account", "login", status=None).stderr


def test_a_lost_machine_gives_up_its_place_and_a_new_plan_shows_at_once(relay, sandbox):
    email = relay.new_email()
    relay.sign_in_hub(sandbox, email)
    relay.sign_in_node(sandbox, email)
    hub, node = sandbox.json("account", "devices")["devices"]
    assert (hub["thisDevice"], node["thisDevice"]) == (True, False)
    assert node["deviceId"] in sandbox.strix("account", "devices").stdout
    sandbox.strix("account", "devices", "remove", node["deviceId"][:8])
    relay.accounts("set-plan", email, "team")
    status = sandbox.call("account_status")
    assert (status["devices"], status["plan"], status["deviceLimit"]) == (1, "team", None)

    relay.accounts("revoke", hub["deviceId"])
    done = sandbox.strix("account", "status")
    assert "Not signed in" in done.stdout
    assert "revoked" in done.stderr


def test_an_agent_signs_in_and_out_and_never_sees_the_token(relay, sandbox):
    agent, email = McpClient(sandbox), relay.new_email()
    assert agent.call("account_login", step="request", email=email, relay=relay.url)["sent"]
    assert "code_required" in str(agent.attempt("account_login", step="verify", email=email))
    seen = agent.attempt("account_login", step="verify", email=email, code=relay.code_for(email))
    assert seen["structuredContent"] == agent.call("account_status")
    assert seen["structuredContent"]["email"] == email
    assert json.loads((sandbox.strix_home / "account.json").read_text())["token"] not in str(seen)
    assert agent.call("account_logout")["signedIn"] is False
    assert [
        row["devices"] for row in relay.accounts("list")["accounts"] if row["email"] == email
    ] == [[]]


def test_a_script_does_the_same_with_typed_results(relay, sandbox):
    email = relay.new_email()
    with sandbox.library() as hub:
        assert not hub.request_code(email, relay=relay.url).by_mail
        assert hub.login(email, relay.code_for(email)).device_limit == 3
        relay.sign_in_node(sandbox, email)
        node = hub.devices().devices[1].device_id
        assert hub.remove_device(node[:8]).device_id == node
        assert hub.account().devices == 1
        assert hub.logout().revoked
        assert not hub.account().signed_in
