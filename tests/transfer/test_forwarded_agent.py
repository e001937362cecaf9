"""The owner's ssh agent, in one hub's sessions on a node."""

import contextlib
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.sshd import Sshd


@contextlib.contextmanager
def agent_with(key):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "agent")
        command = [need("ssh-agent"), "-D", "-a", path]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as agent:
            try:
                eventually(path.exists)
                env = {"SSH_AUTH_SOCK": str(path)}
                eventually(
                    lambda: not subprocess.run([need("ssh-add"), "-q", key], env=env).returncode
                )
                yield env
            finally:
                agent.terminate()


@pytest.fixture
def key(tmp_path):
    keygen = [need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "owners-key", "-f"]
    subprocess.run([*keygen, tmp_path / "key"], check=True)
    return tmp_path / "key"


@contextlib.contextmanager
def forwarding(box, node, agent):
    box.strix("nodes", "set", node, "--forward-agent", env=box.env | agent)
    try:
        yield
    finally:
        assert not box.json("nodes", "set", node, "--no-forward-agent")["forwardAgent"]


def test_a_relay_node_pushes_to_a_real_sshd_with_the_hubs_agent(fleet, tmp_path):
    node, git = fleet.nodes["relayed"], need("git")
    subprocess.run([git, "init", "-q", "--bare", tmp_path / "origin"], check=True)
    with Sshd(tmp_path / "ssh", {"HOME": str(tmp_path)}) as sshd, agent_with(sshd.key) as agent:
        sshd.key.unlink()
        push = (
            f"cd {tmp_path} && git init -q work && cd work && "
            "git -c user.name=T -c user.email=t@example.org commit -qm pushed --allow-empty && "
            f"git -c core.sshCommand={shlex.quote(sshd.ssh_command)} "
            f"push -q direct:{tmp_path}/origin HEAD:refs/heads/main"
        )
        fleet.hub.strix("nodes", "list", env=fleet.hub.env | agent)
        assert "Permission denied" in fleet.run(node, push)["text"]
        with forwarding(fleet.hub, "relayed", agent):
            ran = fleet.run(node, push)
            assert ran["exitCode"] == 0, ran["text"]
    log = [git, "-C", tmp_path / "origin", "log", "-1", "--format=%s", "main"]
    assert subprocess.check_output(log, text=True) == "pushed\n"


def test_it_works_in_a_shell_that_was_open_before_and_only_lists_and_signs(fleet, hub, key):
    node = fleet.nodes["byssh"]
    with agent_with(key) as agent, hub.spawn(node="byssh", cwd="/") as shell:

        def has_key():
            return "owners-key" in shell.run("ssh-add -l").text

        shell.wait(timeout=60)
        assert not has_key()
        with forwarding(fleet.hub, "byssh", agent):
            assert has_key()
            assert shell.run("ssh-add -D").exit_code == 1
            assert has_key()
            node.drop_link()
            node.kill_strixd()
            fleet.hub.kill()
            fleet.hub.connect().close()
            fleet.await_online(node)
            eventually(has_key)
        assert not has_key()


def test_another_hub_on_the_same_account_gets_neither_ours_nor_the_one_from_ssh(key, tmp_path):
    def times_seen(fleet):
        # `strix` there shows the node its session's agent.
        return fleet.run(node, "strix run -- ssh-add -l; ssh-add -l")["text"].count("owners-key")

    with Fleet(tmp_path) as ours, Fleet(tmp_path / "other") as theirs, agent_with(key) as agent:
        node = ours.new_node("web")
        theirs.pair_over_ssh(node)
        with forwarding(theirs.hub, "web", agent):
            stand_in = node.stand_in_for_ssh().read_text()
            (ssh := tmp_path / "ours.ssh").write_text(stand_in)
            ssh.chmod(0o755)
            ours.hub.strix("nodes", "add", "web", "--ssh", "web", "--ssh-command", ssh)
            assert (times_seen(theirs), times_seen(ours)) == (2, 0)
        # As `ForwardAgent yes` does.
        brought = f"env -i SSH_AUTH_SOCK={agent['SSH_AUTH_SOCK']} "
        ssh.write_text(stand_in.replace("env -i ", brought))
        node.drop_link()
        for fleet in (ours, theirs):
            fleet.await_online(node)
        # The hub may list the old link as online for a moment.
        eventually(lambda: times_seen(ours) == 2)
        assert times_seen(theirs) == 0
