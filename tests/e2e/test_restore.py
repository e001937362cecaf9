"""Shells and commands after every process of a hub and a node was killed."""

import json
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from strixcore import BadRequest
from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import Fleet
from tests.support.mcp import McpClient
from tests.support.power import cut_power, last_probe, launch_record, session_folder, shut_down

SHELLS = {"local": ("bash", "fish"), "web": ("zsh", "dash")}


class World:
    """Each command adds its name to `ran`. Each session's name ends in its machine's."""

    def __init__(self, fleet):
        self.hub, self.node = fleet.hub, fleet.add_node("web")
        self.boxes = {"local": self.hub, "web": self.node}
        self.top, self.old = fleet.folder.resolve(), {}
        with self.hub.library() as self._library:
            for machine in self.boxes:
                self._fill(machine)
        self.ran_before = eventually(lambda: len(self.ran()) == 12 and self.ran())
        cut_power(self.hub, self.node)
        for machine, box in self.boxes.items():
            # What a power cut does to a file that was not synced.
            (session_folder(box, self.old[f"open-{machine}"]) / "session.json").write_text("")
            (self.top / f"gone-{machine}").rmdir()
        self.listed = self.hub.strix("sessions", "list")
        self.first = self.hub.strix("sessions", "restore", "--all")

    def ran(self):
        return sorted((self.top / "ran").read_text().split())

    def view(self, name):
        return self.hub.call("sessions_get", uuid=name)

    def _fill(self, machine):
        def spawn(name, command=None, **options):
            name = f"{name}-{machine}"
            command = command and command.replace("NOTE", f"echo {name} >> {self.top}/ran")
            options = {"cwd": self.top, "node": machine, "name": name, **options}
            session = self._library.spawn(command, **options)
            self.old[name] = session.uuid
            return session

        for shell in SHELLS[machine]:
            (folder := self.top / f"it's {shell}").mkdir()
            session = spawn(shell, shell=need(shell), env={"API_KEY": "hunter2"})
            session.run(f'cd "{folder}"; echo {shell} >> ../ran; echo said-$API_KEY | tr -d 2')
            self._await_synced(machine, session, lastDir=str(folder))
        (self.top / f"gone-{machine}").mkdir()
        spawn("gone", cwd=self.top / f"gone-{machine}")
        spawn("prefilled", "NOTE ")
        spawn("command", "NOTE; sleep 600")
        spawn("long", f"NOTE; sleep 600; : {'x' * 2000}")
        spawn("ended", "NOTE").wait()
        kept = spawn("before", "NOTE", keep_open=True)
        kept.rename(f"open-{machine}")
        self.old[f"open-{machine}"] = kept.uuid
        self._await_synced(machine, kept, name=f"open-{machine}")

    def _await_synced(self, machine, session, **facts):
        box = self.boxes[machine]
        eventually(lambda: facts.items() <= launch_record(box, session.uuid).items())


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("restore")) as fleet:
        yield World(fleet)


@pytest.fixture(params=SHELLS)
def machine(request):
    return request.param


def test_shells_are_in_their_last_folders_and_nothing_has_run_twice(world, machine):
    with world.hub.library() as hub:
        for name, folder in [
            *((shell, world.top / f"it's {shell}") for shell in SHELLS[machine]),
            *((name, world.top) for name in ("open", "prefilled", "gone")),
        ]:
            session = hub.session(f"{name}-{machine}")
            assert session.run("pwd").text.strip() == str(folder)
            assert session.view().exec_cmd is None
            assert world.view(world.old[session.name])["restoredAs"] == session.uuid
    assert world.ran() == world.ran_before


def test_the_first_list_says_how_to_get_them_back(world):
    assert "`strix sessions restore`" in world.listed.stderr


def test_all_says_what_it_left_and_what_is_lacking(world, machine):
    def said(name):
        return next(
            line for line in world.first.stderr.splitlines() if f" {name}-{machine} " in line
        )

    assert "only if you name it" in said("command")
    assert "too long" in said("long")
    assert f"has gone, so it is in {world.top}" in said("gone")
    assert said(SHELLS[machine][0]).endswith("now lacks: API_KEY")
    assert "ended-" not in world.first.stderr + world.first.stdout


def test_the_old_session_keeps_its_output_and_its_record_keeps_no_value(world, machine):
    uuid = world.old[f"{SHELLS[machine][0]}-{machine}"]
    assert "said-hunter" in world.hub.strix("sessions", "read", uuid).stdout
    path = session_folder(world.boxes[machine], uuid) / "launch.json"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "API_KEY" in path.read_text()
    assert "hunter2" not in path.read_text()


def test_a_command_runs_again_once_however_often_it_is_named(world, machine):
    name, tools = f"command-{machine}", McpClient(world.hub)
    with ThreadPoolExecutor() as pool:
        calls = pool.map(lambda u: world.hub.call("sessions_restore", uuid=u), [name, name, name])
        results = [*calls, tools.call("sessions_restore", uuid=world.old[name])]
    assert len({each["uuid"] for each in results}) == 1
    assert [each["started"] for each in results].count(True) == 1
    assert (results[-1]["node"], results[-1]["name"]) == (machine, name)
    assert None not in results[-1].values()
    eventually(lambda: world.ran().count(name) == 2)

    world.hub.call("sessions_kill", uuid=name)
    again = world.hub.json("sessions", "restore", world.old[name])
    assert (again["uuid"], again["started"]) == (results[0]["uuid"], False)
    assert world.ran().count(name) == 2


def test_an_abridged_command_and_a_live_session_are_refused(world, machine):
    live = world.hub.call("sessions_spawn", nodeId=machine, cwd="/", execCmd="cat")["uuid"]
    for uuid, code in (f"long-{machine}", "command_abridged"), (live, "session_live"):
        with pytest.raises(BadRequest, match=code):
            world.hub.call("sessions_restore", uuid=uuid)


def test_an_ended_command_needs_its_folder_and_takes_variables_back(world, machine):
    (folder := world.top / f"work-{machine}").mkdir()
    with world.hub.library() as hub:
        env = {"A": "1", "B": "2"}
        old = hub.run("pwd; echo a=$A; cd /", cwd=folder, node=machine, env=env).uuid
        folder.rmdir()
        with pytest.raises(BadRequest, match="folder_gone"):
            hub.restore(old)
        new = hub.restore(old, cwd=str(world.top), env={"A": "3"})
        assert new.missing_variables == ["B"]
        assert hub.session(new.uuid).wait().text.split() == [str(world.top), "a=3"]


def test_a_shell_gets_the_variables_of_whoever_restores_it(world):
    hub = world.hub
    old = hub.json("sessions", "spawn", env={**hub.env, "A": "1", "B": "2"})["uuid"]
    hub.call("sessions_kill", uuid=old)
    new = hub.json("sessions", "restore", old, env={**hub.env, "A": "3"})
    assert new["missingVariables"] == ["B"]
    with hub.library() as library:
        assert library.session(new["uuid"]).run("echo $A").text.strip() == "3"


def test_a_new_hub_restores_nothing_again_and_goes_on_past_an_offline_node(world):
    before = world.view("bash-local")["uuid"]
    with world.node.unreachable():
        world.hub.kill()
        result = world.hub.json("sessions", "restore", "--all", status=1)
    assert (result["restored"], result["failed"]) == ([], [])
    assert [each["node"] for each in result["missedNodes"]] == ["web"]
    assert "long-local" in [each["name"] for each in result["skipped"]]
    assert world.hub.json("sessions", "restore", world.old["bash-local"])["uuid"] == before


def test_an_orderly_shutdown_loses_shells_and_a_cd_with_no_daemon_is_kept(sandbox, tmp_path):
    (later := tmp_path.resolve() / "later").mkdir()
    os.mkfifo(tmp_path / "go")
    with sandbox.library() as hub:
        hub.spawn("sleep 600", name="command").wait(timeout=0.1)
        shell = hub.spawn(cwd=tmp_path, name="shell")
        shell.run("true")
        shell.send("cat go; cd later", submit=True)
    sandbox.kill()
    (tmp_path / "go").write_text("")
    eventually(lambda: last_probe(sandbox, shell.uuid).get("cwd") == str(later))
    shut_down(sandbox)
    result = sandbox.json("sessions", "restore", "--all")
    assert [(each["name"], each["cwd"]) for each in result["restored"]] == [("shell", str(later))]
    assert [each["name"] for each in result["skipped"]] == ["command"]


def test_a_command_that_a_shutdown_ends_before_its_keeper_wakes_is_lost(sandbox):
    with sandbox.library() as hub:
        session = hub.spawn("echo begun; exec sleep 600")
        session.wait(pattern="begun")
    keeper = psutil.Process(sandbox.keepers("hub")["keeper"])
    [leader] = keeper.children()
    keeper.suspend()
    try:
        eventually(lambda: keeper.status() == psutil.STATUS_STOPPED)
        for process in keeper, *keeper.children(recursive=True):
            process.terminate()
        eventually(lambda: leader.status() == psutil.STATUS_ZOMBIE)
    finally:
        keeper.resume()

    def liveness():
        [listed] = sandbox.json("sessions", "list", "--all")["sessions"]
        return listed["liveness"]

    eventually(lambda: liveness() != "live")
    assert liveness() == "lost"


@pytest.mark.parametrize("portable", ["0", "1"])
def test_a_stopped_command_ends_with_its_terminal(sandbox, portable):
    sandbox.env["STRIX_PORTABLE"] = portable
    with sandbox.library() as hub:
        hub.spawn("echo begun; exec sleep 600").wait(pattern="begun")
    keeper = psutil.Process(sandbox.keepers("hub")["keeper"])
    family = keeper.children(recursive=True)
    family[-1].suspend()
    eventually(lambda: family[-1].status() == psutil.STATUS_STOPPED)
    keeper.kill()
    eventually(lambda: not any(is_running(each.pid) for each in family))


def test_stored_records_of_every_format_restore(sandbox, pytestconfig):
    fixtures, sessions = (
        pytestconfig.rootpath / "tests/fixtures",
        sandbox.strix_home / "hub/sessions",
    )
    first, second, third = (f"{digit * 8}-0000-4000-8000-{'0' * 12}" for digit in "123")
    shutil.copytree(fixtures / "launch-1", sessions / first)
    released = next((fixtures / "home-1/hub/sessions").glob("*/session.json"))
    record = {**json.loads(released.read_text()), "name": "old", "cwd": "/usr", "interactive": True}
    (sessions / second).mkdir()
    (sessions / second / "session.json").write_text(json.dumps(record))
    shutil.copytree(fixtures / "probe-1", sessions / third)
    (sessions / third / "session.json").write_text(json.dumps({**record, "name": "moved"}))
    sandbox.strix_home.chmod(0o700)

    restored = {
        each["name"]: each for each in sandbox.json("sessions", "restore", "--all")["restored"]
    }
    assert (restored["dev"]["cwd"], restored["dev"]["missingVariables"]) == ("/etc", ["API_KEY"])
    assert restored["old"]["cwd"] == "/usr"
    assert restored["moved"]["cwd"] == "/usr/bin"
    assert "kept no note of its variables" in restored["old"]["hint"]
