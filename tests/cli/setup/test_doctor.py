import os
import shlex
import signal
import subprocess
import time
from types import SimpleNamespace

from strix_frontends.cli.setup import checks
from tests.support.conditions import eventually
from tests.support.relay import Relay


def findings(box, status=0):
    """The worst finding of each name."""
    found = box.json("doctor", status=status)["checks"]
    assert all(each["remedy"] for each in found if each["status"] != "ok")
    order = ["ok", "warn", "fail"].index
    return {each["name"]: each for each in sorted(found, key=lambda each: order(each["status"]))}


def follow(box, finding):
    """Run the first command that a remedy names."""
    subprocess.run(shlex.split(finding["remedy"].split("`")[1]), env=box.env, check=True)


def test_a_new_set_up_is_healthy(sandbox):
    found = findings(sandbox)
    assert set(found) >= {"hub", "keeper", "permissions", "agents", "relay", "clock", "nodes"}
    assert {each["status"] for each in found.values()} == {"ok"}
    assert sandbox.strix("doctor").stdout.startswith("ok    permissions")


def test_its_remedies_mend_open_files_a_wrong_token_and_a_stale_agent(sandbox):
    (sandbox.home / ".codex").mkdir()
    sandbox.strix("register", "--agent", "codex", "--http")
    sandbox.strix("hub", "rotate-token")
    (sandbox.strix_home / "mcp.token").write_text("mcp-stx-" + "a" * 43)
    (sandbox.home / ".codex/config.toml").write_text(
        '[mcp_servers.strix]\ncommand = "/gone/strix"\nargs = ["mcp"]\n'
    )
    sandbox.strix_home.chmod(0o755)
    found = findings(sandbox, status=1)
    failed = [each for each in found.values() if each["status"] == "fail"]
    assert [each["name"] for each in failed] == ["permissions", "mcp", "agents"]
    for each in failed:
        follow(sandbox, each)
    findings(sandbox)


def test_a_hub_that_cannot_start_is_explained_and_the_rest_is_still_checked(sandbox):
    sandbox.env["STRIX_MCP_PORT"] = "many"
    found = findings(sandbox, status=1)
    assert "STRIX_MCP_PORT" in found["hub"]["detail"]
    assert (found["keeper"]["detail"], found["agents"]["status"]) == ("not checked", "ok")


def test_a_stopped_keeper_is_found(sandbox, monkeypatch):
    sandbox.call("sessions_run", command="true")
    monkeypatch.setenv("HOME", str(sandbox.home))
    monkeypatch.setattr(checks, "_PATIENCE_SECONDS", 1)
    os.kill(sandbox.pid("hub/keeper.lock"), signal.SIGSTOP)
    (finding,) = checks.keeper()
    assert (finding.status, finding.detail) == ("fail", "it does not answer")


def test_an_offline_node_is_named_with_its_cause(fleet):
    web = fleet.add_node("web")
    assert findings(fleet.hub)["nodes"]["detail"] == "web is online, by ssh"
    with web.unreachable():
        eventually(lambda: "Network is unreachable" in (fleet.view(web)["lastError"] or ""))
        assert "Network is unreachable" in findings(fleet.hub, status=1)["nodes"]["detail"]


def test_the_relay_and_the_clock(sandbox, tmp_path, monkeypatch):
    with Relay(tmp_path / "relay") as relay:
        relay.sign_in_hub(sandbox, "me@example.com")
        found = findings(sandbox)
        assert (found["relay"]["status"], found["clock"]["status"]) == ("ok", "ok")

        monkeypatch.setenv("HOME", str(sandbox.home))
        monkeypatch.setattr(checks, "time", SimpleNamespace(time=lambda: time.time() - 7300))
        *_, clock = checks.relay()
        assert (clock.status, clock.detail) == ("fail", "2h behind the relay's")
    assert "cannot reach the relay" in findings(sandbox, status=1)["relay"]["detail"]
