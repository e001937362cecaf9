"""`worktree`, `base` and `repo` of `agents_start`."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from strixcore.engine.worktrees.changes import load_baseline
from strixcore.engine.worktrees.records import Worktrees
from tests.support.conditions import eventually
from tests.support.mcp import McpClient
from tests.support.relay import refused
from tests.support.repositories import Checkout, StandIn, snapshot, stand_in_path

FIXTURE = Path(__file__).parents[2] / "fixtures/worktrees-1"


@pytest.mark.parametrize(("where", "source"), [("local", "cwd"), ("node", "repo")])
def test_five_agents_share_a_repository(request, repo, where, source):
    machine = request.getfixturevalue(where)
    with ThreadPoolExecutor(5) as pool:
        agents = list(pool.map(lambda n: StandIn(machine, worktree=n, **{source: repo}), "vwxyz"))
    for agent, name in zip(agents, "vwxyz", strict=True):
        assert agent.git("branch", "--show-current") == agent.turn["branch"] == name
        assert agent.session()["cwd"] == str(agent)
        agent.write({"a.txt": name})
    assert [(agent / "a.txt").read_text() for agent in agents] == list("vwxyz")
    assert repo.git("status", "--porcelain", "--branch") == "## main"


def test_it_starts_from_base_in_the_same_subfolder(machine, repo):
    first = repo.at("HEAD")
    repo.git("tag", "-am", "One", "v1")
    repo.commit({"later.txt": ""})
    source = "repo" if machine.node else "cwd"
    agent = StandIn(machine, worktree="fix/login", base="v1", **{source: repo / "src"})
    assert (agent.at("HEAD"), agent.session()["cwd"]) == (first, str(agent / "src"))


def test_a_branch_that_exists_is_continued_and_never_reset(local, repo):
    repo.git("branch", "old")
    old, _ = repo.at("old"), repo.commit({"later.txt": ""})
    with refused("branch_exists"):
        StandIn(local, cwd=repo, worktree="old", base="main")
    assert StandIn(local, cwd=repo, worktree="old").at("HEAD") == old


def test_each_mistake_gets_its_own_error_and_leaves_nothing(machine, repo, tmp_path):
    source = "repo" if machine.node else "cwd"
    empty, before = Checkout.new(tmp_path / "empty"), machine.library.worktrees()
    mistakes = [
        ("not_a_repository", {source: tmp_path}),
        ("no_commit", {source: empty}),
        *(("bad_base", {"base": base}) for base in ("nope", "--all", "HEAD:a.txt", "@{u}")),
        *(("bad_branch", {"worktree": name}) for name in ("a b", "-f", "HEAD", "../x", "a\0")),
    ]
    for code, arguments in mistakes:
        with refused(code):
            StandIn(machine, **{source: repo, "worktree": "new", **arguments})
    with refused("branch_in_use"):
        StandIn(machine, cwd=repo, worktree="main")
    with refused("bad_argument"):
        StandIn(machine, cwd=repo, base="main")
    assert (repo.refs(), machine.library.worktrees()) == (["refs/heads/main"], before)


def test_without_git_only_a_worktree_is_refused(local, repo, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "cat").symlink_to(shutil.which("cat"))
    env = {**local.hub.env, "PATH": f"{local.hub.home / 'stand-in'}:{tools}"}
    stand_in_path(local.box)
    start = ("agents", "start", "claude", "--cwd", repo)
    failed = local.hub.json(*start, "--worktree", "x", env=env, status=1)
    assert failed["error"]["code"] == "git_missing"
    assert local.hub.json(*start, env=env)["state"] == "idle"


def test_a_failed_start_takes_back_only_what_it_made(local, repo):
    repo.git("branch", "kept")
    local.spawn("cat", name="taken")
    before = local.library.worktrees()
    for branch in ("kept", "fresh"):
        with refused("name_taken"):
            StandIn(local, cwd=repo, worktree=branch, name="taken")
    repo.script(".git/hooks/post-checkout", "touch litter; echo no licence >&2; exit 3")
    with refused("git_failed") as caught:
        StandIn(local, cwd=repo, worktree="fresh")
    assert "no licence" in caught.value.message
    assert repo.refs() == ["refs/heads/kept", "refs/heads/main"]
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert local.library.worktrees() == before


def test_a_hook_that_leaves_a_program_behind_does_not_hold_up_the_start(local, repo):
    repo.script(".git/hooks/post-checkout", "touch set-up; sleep 1000 &")
    assert (StandIn(local, cwd=repo, worktree="x") / "set-up").exists()


def test_a_start_that_outlasts_its_timeout_still_gives_its_turn(node, repo):
    repo.script(".git/hooks/post-checkout", "sleep 3.2")
    assert StandIn(node, cwd=repo, worktree="x").turn["branch"] == "x"


def test_included_files_are_copied_however_the_list_was_saved(local, repo, tmp_path):
    repo.write({".worktreeinclude": "\ufeff.env\r\n# keys\r\nkeys/\r\n", ".env": "A=1\n"})
    repo.write({"keys/k 1": "k", "build/out": "", "other": ""})
    (repo / ".env").chmod(0o600)
    (tmp_path / "outside").write_text("far")
    (repo / "keys/link").symlink_to("../../outside")
    agent = StandIn(local, cwd=repo, worktree="x")
    assert [(agent / n).read_text() for n in (".env", "keys/k 1", "keys/link")] == [
        *("A=1\n", "k", "far")
    ]
    assert (agent / ".env").stat().st_mode & 0o777 == 0o600
    assert not (agent / "build").exists()
    assert not (agent / "other").exists()
    assert agent.changes() == {}

    repo.write({".worktreeinclude": ".env\n".encode("utf-16")})
    with refused("cannot_include"):
        StandIn(local, cwd=repo, worktree="y")


def test_an_included_file_is_not_written_through_a_link(local, repo, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (repo / "keys").symlink_to(outside)
    repo.git("add", "keys")
    linked = repo.commit({".worktreeinclude": "keys/\n"})
    repo.git("rm", "-q", "keys")
    repo.write({"keys/secret": "s"})
    StandIn(local, cwd=repo, worktree="x", base=linked)
    assert os.listdir(outside) == []


def test_a_node_gets_one_commits_history_and_nothing_else(node, repo):
    repo.commit({".worktreeinclude": ".env\n"})
    repo.git("switch", "-qc", "private")
    private = repo.commit({"private.txt": "private"})
    repo.git("tag", "v1", "main")
    repo.git("switch", "-q", "main")
    repo.git("remote", "add", "origin", "https://user:password@example.invalid/app")
    repo.write({".env": "secret", "a.txt": "not committed"})
    before = snapshot(repo)
    agent = StandIn(node, repo=repo, name="Fix it")
    assert agent.turn["branch"].startswith("strix/Fix-it-")
    assert agent.path.is_relative_to(node.box.strix_home)
    assert (agent.at("HEAD"), (agent / "a.txt").read_text()) == (repo.at("main"), "one\ntwo\n")
    assert not (agent / ".env").exists()
    assert private not in agent.git("cat-file", "--batch-all-objects", "--batch-check")
    assert (agent.git("tag"), agent.git("remote")) == ("", "")
    assert snapshot(repo) == before
    agent.commit({"new.txt": ""})
    assert agent.git("log", "-1", "--format=%an %ae") == "Tester tester@example.com"


def test_a_second_start_sends_only_what_is_new(node, repo):
    repo.commit({"large": os.urandom(2_000_000)})
    store = Path(StandIn(node, repo=repo).git("rev-parse", "--git-common-dir"))
    newest = repo.commit({"small": "s"})
    assert StandIn(node, repo=repo).at("HEAD") == newest
    assert sum(pack.stat().st_size for pack in store.glob("objects/pack/*.pack")) < 2_100_000


@pytest.mark.parametrize("kind", ["shallow", "sha256"])
def test_other_kinds_of_repository_go_there_and_back(node, repo, tmp_path, kind):
    if kind == "shallow":
        repo.commit({"second.txt": ""})
        repo.git("clone", "-q", "--depth=1", f"file://{repo}", tmp_path / "other")
        other = Checkout(tmp_path / "other")
        other.git("config", "include.path", repo / ".git/config")
    else:
        other = Checkout.new(tmp_path / "other", {"a": ""}, "--object-format=sha256")
    agent = StandIn(node, repo=other, worktree="x")
    commit = agent.commit({"new.txt": "new"})
    assert agent.changes() == {"new.txt": "added"}
    assert agent.fetch().commit == other.at("x") == commit
    other.git("fsck", "--strict")


def test_a_token_for_one_node_cannot_send_it_the_hubs_repositories(node, repo):
    token = node.hub.call("tokens_add", name="only-web", nodes=["web"])["token"]
    asked = {"agent": "claude", "nodeId": "web", "repo": str(repo), "worktree": "x"}
    assert "node_not_allowed" in McpClient(node.hub, token).failure("agents_start", **asked)


def test_a_worktree_outlives_a_kill_a_prune_and_both_daemons(worktree_fleet, node, repo):
    agent = StandIn(node, repo=repo, worktree="lasting", name="survivor")
    agent.write({"work.txt": "work\n"})
    node.call("sessions_kill", uuid=agent.uuid)
    node.here("sessions_prune")
    with node.box.unreachable():
        node.box.kill_strixd()
        node.hub.kill()
        assert "lasting" in node.hub.strix("agents", "list").stdout
    eventually(lambda: node.call("nodes_list")["nodes"][0]["online"])
    row = next(r for r in node.hub.strix("agents", "list").stdout.split("\n") if "survivor" in r)
    assert "lasting" in row
    for reference in ("survivor", "lasting", agent.uuid[:8]):
        assert "+work" in node.library.diff_agent(reference).text
    node.library.fetch_agent("survivor", commit=True)
    node.library.remove_agent("survivor")
    assert repo.git("show", "lasting:work.txt") == "work"
    assert "survivor" not in node.hub.strix("agents", "list").stdout


def test_stored_files_of_format_1_open(tmp_path):
    worktrees = Worktrees(tmp_path, shutil.copytree(FIXTURE, tmp_path / "hub"))
    [here], [there] = worktrees.local.by_id.values(), worktrees.remote.by_id.values()
    assert (here.branch, here.path, list(here.included)) == (
        *("fix-login", "/home/me/.strix/worktrees/app/fix-login", [".env"]),
    )
    assert (there.branch, there.repo) == ("tests", "/home/me/app")
    assert load_baseline(FIXTURE).unread == {"data.bin": [90_000_000, 1_798_000_000, 5]}
