"""A real agent on a node that has no clone, from its start to its removal."""

from tests.agents.conftest import SECONDS
from tests.support.model_script import EDITED
from tests.support.node import node_program
from tests.support.repositories import Checkout


def test_its_work_comes_home(web, tmp_path):
    node_program("claude")
    repo = Checkout.new(tmp_path / "app", {"README.md": "An app.\n"})
    agent = web.library.start_agent(
        "claude", "EDIT new.txt", node=web.node, repo=repo, worktree="work", timeout=SECONDS
    )
    asked = []
    while agent.turn.state == "blocked":
        asked.append(agent.turn.request.kind)
        agent.allow(timeout=SECONDS)
    assert (agent.turn.state, agent.turn.branch, asked[-1]) == ("done", "work", "permission")
    assert [(file.path, file.change) for file in agent.diff().files] == [("new.txt", "added")]
    assert agent.fetch(commit=True).commits == 1
    agent.remove()
    assert repo.git("show", "work:new.txt") == EDITED.strip()
    assert web.library.worktrees() == []
