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


@pytest.mark.parametrize("by", ["strix", "ssh"])
def test_another_hub_on_the_same_account_does_not_get_it(key, tmp_path, by):
    with Fleet(tmp_path) as ours, Fleet(tmp_path / "other") as theirs, agent_with(key) as agent:
        node = ours.new_node("web")
        theirs.pair_over_ssh(node)
        stand_in = node.stand_in_for_ssh()
        copy = stand_in.with_name("ours.ssh")
        brought = f"SSH_AUTH_SOCK={agent['SSH_AUTH_SOCK']} " if by == "ssh" else ""
        copy.write_text(stand_in.read_text().replace("env -i ", f"env -i {brought}"))
        copy.chmod(0o755)
        ours.hub.strix("nodes", "add", "web", "--ssh", "web", "--ssh-command", copy)
        if by == "strix":
            ours.hub.strix("nodes", "set", "web", "--forward-agent", env=ours.hub.env | agent)
        # `strix` there shows the node its session's agent.
        assert (
            ours.run(node, "ssh-add -l; strix run -- ssh-add -l")["text"].count("owners-key") == 2
        )
        assert "owners-key" not in theirs.run(node, "ssh-add -l; strix run -- ssh-add -l")["text"]
