"""Syncs through real daemons: with the tools, the command and the library."""

import os
import sys

import pytest

from strixcore import BadRequest, Unavailable, limits
from tests.support.mcp import McpClient
from tests.support.trees import describe, drafts, write_noise, write_tree
from tests.transfer.test_sync_rules import contents, git

PROJECT = {
    ".gitignore": b"__pycache__/\n.env\nnode_modules/\n",
    ".env": b"ON=laptop\n",
    "node_modules/big.js": b"ignored",
    "sums.py": b"def add(a, b):\r\n    return a - b\r\n",
    "test_sums.py": (
        b"import unittest\nfrom sums import add\n\n\nclass Sums(unittest.TestCase):\n"
        b"    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
    ),
}


def test_an_agent_mends_a_project_on_a_node_at_one_call_a_step(shared_fleet, tmp_path):
    project = write_tree(tmp_path / "project", PROJECT)
    git(project, "init")
    git(project, "add", ".")
    git(project, "commit", "-m", "Start")
    copy = write_tree(shared_fleet.nodes["web"].home / "sums", {".env": b"ON=node\n"})
    agent = McpClient(shared_fleet.hub)
    here, there = {"path": str(project)}, {"nodeId": "web", "path": "sums"}
    file = {"nodeId": "web", "path": "sums/sums.py"}

    def run_tests():
        command = f"{sys.executable} -B -m unittest"
        return agent.call("sessions_run", command=command, nodeId="web", cwd="~/sums")["results"][0]

    out = agent.call("files_sync", **{"from": here, "to": there})
    assert (out["done"], out["changed"]) == (True, [".gitignore", "sums.py", "test_sums.py"])
    assert "-1 != 5" in run_tests()["text"]
    assert agent.call("files_read", **file, offset=2)["text"] == "    return a - b\r\n"
    assert agent.call("files_edit", **file, old="a - b\n", new="a + b\n")["replaced"] == 1
    assert run_tests()["exitCode"] == 0
    back = agent.call("files_sync", **{"from": there, "to": here})
    assert (back["changed"], back["deleted"], back["conflicts"]) == (["sums.py"], [], [])
    assert (back["files"], back["skipped"], "hint" in back) == (3, 2, False)
    assert contents(project) == PROJECT | {"sums.py": PROJECT["sums.py"].replace(b"-", b"+")}
    assert sorted(os.listdir(copy)) == [".env", ".gitignore", "sums.py", "test_sums.py"]
    assert (copy / ".env").read_bytes() == b"ON=node\n"


def test_the_command_names_what_it_does_and_exits_with_1_for_a_conflict(shared, tmp_path):
    def sync(*flags, status=0):
        return shared.strix("sync", ".", "../b", *flags, cwd=a, status=status).stdout.splitlines()

    a = write_tree(tmp_path / "a", dict.fromkeys(["one", "two", "x.log"], b"1"))
    assert sync("--exclude", "*.log", "--dry-run")[:2] == ["changed  one", "changed  two"]
    assert not (tmp_path / "b").exists()
    assert sync()[-1] == "3 changed, 0 deleted, 0 in conflict."
    write_tree(tmp_path, {"a/one": b"2", "b/one": b"3"})
    (a / "two").unlink()
    assert sync(status=1)[:2] == ["deleted  two", "conflict one"]
    assert sync("--force")[0] == "changed  one"
    assert sync() == ["Nothing has changed."]


def test_bad_places_are_refused_and_long_lists_are_short_for_an_agent(local, tmp_path):
    a = write_tree(tmp_path / "a", {f"{n}": b"" for n in range(limits.SYNC_NAMED_PATHS + 1)})
    for source, target, said in [(a, a / "in", "into_itself"), (a / "1", tmp_path, "not_a_folder")]:
        with pytest.raises(BadRequest, match=said):
            local.library.sync(source, target)
    ends = {"from": {"path": str(a)}, "to": {"path": str(tmp_path / "b")}}
    told = McpClient(local.hub).call("files_sync", **ends)
    assert (len(told["changed"]), "51 changed" in told["hint"]) == (limits.SYNC_NAMED_PATHS, True)
    assert len(local.library.await_sync(told["id"]).changed) == 51


def test_a_sync_between_nodes_goes_on_after_a_drop(fleet, hub, tmp_path):
    a = write_tree(tmp_path / "a", {f"{n}/file": b"%d" % n for n in range(20)})
    write_noise(a / "large", 24)
    with fleet.gate.shut_after(12 * 2**20) as shut:
        started = hub.sync(f"byssh:{a}", f"relayed:{tmp_path}/b", timeout=0)
        shut()
        fleet.proxy.cut()
    done = hub.await_sync(started.id)
    assert (len(done.changed), done.conflicts, drafts(tmp_path / "b")) == (21, [], [])
    assert describe(tmp_path / "b") == describe(a)
    assert hub.sync(f"relayed:{tmp_path}/b", f"byssh:{a}").skipped == 21


def test_an_old_node_says_to_update(old_node, tmp_path):
    with pytest.raises(Unavailable, match="strix nodes update"):
        old_node.library.sync(write_tree(tmp_path / "a", {"file": b""}), "old:copy")
