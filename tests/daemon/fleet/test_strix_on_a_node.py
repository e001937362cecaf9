"""In a node's sessions, `strix`, `strix mcp` and the library use the node's own daemon."""

import json
import shlex
import sys

import pytest

from tests.support.conditions import eventually, need
from tests.support.machine import Machine


@pytest.fixture
def web(shared_fleet, tmp_path):
    with Machine(shared_fleet.hub, tmp_path, shared_fleet.nodes["web"]) as machine:
        yield machine
    assert not (machine.box.strix_home / "hub.sock").exists()


def test_what_is_started_there_shows_on_the_hub(web):
    ran = web.run("strix --json sessions spawn --name inner --cmd 'echo from $STRIX_SESSION; cat'")
    uuid = json.loads(ran["text"])["uuid"]
    assert web.here("sessions_get", uuid="inner")["uuid"] == uuid
    assert web.run(f"strix sessions wait inner --pattern 'from {uuid}'")["exitCode"] == 0
    assert eventually(lambda: web.call("events_read", after=0, uuids=[uuid])["events"])
    assert web.call("sessions_wait", uuid="inner", pattern="from")["uuid"] == uuid
    web.call("sessions_kill", uuid="inner")


def test_runs_copies_events_and_the_library_work_there(web):
    (web.folder / "a").write_text("copied")
    script = "import strixcore; print(strixcore.connect().run('echo $((6*7))').text)"
    ran = web.run(
        "FOO=given strix run -- 'echo $FOO' && strix -q cp a b && strix sessions list --all-nodes "
        f"&& strix events && {shlex.join([sys.executable, '-c', script])}"
    )
    assert ran["exitCode"] == 0, ran["text"]
    assert {"given", "42"} <= set(ran["text"].split())
    assert (web.folder / "b").read_text() == "copied"


def test_mcp_there_offers_what_one_machine_can_do(web):
    calls = [
        ("tools/list", {}),
        ("tools/call", {"name": "sessions_run", "arguments": {"command": "echo $HOME"}}),
        ("tools/call", {"name": "nodes_list"}),
    ]
    lines = [
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
        for number, (method, params) in enumerate(calls)
    ]
    (web.folder / "calls").write_text("\n".join(lines))
    web.run("strix mcp < calls > replies")
    replies = map(json.loads, (web.folder / "replies").read_text().splitlines())
    listed, ran, refused = (each["result"] for each in sorted(replies, key=lambda each: each["id"]))
    names = {tool["name"] for tool in listed["tools"]}
    assert {"sessions_run", "sessions_wait", "events_read"} <= names
    assert "nodes_add" not in names
    assert ran["structuredContent"]["results"][0]["text"].strip() == str(web.box.home)
    assert "your hub's machine" in refused["content"][0]["text"]


def test_what_only_a_hub_has_says_where_to_run_it(web):
    commands = ["nodes list", "hub restart", "open", "run --node db -- true"]
    commands.append("run --all-nodes -- true")
    ran = web.run("".join(f"strix {command}; echo status $?; " for command in commands))
    assert ran["text"].count("your hub's machine") == ran["text"].count("status 1") == len(commands)


def test_another_home_gets_a_hub_whose_sessions_are_not_the_nodes(web):
    ran = web.run(
        f"export STRIX_HOME={web.folder}/other; "
        "strix run -- 'echo \"<$STRIX_NODE_HOME>\"' && strix nodes list; strix hub stop"
    )
    assert "<>" in ran["text"]
    assert "No nodes yet" in ran["text"]


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish", "dash"])
def test_a_shell_finds_strix_though_its_start_up_files_set_path_anew(web, shell):
    home = web.folder / "home"
    (home / ".config/fish").mkdir(parents=True)
    (home / ".config/fish/config.fish").write_text("set -gx PATH /usr/bin /bin\n")
    for name in (".profile", ".zshrc"):
        (home / name).write_text("PATH=/usr/bin:/bin\n")
    session = web.shell(need(shell), env={"HOME": str(home)})
    assert session.run("printenv PATH").text.strip() == (
        f"{web.box.strix_home}/node/bin:/usr/bin:/bin"
    )
