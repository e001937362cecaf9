"""Real agents after every process of a hub and a node was killed."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore.engine.agents import arguments
from strixcore.engine.agents.adapters import adapters
from tests.agents.conftest import SECONDS, say, word
from tests.support.conditions import eventually
from tests.support.model_script import recalled
from tests.support.node import node_program
from tests.support.offline import OfflineFleet
from tests.support.power import cut_power, last_probe, launch_record

OPTIONS = {
    "claude": ["--allowedTools", "Read", "--verbose"],
    "codex": ["-c", "hide_agent_reasoning=true"],
    "gemini": ["--approval-mode", "default"],
    "opencode": ["--log-level", "ERROR"],
}
BEFORE_PROMPT = {"gemini": ["-i"], "opencode": ["--prompt"]}
# Gemini and OpenCode cost too much to be started both ways too.
BY_CALL = ["claude", "codex"]
BY_HAND = ["claude", "codex", "gemini", "opencode"]
# These begin while no daemon runs.
UNSEEN = ["codex"]
IN_MID_TURN = ["called-claude", "typed-gemini", "typed-opencode"]


class World:
    """Those started by a call are in worktrees on the node. The rest are in local shells."""

    def __init__(self, fleet):
        self.hub, self.node, self.model = fleet.hub, fleet.add_node("web"), fleet.model
        self.project = fleet.agents[self.hub].project
        self.prompts, self.old, self.worktrees = {}, {}, {}
        for kind in {"gemini", "opencode"} & set(BY_HAND):
            self.hub.strix("register", "--agent", kind)
        with self.hub.library() as hub, ThreadPoolExecutor(3) as pool:
            starts = [pool.submit(self._by_call, hub, kind) for kind in BY_CALL]
            starts += [pool.submit(self._by_hand, hub, kind) for kind in BY_HAND]
            for each in starts:
                each.result()
            gate = self.model.gate()
            waiting = {kind: self._await_pipe(hub, kind) for kind in UNSEEN}
            self.held = f"HOLD {gate}"
            for name in IN_MID_TURN:
                hub.agent(name).ask(self.held, timeout=0)
            eventually(lambda: len(self.model.arrivals(self.held)) == len(IN_MID_TURN), SECONDS)
        self.hub.kill()
        for kind, uuid in waiting.items():
            self._begin_unseen(kind, uuid)
        cut_power(self.hub, self.node)
        gate.open()
        self.result = self.hub.json("sessions", "restore", "--all")

    def _by_call(self, hub, kind):
        name = f"called-{kind}"
        self.prompts[name] = say(word())
        where = {"node": "web", "repo": self.project, "worktree": name, "name": name}
        agent = hub.start_agent(
            kind, self.prompts[name], args=OPTIONS[kind], timeout=SECONDS, **where
        )
        turn = agent.allow(timeout=SECONDS) if agent.turn.state == "blocked" else agent.turn
        assert turn.state == "done", turn
        self.worktrees[name] = turn.worktree
        self._await_synced(self.node, name, agent.uuid)

    def _by_hand(self, hub, kind):
        name = f"typed-{kind}"
        self.prompts[name] = say(word())
        shell = hub.spawn(cwd="/", name=name)
        words = [kind, *OPTIONS[kind], *BEFORE_PROMPT.get(kind, ()), self.prompts[name]]
        shell.send(f"cd {self.project} && {shlex.join(words)}", submit=True)
        eventually(lambda: shell.view().agent == kind, SECONDS)
        assert hub.agent(name).wait(timeout=SECONDS).state == "done"
        self._await_synced(self.hub, name, shell.uuid)

    def _await_pipe(self, hub, kind):
        name = f"unseen-{kind}"
        self.prompts[name] = say(word())
        os.mkfifo(pipe := self.hub.home / name)
        shell = hub.spawn(cwd="/", name=name)
        shell.run("true")
        words = [kind, *BEFORE_PROMPT.get(kind, ()), self.prompts[name]]
        shell.send(f"cat {pipe}; cd {self.project} && {shlex.join(words)}", submit=True)
        return shell.uuid

    def _begin_unseen(self, kind, uuid):
        (self.hub.home / f"unseen-{kind}").write_text("")
        eventually(lambda: self.model.arrivals(self.prompts[f"unseen-{kind}"]), SECONDS)
        eventually(lambda: last_probe(self.hub, uuid).get("cwd") == str(self.project))

    def _await_synced(self, box, name, uuid):
        def noted():
            return launch_record(box, uuid).get("agent") or {}

        self.old[name] = uuid
        eventually(lambda: noted().get("conversation") and noted()["cwd"])


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    for kind in OPTIONS:
        node_program(kind)
    with OfflineFleet(tmp_path_factory.mktemp("restore")) as fleet:
        yield World(fleet)


@pytest.mark.parametrize(
    "name", [*(f"called-{kind}" for kind in BY_CALL), *(f"typed-{kind}" for kind in BY_HAND)]
)
def test_an_agent_remembers_its_conversation_and_is_given_no_prompt_again(world, name):
    [new] = [each for each in world.result["restored"] if each["name"] == name]
    kind, prompt = name.partition("-")[2], world.prompts[name]
    assert (new["restoredFrom"], new["hint"]) == (world.old[name], None)
    assert new["cwd"] == world.worktrees.get(name, str(world.project))
    assert set(OPTIONS[kind]) <= set(shlex.split(new["execCmd"]))
    with world.hub.library() as hub:
        agent = hub.agent(name)
        first = hub.call("agents_wait", {"uuid": name, "after": f"{new['uuid'][:8]}:0"})
        assert say(first["answer"]) == prompt
        if name in IN_MID_TURN:
            assert agent.wait(timeout=0).state == "interrupted"
        turn = agent.ask("RECALL", timeout=SECONDS)
        # OpenCode now has our plugin twice, from `strix register` and from the restore.
        assert agent.wait(after=turn.next, timeout=0).state == "idle"
    assert turn.answer.startswith(recalled([prompt]).rstrip(".")), turn
    assert len(world.model.arrivals(prompt)) == 1
    assert len(world.model.arrivals(world.held)) == len(IN_MID_TURN)


@pytest.mark.parametrize("kind", UNSEEN)
def test_one_that_began_while_no_daemon_ran_is_resumed_too(world, kind):
    name = f"unseen-{kind}"
    [new] = [each for each in world.result["restored"] if each["name"] == name]
    assert (new["agent"], new["cwd"]) == (kind, str(world.project))
    assert "arguments that it was started with are not known" in new["hint"]
    with world.hub.library() as hub:
        assert world.prompts[name] in hub.agent(name).ask("RECALL", timeout=SECONDS).answer


def test_the_new_session_has_the_worktree(world):
    name, hub = "called-codex", world.hub
    subprocess.run(["touch", "new.txt"], cwd=world.worktrees[name], check=True)
    assert [each["path"] for each in hub.call("agents_diff", uuid=name)["files"]] == ["new.txt"]
    hub.strix("agents", "fetch", name, "--commit", cwd=world.project)
    subprocess.run(["git", "cat-file", "-e", f"{name}:new.txt"], cwd=world.project, check=True)
    hub.strix("agents", "remove", name)
    assert hub.call("sessions_get", uuid=name)["exited"]
    assert "folder_gone" in hub.strix("sessions", "restore", name, status=1).stderr


def test_one_that_was_restored_and_never_asked_can_be_restored_again(world):
    with world.hub.library() as hub:
        for _ in range(2):
            hub.session("typed-codex").kill()
            assert hub.restore("typed-codex").conversation
            eventually(lambda: hub.session("typed-codex").view().status, SECONDS)
        answer = hub.agent("typed-codex").ask("RECALL", timeout=SECONDS).answer
    assert world.prompts["typed-codex"] in answer


@pytest.mark.parametrize(
    ("kind", "args", "kept"),
    [
        ("claude", "fix --model opus", "--model opus"),
        ("claude", "--verbose fix --add-dir a b -w x", "--verbose --add-dir a b"),
        ("claude", "--unknown fix --other --name=x -- -fix", "--other --name=x"),
        ("claude", "--system-prompt -terse fix", "--system-prompt -terse"),
        ("gemini", "-y fix it -m pro", "-y -m pro"),
        ("gemini", "-ifix --prompt-interactive=fix -r 3", ""),
        ("opencode", "--prompt fix -c -m a/b", "-m a/b"),
    ],
)
def test_a_resume_keeps_no_word_that_could_be_a_prompt(kind, args, kept):
    assert adapters()[kind].resume(args.split(), "ID")[:-2] == kept.split()


@pytest.mark.parametrize("portable", [False, True])
def test_the_arguments_that_someone_typed_are_found(tmp_path, monkeypatch, portable):
    monkeypatch.setattr(arguments, "PORTABLE", portable)
    (tmp_path / "claude").write_text("echo; read line")
    command = ["sh", "-c", f"cd {tmp_path}; sh ./claude 'a b' ''; : /claude"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        assert arguments.typed_below(shell.pid, "claude") == (["a b", ""], str(tmp_path))
        assert arguments.typed_below(shell.pid, "codex") is None
