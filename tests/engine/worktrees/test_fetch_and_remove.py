"""Work comes home by fast-forward only, and a removal loses none."""

import json
import shutil

from tests.support.conditions import eventually
from tests.support.relay import refused
from tests.support.repositories import Checkout, StandIn, snapshot, stand_in_path


def test_here_fetch_and_remove_from_the_command_line(node, repo):
    def agents(*arguments, **options):
        return node.hub.strix("agents", *arguments, cwd=repo, **options)

    path = "PATH=" + stand_in_path(node.box)["PATH"]
    flags = ("--node", "web", "--here", "--worktree", "fix", "--name", "far", "--env", path)
    agent = Checkout(json.loads(agents("start", "claude", *flags, "--json").stdout)["worktree"])
    commit = agent.commit({"done.txt": "done"})
    agent.write({"loose.txt": "loose"})
    fetched = agents("fetch", "far")
    assert (repo.at("fix"), "1 commit" in fetched.stdout) == (commit, True)
    assert "loose.txt" in fetched.stderr
    assert "loose.txt" in agents("remove", "far", status=1).stderr
    agents("fetch", "far", "--commit", "-m", "Finish")
    assert repo.git("log", "-1", "--format=%s", "--name-only", "fix").split() == [
        *("Finish", "loose.txt")
    ]
    agents("remove", "far")
    assert not agent.path.exists()
    assert node.call("sessions_get", uuid="far")["exited"]
    assert " far " not in f" {agents('list').stdout}".replace("\n", " ")


def test_only_one_branch_arrives(node, repo):
    agent = StandIn(node, repo=repo, worktree="x")
    commit = agent.commit({"new.txt": ""})
    agent.git("tag", "v9")
    agent.git("branch", "main")
    agent.git("switch", "-qc", "aside")
    agent.commit({"aside.txt": ""})
    fetched = agent.fetch()
    assert (fetched.commit, fetched.commits, repo.at("x")) == (commit, 1, commit)
    assert "committed elsewhere" in fetched.hint
    assert repo.refs() == ["refs/heads/main", "refs/heads/x"]
    assert agent.fetch().commits == 0
    with refused("unfetched_commits"):
        agent.remove()


def test_a_node_cannot_choose_the_branch_that_moves(node, repo):
    main, agent = repo.at("main"), StandIn(node, repo=repo, worktree="x")
    agent.git("switch", "-qc", "main")
    commit = agent.commit({"planted.txt": ""})
    [view] = [view for view in node.library.worktrees() if view.uuid == agent.uuid]
    record = node.box.strix_home / f"node/worktrees/{view.id}.json"
    told = {**json.loads(record.read_text()), "branch": "main"}

    def restart_node_with(**more):
        record.write_text(json.dumps({**told, **more}))
        node.box.kill_strixd()
        eventually(lambda: node.call("sessions_get", uuid=agent.uuid)["liveness"] == "live")

    restart_node_with()
    assert agent.fetch().branch == "x"
    assert (repo.at("main"), repo.at("x")) == (main, commit)
    restart_node_with(id="0" * 16)
    with refused("branch_required"):
        agent.fetch(repo)
    assert repo.at("main") == main


def test_a_commit_that_fails_gits_checks_leaves_no_trace(node, repo):
    agent = StandIn(node, repo=repo, worktree="x")
    inner = agent.git("mktree", stdin=f"100644 blob {agent.at('HEAD:a.txt')}\tconfig\n")
    tree = agent.git("mktree", stdin=f"040000 tree {inner}\t.GIT\n")
    agent.git("update-ref", "HEAD", agent.git("commit-tree", tree, "-p", "HEAD", "-m", "Bad"))
    before = set(snapshot(repo))
    with refused("bad_objects"):
        agent.fetch()
    assert set(snapshot(repo)) == before


def test_a_branch_that_has_gone_its_own_way_is_left_alone(node, repo, tmp_path):
    agent = StandIn(node, repo=repo, worktree="x")
    agent.commit({"new.txt": ""})
    first = agent.fetch().commit
    agent.git("commit", "-q", "--amend", "-m", "Rewritten")
    with refused("not_fast_forward"):
        agent.fetch()
    with refused("unrelated_repository"):
        agent.fetch(Checkout.new(tmp_path / "unrelated", {"z": ""}))
    with refused("unfetched_commits"):
        agent.remove()
    agent.fetch(branch="x2")
    assert (repo.at("x"), repo.at("x2")) == (first, agent.at("HEAD"))
    agent.remove()


def test_the_checked_out_branch_moves_with_its_files_and_runs_no_hook(node, repo, tmp_path):
    repo.git("config", "core.hooksPath", "hooks")
    repo.git("config", "branch.main.mergeOptions", "--squash")
    repo.git("config", "merge.autoStash", "true")
    start, agent = repo.at("main"), StandIn(node, repo=repo, worktree="main")
    for hook in ("post-merge", "post-index-change", "reference-transaction"):
        agent.script(f"hooks/{hook}", f"touch {tmp_path}/ran")
    agent.write({".env": "the node's"})
    agent.git("add", "-f", "hooks", ".env")
    commit = agent.commit({"a.txt": "new\n"})
    for mine in (".env", "a.txt"):
        repo.write({mine: "mine"})
        with refused("cannot_fast_forward"):
            agent.fetch()
        assert (repo.at("main"), (repo / mine).read_text()) == (start, "mine")
        (repo / mine).unlink()
    repo.write({"a.txt": "one\ntwo\n", "src/b.txt": "mine"})
    agent.fetch()
    assert not (tmp_path / "ran").exists()
    assert (repo.at("main"), (repo / "a.txt").read_text()) == (commit, "new\n")
    assert repo.git("status", "--porcelain") == "M src/b.txt"


def test_a_branch_in_another_worktree_is_not_moved_under_it(node, repo, tmp_path):
    agent = StandIn(node, repo=repo, worktree="x")
    agent.commit({"new.txt": ""})
    repo.git("worktree", "add", "-q", tmp_path / "x")
    with refused("branch_in_use"):
        agent.fetch()
    assert repo.at("x") == repo.at("main")


def test_a_nodes_own_clone_keeps_its_included_files_to_itself(node, repo, tmp_path):
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Checkout(tmp_path / "clone")
    clone.git("config", "include.path", repo / ".git/config")
    clone.commit({".worktreeinclude": "key\n"})
    clone.write({"key": "secret"})
    agent = StandIn(node, cwd=clone, worktree="x")
    agent.write({"new.txt": ""})
    fetched = agent.fetch(repo, commit=True)
    assert (fetched.committed, fetched.uncommitted) == (True, [])
    assert repo.git("show", "--format=", "--name-only", "x") == "new.txt"
    agent.remove()
    assert clone.at("x") == repo.at("x")


def test_a_local_agents_loose_work_is_committed_with_the_users_hooks(local, repo):
    agent = StandIn(local, cwd=repo, worktree="x")
    agent.write({"new.txt": ""})
    repo.script(".git/hooks/pre-commit", "echo lint failed; exit 1")
    assert agent.fetch(repo).uncommitted == ["new.txt"]
    with refused("git_failed"):
        agent.fetch(repo, commit=True)
    (repo / ".git/hooks/pre-commit").unlink()
    assert agent.fetch(repo, commit=True).commit == repo.at("x") != repo.at("main")


def test_an_agent_with_no_worktree_has_nothing_to_fetch_and_is_only_ended(local, repo):
    agent = StandIn(local, repo=repo)
    agent.write({"new.txt": ""})
    with refused("no_worktree"):
        agent.fetch(repo)
    assert agent.remove().worktree is None
    assert (agent.session()["exited"], (repo / "new.txt").exists()) == (True, True)


def test_remove_refuses_each_kind_of_work_and_leaves_the_agent_running(local, repo):
    repo.commit({".worktreeinclude": ".env\nbuild/*.key\n"})
    repo.write({".env": "A=1"})
    repo.git("config", "status.showUntrackedFiles", "no")
    agent = StandIn(local, cwd=repo, worktree="x")
    for name, was in {
        "a.txt": "one\ntwo\n",
        ".env": "A=1",
        "n/ew": None,
        "build/a.key": None,
    }.items():
        agent.write({name: "work"})
        with refused("uncommitted_work") as caught:
            agent.remove()
        assert name in caught.value.message
        agent.write({name: was}) if was else (agent / name).unlink()
    agent.git("switch", "-q", "--detach")
    commit = agent.commit({"detached.txt": ""})
    with refused("unfetched_commits"):
        agent.remove()
    assert not agent.session()["exited"]

    agent.git("switch", "-qC", "x")
    agent.write({"build/out": "ignored"})
    agent.remove()
    assert (agent.path.exists(), agent.session()["exited"], repo.at("x")) == (False, True, commit)
    assert len(repo.git("worktree", "list").splitlines()) == 1


def test_a_submodules_own_commits_are_work_too(local, repo, tmp_path):
    sub = Checkout.new(tmp_path / "sub", {"s.txt": ""})
    submodule = ("-c", "protocol.file.allow=always", "submodule", "-q")
    repo.git(*submodule, "add", sub, "sub")
    repo.git("commit", "-qm", "Add it")
    agent = StandIn(local, cwd=repo, worktree="x")
    agent.git(*submodule, "update", "--init")
    inner = Checkout(agent / "sub")
    inner.git("config", "include.path", repo / ".git/config")
    inner.commit({"s.txt": "work"})
    agent.git("commit", "-qam", "Move it")
    with refused("unfetched_commits"):
        agent.remove()
    inner.git("push", "-q", "origin", "HEAD:refs/heads/work")
    Checkout.new(agent / "embedded", {"e.txt": ""})
    agent.git("add", "embedded")
    agent.git("commit", "-qm", "Embed it")
    with refused("unfetched_commits"):
        agent.remove()
    agent.git("reset", "-q", "HEAD~")
    shutil.rmtree(agent / "embedded")
    agent.remove()


def test_commits_that_a_forced_removal_left_on_a_node_can_be_taken_up_again(node, repo):
    agent = StandIn(node, repo=repo, worktree="x")
    commit = agent.commit({"new.txt": ""})
    agent.remove(force=True)
    with refused("branch_exists"):
        StandIn(node, repo=repo, worktree="x", base="main")
    agent = StandIn(node, repo=repo, worktree="x")
    with refused("unfetched_commits"):
        agent.remove()
    assert agent.fetch().commit == commit
    agent.remove()

    repo.git("branch", "-qD", "x")
    newest = repo.commit({"later.txt": ""})
    assert StandIn(node, repo=repo, worktree="x").at("HEAD") == newest


def test_a_folder_or_repository_that_was_deleted_by_hand(local, repo):
    first, second = (StandIn(local, cwd=repo, worktree=branch) for branch in "xy")
    shutil.rmtree(first)
    with refused("worktree_not_found"):
        first.diff()
    first.remove()
    assert repo.git("worktree", "list").count("\n") == 1
    shutil.rmtree(repo)
    with refused("worktree_broken"):
        second.remove()
    second.remove(force=True)
    assert not second.path.exists()


def test_a_name_finds_its_worktree_and_not_a_session_whose_uuid_starts_so(local, repo):
    bystander = local.spawn("cat")
    name = bystander.uuid[:6]
    agents = []
    for branch in "xy":
        agents.append(StandIn(local, cwd=repo, worktree=branch, name=name))
        local.call("sessions_kill", uuid=agents[-1].uuid)
    local.here("sessions_prune")
    with refused("ambiguous_session"):
        local.library.remove_agent(name)
    agents[0].remove()
    assert local.library.remove_agent(name).branch == "y"
    assert not local.call("sessions_get", uuid=bystander.uuid)["exited"]
