"""`agents_diff`: all that changed, and nothing touched."""

import json
import os

import pytest

from strixcore.limits import BASELINE_BYTES
from tests.support.mcp import McpClient
from tests.support.relay import refused
from tests.support.repositories import Checkout, StandIn, snapshot


def test_it_has_committed_staged_loose_and_new_files(node, repo):
    repo.commit({"moved.txt": "1\n2\n3\n", "gone.txt": "x\n", "undone.txt": "same\n"})
    base, agent = repo.at("HEAD"), StandIn(node, cwd=repo, worktree="x")
    agent.commit({"a.txt": "one\n2\nthree\n", "undone.txt": "other\n"})
    agent.git("mv", "moved.txt", "src/moved.txt")
    (agent / "gone.txt").unlink()
    agent.write({"new\t é.txt": "new\n", "empty": "", "logo": b"\0\1", "undone.txt": "same\n"})
    agent.write({"build/ignored": "x"})
    (agent / "link").symlink_to("/etc/passwd")
    Checkout.new(agent / "inner", {"x": ""})
    repo.commit({"upstream.txt": ""})
    diff = agent.diff()
    assert (diff.base, diff.branch, diff.truncated, diff.hint) == (base, "x", False, None)
    assert {f.path: (f.change, f.added, f.removed, f.old_path) for f in diff.files} == {
        "a.txt": ("modified", 2, 1, None),
        "src/moved.txt": ("renamed", 0, 0, "moved.txt"),
        "gone.txt": ("deleted", 0, 1, None),
        "new\t é.txt": ("added", 1, 0, None),
        "empty": ("added", 0, 0, None),
        "logo": ("added", None, None, None),
        "link": ("added", 1, 0, None),
        "inner/": ("added", None, None, None),
    }
    assert "-two\n+2\n+three\n" in diff.text
    assert "+/etc/passwd" in diff.text
    assert agent.diff(stat=True).text is None
    assert (
        list(agent.changes(path="a.txt")) == list(agent.changes(path=agent / "a.txt")) == ["a.txt"]
    )
    with refused("bad_path"):
        agent.diff(path="../elsewhere")


def test_without_a_worktree_the_users_earlier_work_is_not_the_agents(node, repo):
    repo.write({"a.txt": "one\ntwo\nmine\n", "notes.txt": "mine\n", "draft.txt": "mine\n"})
    (repo / "src/b.txt").unlink()
    with open(repo / "huge", "wb") as file:
        file.truncate(BASELINE_BYTES + 1)
    base, agent = repo.at("HEAD"), StandIn(node, cwd=repo / "src")
    assert agent.changes() == {}
    repo.commit({"a.txt": "one\ntwo\nmine\nagent\n"})
    repo.write({"draft.txt": "mine\nagent\n", "new.txt": ""})
    diff = agent.diff()
    assert (diff.base, diff.branch) == (base, "main")
    assert [(f.path, f.change, f.added) for f in diff.files] == [
        *(("a.txt", "modified", 1), ("draft.txt", "modified", 1), ("new.txt", "added", 0))
    ]
    assert "+mine" not in diff.text
    os.truncate(repo / "huge", BASELINE_BYTES + 2)
    assert "huge" in agent.changes()


def test_in_the_middle_of_a_merge_and_with_files_of_a_new_kind(local, repo):
    agent = StandIn(local, cwd=repo, worktree="x")
    repo.commit({"a.txt": "theirs\n"})
    agent.commit({"a.txt": "ours\n"})
    with pytest.raises(AssertionError):
        agent.git("merge", "main")
    (agent / ".gitignore").unlink()
    (agent / ".gitignore").symlink_to("a.txt")
    (agent / "src/b.txt").unlink()
    agent.write({"src/b.txt/inner": "a folder now"})
    assert agent.changes() == {
        ".gitignore": "modified",
        "a.txt": "modified",
        "src/b.txt": "deleted",
        "src/b.txt/inner": "added",
    }
    assert "+<<<<<<<" in agent.diff().text
    with refused("cannot_commit"):
        agent.fetch(repo, commit=True)


def test_a_repository_with_no_commit_and_a_folder_that_is_none(local, tmp_path):
    empty = Checkout.new(tmp_path / "empty")
    agent = StandIn(local, cwd=empty)
    empty.commit({"first.txt": "1\n"})
    assert (agent.diff().base, agent.changes()) == (None, {"first.txt": "added"})
    with refused("not_a_repository"):
        StandIn(local, cwd=tmp_path).diff()


def test_an_agent_started_by_hand_is_measured_from_its_sessions_start(local, repo):
    session = local.spawn("cat", cwd=repo)
    repo.write({"new.txt": ""})
    diff = local.library.diff_agent(session.uuid)
    assert ([f.path for f in diff.files], diff.base) == (["new.txt"], repo.at("HEAD"))
    assert "not seen" in diff.hint


@pytest.mark.parametrize("worktree", ["x", None])
def test_it_changes_nothing_and_runs_nothing_of_the_repositorys(local, repo, tmp_path, worktree):
    sub = Checkout.new(tmp_path / "sub", {"s.txt": "s\n", ".gitattributes": "* filter=inner\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", sub, "sub")
    repo.commit({".gitattributes": "*.txt filter=a=b diff=odd\n*.md filter=long\n", "empty": ""})
    agent = StandIn(local, cwd=repo, worktree=worktree)
    agent.write({"a.txt": "changed\n", "new.txt": "b\n", "new.md": "", "sub/s.txt": "t\n"})
    os.utime(agent / ".gitignore", (1, 1))
    trap = Checkout(tmp_path).script("trap", f"echo $0 $* >> {tmp_path}/ran; cat")
    for hook in ("post-index-change", "reference-transaction", "pre-auto-gc"):
        repo.script(f".git/hooks/{hook}", f"{trap} {hook}")
    programs = ("filter.a=b.clean", "filter.a=b.smudge", "filter.long.process", "core.fsmonitor")
    for key in (*programs, "diff.external", "diff.odd.textconv", "diff.odd.command", "core.pager"):
        repo.git("config", key, trap)
    for key in ("filter.a=b.required", "core.splitIndex", "diff.noprefix", "core.untrackedCache"):
        repo.git("config", key, "true")
    repo.git("config", "color.ui", "always")
    Checkout(repo / "sub").git("config", "filter.inner.clean", trap)
    before = snapshot(repo), snapshot(agent)
    diff = agent.diff()
    assert [file.path for file in diff.files] == ["a.txt", "new.md", "new.txt"]
    assert "+++ b/a.txt\n@@ -1,2 +1 @@\n-one\n-two\n+changed\n" in diff.text
    assert (snapshot(repo), snapshot(agent)) == before
    assert not (tmp_path / "ran").exists()


def test_a_filtered_file_that_nobody_touched_is_not_a_change(local, repo):
    repo.git("config", "filter.case.clean", "tr a-z A-Z")
    repo.git("config", "filter.case.smudge", "tr A-Z a-z")
    repo.commit({".gitattributes": "*.dat filter=case\n", "one.dat": "abc\n", "two.dat": "abc\n"})
    agent = StandIn(local, cwd=repo, worktree="x")
    agent.write({"two.dat": "xyz\n"})
    assert agent.changes() == {"two.dat": "modified"}


def test_an_edit_that_git_was_told_to_overlook_still_shows(local, repo):
    agent = StandIn(local, cwd=repo, worktree="x")
    agent.git("update-index", "--assume-unchanged", "a.txt")
    agent.git("update-index", "--skip-worktree", "src/b.txt", ".gitignore")
    (agent / ".gitignore").unlink()
    agent.write({"a.txt": "hidden", "src/b.txt": "hidden"})
    assert agent.changes() == {"a.txt": "modified", "src/b.txt": "modified"}
    with refused("uncommitted_work"):
        agent.remove()


def test_over_mcp_it_is_short_and_never_for_a_read_only_token(local, repo):
    agent = StandIn(local, cwd=repo, worktree="x")
    agent.write({"long.txt": "a line\n" * 100_000, os.fsdecode(b"caf\xe9"): b"caf\xe9\n"})
    client = McpClient(local.hub)
    diff = client.call("agents_diff", uuid=agent.uuid)
    assert (diff["truncated"], diff["files"][1]["added"]) == (True, 100_000)
    assert 15_000 < len(diff["text"]) <= 16_000
    assert (diff["files"][0]["path"], "+caf\ufffd\n" in diff["text"]) == ("caf\ufffd", True)
    [tool] = [tool for tool in client.tools() if tool["name"] == "agents_diff"]
    assert len(json.dumps(tool, separators=(",", ":"))) <= 450
    viewer = McpClient(local.hub, local.hub.call("tokens_add", name="v", readOnly=True)["token"])
    assert "read_only" in viewer.failure("agents_diff", uuid=agent.uuid)


def test_the_command_prints_a_patch_that_applies(local, repo):
    agent = StandIn(local, cwd=repo, worktree="x", name="patcher")
    files = {"a.txt": b"one\r\n\x1b[2J\xe9", "src/new.txt": b"\tnew\n"}
    agent.write(files)
    repo.write({"../patch": local.hub.strix("agents", "diff", "patcher", text=False).stdout})
    repo.git("apply", "--whitespace=nowarn", "../patch")
    assert {name: (repo / name).read_bytes() for name in files} == files
    stat = local.hub.strix("agents", "diff", "patcher", "--stat").stdout
    assert stat.split("\n")[2].split() == ["added", "+1", "-0", "src/new.txt"]
