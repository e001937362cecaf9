"""A daemon whose home, descriptors or keeper fail it."""

import contextlib
import os
import resource
import shutil
import signal
import socket
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore import Unavailable
from strixcore.limits import GIB, MIB
from strixcore.ring import Extent, RingWriter
from tests.support.conditions import eventually, is_running, need
from tests.support.fleet import NodeBox
from tests.support.machine import Gate


def test_a_hub_and_its_keeper_end_with_their_home(sandbox):
    shell = sandbox.call("sessions_spawn", cwd="/", execCmd="sleep 300")["shellPid"]
    pids = [sandbox.pid("hub.lock"), sandbox.pid("hub/keeper.lock"), shell]
    remove(sandbox.strix_home)
    eventually(lambda: not any(map(is_running, pids)), 10)
    assert not sandbox.strix_home.exists()


def test_strixd_and_its_keeper_end_with_their_home(tmp_path):
    with NodeBox(tmp_path / "node", "node") as node:
        node.start_strixd()
        shell = node.ask("sessions_spawn", cwd="/", execCmd="sleep 300")["shellPid"]
        pids = [node.pid("daemon.lock"), node.pid("node/keeper.lock"), shell]
        remove(node.strix_home)
        eventually(lambda: not any(map(is_running, pids)), 10)


def remove(home):
    # A session that prints just then makes a new file.
    eventually(lambda: shutil.rmtree(home, ignore_errors=True) or not home.exists())


def test_a_moved_home_stops_the_hub_and_keeps_its_sessions(sandbox):
    sandbox.call("sessions_spawn", cwd="/", execCmd="cat", name="kept")
    assert sandbox.call("sessions_wait", uuid="kept")["reason"] == "needs_input"
    hub = sandbox.pid("hub.lock")
    moved = sandbox.strix_home.rename(sandbox.home / "moved")
    eventually(lambda: not is_running(hub), 10)
    moved.rename(sandbox.strix_home)
    assert sandbox.call("sessions_get", uuid="kept")["liveness"] == "live"


def test_a_keeper_outlives_its_lock_and_log(sandbox):
    sandbox.call("sessions_spawn", cwd="/", execCmd="cat", name="kept")
    for name in ("keeper.lock", "keeper.log"):
        (sandbox.strix_home / "hub" / name).unlink()
    sandbox.kill()
    assert sandbox.call("sessions_get", uuid="kept")["liveness"] == "live"


def test_clients_cannot_take_the_descriptors_that_an_exit_needs(sandbox):
    gate = Gate(sandbox.home)
    with sandbox.library() as hub, contextlib.ExitStack() as clients:
        job = hub.spawn(f"{gate.waits}; echo bye; exit 5", cwd="/")
        resource.prlimit(sandbox.pid("hub.lock"), resource.RLIMIT_NOFILE, (64, 64))
        port = hub.status().port
        for _ in range(80):
            clients.enter_context(socket.create_connection(("127.0.0.1", port)))
        eventually(lambda: "cannot accept" in (sandbox.strix_home / "hub.log").read_text())
        gate.open()
        waited = job.wait(timeout=30)
        assert (waited.reason, waited.exit_code, waited.text) == ("exited", 5, "bye\n")


@pytest.mark.parametrize(("full_rings", "kept"), [(1, 4), (9, 8)])
def test_the_archive_has_room_for_large_rings(sandbox, full_rings, kept):
    for number, size in enumerate([MIB] * 3 + [GIB] * full_rings):
        (folder := sandbox.strix_home / "hub/sessions" / str(uuid.uuid4())).mkdir(parents=True)
        ring = RingWriter(folder / "ring")
        ring.extent = Extent(GIB, end=size)
        ring.finish(0, time.time() - 60 + number)
    assert len(sandbox.call("sessions_list", all=True)["sessions"]) == kept


def test_prune_on_a_read_only_home_says_so_and_keeps_the_session(sandbox):
    # Root would write all the same.
    as_user = [need("setpriv"), "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    subprocess.run(
        [*as_user, *sandbox.command("strix", "hub", "start")], env=sandbox.env, check=True
    )
    (ran,) = sandbox.call("sessions_run", command="echo kept")["results"]
    folder = sandbox.strix_home / "hub/sessions" / ran["uuid"]
    folder.chmod(0o500)
    with pytest.raises(Unavailable, match=r"0 were removed, and 1 could not be.*Permission denied"):
        sandbox.call("sessions_prune")
    assert sandbox.call("sessions_wait", uuid=ran["uuid"], cursor=0)["text"] == "kept\n"
    folder.chmod(0o700)
    assert sandbox.call("sessions_prune")["removed"] == 1


def test_sends_to_a_frozen_keeper_end_by_their_deadlines(sandbox):
    def send(text):
        with pytest.raises(Unavailable, match="keeper_stalled"):
            sandbox.call("sessions_send_input", uuid="cat", text=text, waitMs=300)

    with sandbox.library() as hub, ThreadPoolExecutor(3) as pool:
        assert hub.spawn("cat", cwd="/", name="cat").wait().reason == "needs_input"
        os.kill(keeper := sandbox.pid("hub/keeper.lock"), signal.SIGSTOP)
        try:
            list(pool.map(send, "abc", timeout=15))
        finally:
            os.kill(keeper, signal.SIGCONT)
        sent = hub.call("sessions_send_input", uuid="cat", text="z", submit=True, pattern="z")
        assert sent["reason"] == "matched"


def test_a_keeper_out_of_descriptors_refuses_spawns_and_nothing_else(sandbox):
    def spawn():
        return sandbox.call("sessions_spawn", cwd="/", shell="sh", execCmd="read x; exit 5")["uuid"]

    uuids, keeper, refusals = [spawn()], sandbox.pid("hub/keeper.lock"), []
    resource.prlimit(keeper, resource.RLIMIT_NOFILE, (32, 32))
    while len(refusals) < 10:
        try:
            uuids.append(spawn())
        except Unavailable as error:
            refusals.append(error.code)
    assert set(refusals) == {"cannot_spawn"}
    sandbox.kill()
    sent = sandbox.call("sessions_send_input", uuid=uuids[0], submit=True, pattern="never")
    assert sent["exitCode"] == 5
    spawn()


def test_an_exit_while_no_descriptor_is_free_is_read_later(sandbox):
    gate = Gate(sandbox.home)
    with sandbox.library() as hub:
        job = hub.spawn(f"{gate.waits}; echo bye; exit 5", cwd="/")
        pid, shell = sandbox.pid("hub.lock"), job.view().shell_pid
        _, hard = limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
        gate.open()
        eventually(lambda: not os.path.exists(f"/proc/{shell}"))
        for _ in range(20):
            hub.status()
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        waited = job.wait(timeout=30)
        assert (waited.reason, waited.exit_code, waited.text) == ("exited", 5, "bye\n")


def test_a_wait_on_a_frozen_keeper_ends_by_its_deadline(sandbox):
    with sandbox.library() as hub, ThreadPoolExecutor(1) as pool:
        job = hub.spawn("echo up; sleep 300", cwd="/")
        job.wait("up")
        os.kill(keeper := sandbox.pid("hub/keeper.lock"), signal.SIGSTOP)
        try:
            assert pool.submit(job.wait, "never", timeout=0.3).result(15).reason == "timeout"
        finally:
            os.kill(keeper, signal.SIGCONT)
