import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import strixcore
from tests.support.conditions import eventually
from tests.support.machine import Gate

SCRIPT = """
import sys
import strixcore

with strixcore.connect() as hub:
    result = hub.run("pwd", cwd="/usr")
    print(result.exit_code, result.text)
    repl = hub.spawn(cwd="/tmp", command=sys.executable)
    repl.send("6 * 7", submit=True)
    repl.wait(pattern="42")
    print("42" in repl.screen().lines)
    repl.kill()
    print(hub.call("nodes_list")["nodes"])
print({"h11", "wsproto", "cryptography", "pyghostty", "asyncio"} & set(sys.modules))
"""


def test_a_script_starts_the_hub_and_imports_nothing_heavy(sandbox):
    said = subprocess.check_output([sys.executable, "-c", SCRIPT], env=sandbox.env, text=True)
    assert said == "0 /usr\n\nTrue\n[]\nset()\n"


def test_every_public_name_is_there():
    assert all(getattr(strixcore, name) for name in strixcore.__all__)
    assert not hasattr(strixcore, "nothing")


def test_run_has_no_text_limit(machine):
    text = machine.library.run("seq 100000", node=machine.node).text
    assert text == "".join(f"{n}\n" for n in range(1, 100001))


def test_a_failure_raises_only_when_checked(local):
    assert local.library.run("exit 3").exit_code == 3
    with pytest.raises(strixcore.CommandFailed, match="exit code 3: why") as failure:
        local.library.run("echo why; exit 3", check=True)
    assert pickle.loads(pickle.dumps(failure.value)).result.exit_code == 3


@pytest.mark.parametrize(
    ("command", "timeout", "code"), [("read x", None, "needs_input"), ("sleep 99", 0.3, "timeout")]
)
def test_a_command_that_does_not_finish_raises_and_lives_on(machine, command, timeout, code):
    with pytest.raises(strixcore.Unfinished) as unfinished:
        machine.library.run(command, node=machine.node, timeout=timeout)
    assert unfinished.value.code == code
    assert machine.library.session(unfinished.value.result.uuid).view().process_alive


@pytest.mark.parametrize("killed", ["hub.lock", "hub/keeper.lock"])
def test_a_run_rides_out_the_hub_and_reports_a_lost_keeper(sandbox, killed, monkeypatch):
    gate, calls = Gate(sandbox.home), []
    with sandbox.library() as hub, ThreadPoolExecutor(1) as pool:
        call = hub.call
        monkeypatch.setattr(hub, "call", lambda *a, **k: calls.append(a[0]) or call(*a, **k))
        running = pool.submit(hub.run, f"echo one; touch said; {gate.waits}; echo two")
        eventually(lambda: "sessions_finish" in calls and (sandbox.home / "said").exists())
        eventually(lambda: hub.sessions()[0].end_cursor)
        sandbox.kill(killed)
        if killed == "hub.lock":
            gate.open()
            assert running.result().text == "one\ntwo\n"
        else:
            assert running.exception().result.text == "one\n"


def test_threads_share_one_hub(local):
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda n: local.library.run(f"echo {n}").text, range(40)))
    assert texts == [f"{n}\n" for n in range(40)]


def test_errors_have_a_class_and_a_code(sandbox):
    with sandbox.library() as hub, pytest.raises(strixcore.BadRequest) as refusal:
        hub.call("hub_stop")
    assert refusal.value.code == "confirm_required"
    with pytest.raises(strixcore.StrixError, match="closed"):
        hub.status()


FORKS = """
import multiprocessing, strixcore

hub = strixcore.connect()

def length(count):
    return hub.encode_input("x" * count).byte_len

with multiprocessing.get_context("fork").Pool(3) as pool:
    assert pool.map(length, range(300), 1) == list(range(300))
assert length(7) == 7
"""


def test_forked_children_get_their_own_replies(shared):
    subprocess.run([sys.executable, "-c", FORKS], env=shared.env, check=True, timeout=60)
