"""What a session inherits: its login and its own caller, and nothing of the daemon's launcher."""

import contextlib
import json
import os
import subprocess
import sys
import tomllib

import pytest

from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.sandbox import BIN
from tests.support.shells import SHELLS, furnish, shell_path
from tests.support.sshd import Sshd
from tests.support.stdio_client import StdioClient

ODD = "umask 000; ulimit -Sn 77; ulimit -St 9999; export AWS_PROFILE=prod PATH=/leak:$PATH"
SHOW = "sh -c 'echo \"<$AWS_PROFILE $(umask) $(ulimit -n) $(ulimit -t) $PATH>\"'"


def typed(box, line, **options):
    """The output of a line that a person types."""
    options = {"env": box.env, "cwd": box.home, "stdin": subprocess.DEVNULL, **options}
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True, **options)
    assert done.returncode == 0, done
    return done.stdout


def run(box, command, *flags, **variables):
    return box.strix("run", *flags, "--", command, env=box.env | variables).stdout


def everywhere(box, command, *flags, **variables):
    """The last line of its output on pipes, in a run's terminal, and in a shell."""
    env = box.env | variables
    shell = box.json("sessions", "spawn", "--cwd", "/", *flags, "--cmd", command, env=env)
    texts = [
        run(box, command, *flags, **variables),
        box.json("run", *flags, "--", command, env=env)["results"][0]["text"],
        box.call("sessions_wait", uuid=shell["uuid"], cursor=0, timeoutMs=30_000)["text"],
    ]
    return [text.splitlines()[-1] for text in texts]


def test_whoever_starts_the_hub_leaves_nothing_in_sessions(sandbox, shared):
    typed(sandbox, f"{ODD}; TZ=Asia/Tokyo strix sessions list")
    assert everywhere(sandbox, SHOW) == everywhere(shared, SHOW)
    assert run(sandbox, "echo $TZ") == "Asia/Tokyo\n"


def test_a_daemon_that_is_run_on_purpose_keeps_what_it_was_given(sandbox):
    typed(sandbox, f"{ODD}; strixd run --detach")
    script = (
        "import sys; from strixcore.client.connection import Connection;"
        "what = {'command': sys.argv[2], 'waitMs': 30000, 'maxChars': 999};"
        "print(Connection(sys.argv[1]).call('sessions_begin', {'what': what})['text'])"
    )
    command = [sys.executable, "-c", script, sandbox.strix_home / "daemon.sock", SHOW]
    text = subprocess.check_output(command, env={}, text=True)
    assert text.startswith("<prod 0000 77 9999 ")
    assert "/leak:" in text


def test_doctor_names_an_inherited_nice_and_hard_limit(sandbox):
    typed(sandbox, "ulimit -n 200; nice -n 7 strix sessions list")
    checks = sandbox.json("doctor", status=None)["checks"]
    (found,) = (each for each in checks if each["name"] == "limits")
    assert found["status"] == "warn"
    assert f"nice {os.nice(0) + 7}" in found["detail"]
    assert "200" in found["detail"]


@pytest.mark.parametrize("name", SHELLS)
def test_env_beats_the_caller_who_beats_the_login_with_its_umask_and_limits(sandbox, name):
    exports = "export A=login B=login C=login"
    furnish(sandbox.home, name, f"{exports}; umask 077; ulimit -Sn 333")
    (sandbox.home / ".profile").write_text("export ENV=~/.shrc")
    (sandbox.home / ".zshenv").write_text(exports)
    sandbox.env["SHELL"] = shell_path(name)
    sandbox.strix("hub", "start")
    show = "sh -c 'echo \"$A|$B|$C|$TMUX$CLAUDECODE|${PATH%%:*} $(umask) $(ulimit -n)\"'"
    caller = {"A": "caller", "B": "it's $mine", "TMUX": "x", "CLAUDECODE": "1"}
    path = f"/venv/bin:{sandbox.env['PATH']}"
    shown = everywhere(sandbox, show, "--env", "A=env", PATH=path, **caller)
    assert shown == ["env|it's $mine|login||/venv/bin 0077 333"] * 3


def test_a_callers_variables_are_not_stored_and_stay_on_this_machine(shared_fleet):
    hub, node = shared_fleet.hub, shared_fleet.nodes["web"]
    test = 'echo "${#KEPT_HERE}"'
    assert everywhere(hub, test, KEPT_HERE="s3cr3t-value") == ["12"] * 3
    assert everywhere(hub, test, "--node", "web", KEPT_HERE="s3cr3t-value") == ["0"] * 3
    assert run(hub, test) == "0\n"
    for path in [*hub.strix_home.rglob("*"), *node.strix_home.rglob("*")]:
        assert not path.is_file() or b"s3cr3t-value" not in path.read_bytes(), path


def test_the_library_adds_its_callers_variables_as_they_are_at_the_call(shared):
    shared.strix("hub", "start")
    script = (
        "import os, strixcore; hub = strixcore.connect(); os.environb[b'LATE'] = b'\\xff';"
        "print(hub.run('printf %s $LATE | od -An -tx1').text.strip())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=shared.env) == b"ff\n"


def test_strix_mcp_adds_only_its_path_and_what_the_login_lacks(sandbox):
    # System folders that a login lacks would come last, and only root's has these.
    path = "$PATH:/usr/local/sbin:/usr/sbin:/sbin:/login/bin"
    (sandbox.home / ".profile").write_text(f"export TOKEN=new PATH={path}")
    sandbox.strix("hub", "start")
    sandbox.env |= {"TOKEN": "old", "EXTRA": "mine", "PATH": f"/venv/bin:{BIN}"}
    show = 'echo "$TOKEN $EXTRA ${PATH%%:*} ${PATH##*:}"'
    with StdioClient(sandbox, "strix", "mcp") as tools:
        ran = tools.call("sessions_run", command=show)["results"][0]
        shell = tools.call("sessions_spawn", cwd="~", execCmd=show)
        for result in (ran, tools.call("sessions_wait", uuid=shell["uuid"], cursor=0)):
            assert result["text"].endswith("new mine /venv/bin /login/bin\n")


def test_a_run_waits_for_a_slow_login_and_sees_a_sourced_file_change(sandbox):
    (sandbox.home / ".bashrc").write_text("[ -e ~/ran ] || sleep 4.2; : >~/ran; . ~/.secrets")
    for value in ("one", "two"):
        (sandbox.home / ".secrets").write_text(f"export KEY={value}")
        assert run(sandbox, "echo $KEY") == f"{value}\n"


def test_a_local_spawn_takes_a_folder_under_the_home(sandbox):
    (sandbox.home / "x").mkdir()
    assert sandbox.call("sessions_spawn", cwd="~/x", execCmd="true")["cwd"] == f"{sandbox.home}/x"


@pytest.fixture
def agent(tmp_path):
    """Starts an ssh agent with one key, whose comment is `name`."""
    with contextlib.ExitStack() as stack:

        def agent(name):
            path, key = tmp_path / name, tmp_path / f"{name}.key"
            process = subprocess.Popen([need("ssh-agent"), "-Da", path], stdout=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            keygen = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", key]
            subprocess.run(keygen, check=True)
            process.env = {"SSH_AUTH_SOCK": str(path)}
            eventually(path.exists)
            subprocess.run([need("ssh-add"), "-q", key], env=process.env, check=True)
            return process

        yield agent


KEY_NAME = "ssh-add -l | cut -d' ' -f3"


def key_in(box, shell):
    return box.call("sessions_run", uuid=shell, command=KEY_NAME)["results"][0]["text"].strip()


def open_shell(box, *flags, **variables):
    uuid = box.json("sessions", "spawn", "--cwd", "/", *flags, env=box.env | variables)["uuid"]
    assert box.call("sessions_wait", uuid=uuid, timeoutMs=30_000)["reason"] == "prompt"
    return uuid


def test_a_session_has_its_callers_agent_until_that_dies_and_then_the_newest(sandbox, agent):
    without = open_shell(sandbox)
    first, second = agent("first"), agent("second")
    own = open_shell(sandbox, **first.env)
    assert run(sandbox, KEY_NAME, **second.env) == "second\n"
    assert (key_in(sandbox, own), key_in(sandbox, without)) == ("first", "second")
    path = sandbox.call("sessions_run", uuid=own, command="echo $SSH_AUTH_SOCK")["results"][0]
    sandbox.kill()
    assert typed(sandbox, f"SSH_AUTH_SOCK={path['text'].strip()} {KEY_NAME}") == "first\n"
    first.kill()
    first.wait()
    assert key_in(sandbox, own) == "second"


def test_the_logins_agent_comes_before_the_newest(sandbox, agent):
    login, other = agent("login"), agent("other")
    (sandbox.home / ".bashrc").write_text(f"export SSH_AUTH_SOCK={login.env['SSH_AUTH_SOCK']}")
    assert everywhere(sandbox, KEY_NAME, **other.env) == ["other"] * 3
    shell = open_shell(sandbox)
    assert (run(sandbox, KEY_NAME), key_in(sandbox, shell)) == ("login\n", "login")
    assert run(sandbox, KEY_NAME, SSH_AUTH_SOCK=str(sandbox.home / "gone")) == "login\n"
    login.terminate()
    login.wait()
    assert (run(sandbox, KEY_NAME), key_in(sandbox, shell)) == ("other\n", "other")


def test_a_node_that_ssh_starts_leaks_nothing_and_follows_the_forwarded_agent(tmp_path, agent):
    with Fleet(tmp_path / "fleet") as fleet:
        hub, web = fleet.hub, fleet.new_node("web")
        hub.env |= agent("mine").env
        with Sshd(tmp_path / "sshd", {**web.env, "AWS_PROFILE": "prod"}) as sshd:
            ssh = f"{sshd.ssh_command} -o ForwardAgent=yes"
            strixd = f"umask 000; {BIN}/strixd"
            hub.strix(
                "nodes",
                "add",
                "web",
                "--ssh",
                "direct",
                "--ssh-command",
                ssh,
                "--remote-command",
                strixd,
            )
            assert run(hub, "echo $AWS_PROFILE; umask", "--node", "web") == run(hub, "echo; umask")
            shell = open_shell(hub, "--node", "web")
            assert key_in(hub, shell) == "mine"
            hub.strix("hub", "restart")
            eventually(lambda: hub.json("nodes", "list")["nodes"][0]["online"])
            assert (key_in(hub, shell), run(hub, KEY_NAME, "--node", "web")) == ("mine", "mine\n")


def test_register_asks_codex_and_gemini_to_pass_on_what_the_hub_needs(sandbox):
    codex, gemini = sandbox.home / ".codex/config.toml", sandbox.home / ".gemini/settings.json"
    for path in (codex, gemini):
        path.parent.mkdir()
    codex.write_text('[mcp_servers.strix]\ncommand = "strix"\nargs = ["mcp"]\nenv_vars = ["A"]\n')
    entry = {"command": "strix", "args": ["mcp"], "env": {"A": "1"}}
    gemini.write_text(json.dumps({"mcpServers": {"strix": entry}}))
    sandbox.strix("register", "--agent", "codex", "--agent", "gemini")
    names = {"A", "SSH_AUTH_SOCK", "HTTPS_PROXY", "SSL_CERT_FILE"}
    assert names <= set(tomllib.loads(codex.read_text())["mcp_servers"]["strix"]["env_vars"])
    assert names <= set(json.loads(gemini.read_text())["mcpServers"]["strix"]["env"])
