"""Installing and updating nodes from the hub."""

import json
import shutil
from pathlib import Path

from strixcore import __version__
from tests.support.bare import RunningBuild
from tests.support.relay import Relay
from tests.support.sandbox import BIN
from tests.support.sshd import Sshd


def test_add_installs_strixd_over_real_ssh_where_there_is_only_python(bare, fleet, tmp_path):
    with Sshd(tmp_path / "sshd", bare.env) as sshd:
        add = ("nodes", "add", "bare", "--ssh", "direct", "--ssh-command", sshd.ssh_command)
        assert "pass --yes" in fleet.hub.strix(*add, status=2).stderr
        assert not (bare.home / ".local").exists()

        done = fleet.hub.strix(*add, "--yes", "--json")
        added = json.loads(done.stdout)
        assert (added["online"], added["version"]) == (True, __version__)
        assert "runs detached" in done.stderr
        ran = fleet.hub.call("sessions_run", nodeId="bare", command="pwd")["results"][0]
        assert ran["text"].strip() == str(bare.home)
        assert "strix nodes update" in bare.strixd("update", status=2).stderr
        assert "up to date" in fleet.hub.strix("nodes", "update", "bare").stdout


def test_a_machine_without_python_is_told_so(bare, fleet, tmp_path):
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("sh", "cat", "mktemp", "rm"):
        (tools / name).symlink_to(shutil.which(name))
    bare.env |= {"PATH": str(tools), "TMPDIR": str(bare.home)}
    add = ("nodes", "add", "bare", "--ssh", "bare", "--ssh-command", bare.stand_in_for_ssh())
    assert "needs Python 3.11 or later" in fleet.hub.strix(*add, "--yes", status=1).stderr
    assert list(bare.home.iterdir()) == []


def test_update_all_reaches_a_relayed_node_under_a_build_and_reports_an_absent_one(
    bare, fleet, releases, tmp_path
):
    with Relay(tmp_path / "relay") as relay:
        bare.run("tar", "xzf", releases.later(tmp_path, "0.0.1"))
        relay.sign_in_node(bare, fleet.sign_in(relay))
        bare.run("./strixd", "--init")
        fleet.pair_with_code(bare)
        away = fleet.add_node("away")
        build = RunningBuild(fleet.hub, bare)
        with away.unreachable():
            fleet.await_online(away, False)
            results = fleet.hub.json("nodes", "update", "--all", status=1)["nodes"]
        by_name = {result["name"]: result for result in results}
        assert (by_name["bare"]["was"], by_name["bare"]["error"]) == ("0.0.1", None)
        assert "Network is unreachable" in by_name["away"]["error"]["message"]
        assert fleet.view(bare)["version"] == __version__
        assert "MANPAGER" not in (Path(f"/proc/{bare.status()['pid']}/environ")).read_text()
        build.finish()


def test_update_mends_an_ssh_node_whose_strixd_no_longer_starts(node, fleet):
    program = node.home / ".local/bin/strixd"
    program.parent.mkdir(parents=True)
    shutil.copy(BIN / "strixd", program)
    node.env["PATH"] = f"{program.parent}:{node.env['PATH']}"
    fleet.pair_over_ssh(node)
    program.write_text("#!/bin/sh\necho 'No module named strix_frontends.cli' >&2; exit 1\n")
    node.kill_strixd()
    fleet.await_online(node, False)
    fleet.hub.strix("nodes", "update", "web")
    assert fleet.view(node)["online"]


def test_update_wants_one_known_node_or_all(shared):
    assert "--all" in shared.strix("nodes", "update", status=2).stderr
    assert "no node is called 'web'" in shared.strix("nodes", "update", "web", status=1).stderr
    assert shared.json("nodes", "update", "--all") == {"nodes": []}
