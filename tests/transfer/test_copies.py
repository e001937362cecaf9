"""Copies through real hubs, nodes and a relay."""

import itertools
import os
import pty
import signal
import subprocess

import pytest

from tests.support.conditions import eventually
from tests.support.mcp import McpClient
from tests.support.relay import refused
from tests.support.trees import describe, drafts, write_noise, write_tree

MIB = 2**20
LARGE_MEGABYTES = int(os.environ.get("STRIX_TEST_COPY_MB", "24"))
ODD_NAMES = ["with space", "new\nline", "caf\udce9 \udcff", "é", "-rf", "a:b", "$(x)", "x" * 255]


@pytest.fixture
def big(tmp_path):
    return write_noise(tmp_path / "big", 12)


def test_a_tree_goes_to_a_node_on_to_another_and_back_as_it_was(fleet, tmp_path):
    tree = write_tree(
        tmp_path / "tree", {f"{name}/{name}": os.fsencode(name) for name in ODD_NAMES}
    )
    write_noise(tree / "tool", 2).chmod(0o750)
    (tree / "link\udcfe").symlink_to("caf\udce9 \udcff")
    hops = ["tree", "relayed:od\udce9 d", "byssh:~/deep/er", "byssh:twin", "back"]
    for source, target in itertools.pairwise(hops):
        result = fleet.hub.json("cp", source, target, cwd=tmp_path)
        assert (result["done"], result["files"], result["skipped"]) == (True, 10, 0)
    for place in (fleet.nodes["relayed"].home / "od\udce9 d", tmp_path / "back"):
        assert describe(place) == describe(tree)


def test_the_cli_says_what_it_did_and_replaces_only_with_force(fleet, tmp_path):
    tree, there = write_tree(tmp_path / "tree", {"a": b"1", "b": b"22"}), f"byssh:{tmp_path}/copy"
    assert fleet.hub.strix("cp", tree, there).stdout == "Copied 2 files, 3 B.\n"
    assert "2 files already identical" in fleet.hub.strix("cp", tree, there).stdout
    (tree / "a").write_bytes(b"3")
    said = fleet.hub.strix("cp", tree, there, status=1).stderr
    assert f"{there}/a exists and differs" in said
    assert "--force" in said
    done = fleet.hub.strix("cp", "--force", tree, there)
    assert done.stdout == "Copied 1 file, 1 B; 1 already identical.\n"
    assert describe(tmp_path / "copy") == describe(tree)


def test_a_bad_copy_names_its_cause_and_makes_nothing(hub, tmp_path):
    tree = write_tree(tmp_path / "tree", {"a": b"1"})
    before = describe(tmp_path)
    for code, source, target in [
        ("file_not_found", f"relayed:{tmp_path}/none", tmp_path / "new/x"),
        ("file_not_found", tmp_path / "none", f"byssh:{tmp_path}/new/x"),
        ("node_not_found", tree, "nobody:x"),
        ("into_itself", tree, tree / "inner"),
        ("into_itself", f"byssh:{tree}", f"byssh:{tree}/inner"),
        ("bad_path", tree / "a", f"byssh:{tree}/a/b"),
        ("bad_path", tree, f"byssh:{tmp_path}/{'x' * 300}"),
        ("bad_path", tree, "byssh:a\0b"),
        ("bad_path", "", "byssh:x"),
    ]:
        with refused(code):
            hub.copy(source, target)
    for code, arguments in [
        ("bad_path", {"from": {"path": "relative"}, "to": {"path": str(tmp_path / "x")}}),
        ("bad_argument", {"from": {"path": str(tree)}}),
        ("bad_argument", {}),
        ("copy_not_found", {"id": "unknown"}),
    ]:
        with refused(code):
            hub.call("files_copy", arguments)
    assert describe(tmp_path) == before


def test_a_copy_outlasts_its_call_and_needs_both_ends_of_a_token(fleet, big, tmp_path):
    def client(*nodes):
        flags = [word for node in nodes for word in ("--node", node)]
        return McpClient(
            fleet.hub, fleet.hub.json("tokens", "add", "-".join(nodes), *flags)["token"]
        )

    ends = {"from": {"path": str(big)}, "to": {"nodeId": "relayed", "path": f"{tmp_path}/copy"}}
    both = client("local", "relayed")
    with fleet.gate.shut_after(MIB):
        started = both.call("files_copy", **ends, timeoutMs=0)
        assert not started["done"]
        again = both.call("files_copy", **ends, id=started["id"], timeoutMs=0)
        assert (again["id"], again["waitingFor"]) == (started["id"], None)
        for one in (client("local", "byssh"), client("relayed", "byssh")):
            for arguments in (ends, {"id": started["id"]}, {"id": started["id"], "cancel": True}):
                assert "node_not_allowed" in one.failure("files_copy", **arguments)
    ended = both.call("files_copy", id=started["id"])
    assert (ended["done"], ended["files"], ended["bytes"]) == (True, 1, 12 * MIB)
    assert describe(tmp_path / "copy") == describe(big)


@pytest.mark.parametrize("ends", [("", "relayed:"), ("relayed:", "byssh:")], ids=["up", "across"])
def test_a_large_copy_survives_a_relay_restart(fleet, hub, tmp_path, ends):
    """`STRIX_TEST_COPY_MB=1024` runs it at full size."""
    tree = write_tree(tmp_path / "tree", {"a": b"before", "z": b"after"})
    size = write_noise(tree / "large", LARGE_MEGABYTES).stat().st_size
    with fleet.gate.shut_after(size // 2) as reached:
        started = hub.copy(f"{ends[0]}{tree}", f"{ends[1]}{tmp_path}/copy", timeout=0)
        reached()
        eventually(lambda: sum(draft.stat().st_size for draft in drafts(tmp_path)) > size // 3)
        fleet.relay.restart()
    # Starting the file again would run into this gate.
    with fleet.gate.shut_after(size * 3 // 4):
        ended = hub.await_copy(started.id, timeout=120)
    assert (ended.done, ended.files, ended.bytes) == (True, 3, size + 11)
    assert describe(tmp_path / "copy") == describe(tree)


def test_a_copy_waits_for_a_killed_node_to_come_back(fleet, hub, big, tmp_path):
    with fleet.gate.shut_after(4 * MIB) as reached:
        started = hub.copy(big, f"relayed:{tmp_path}/copy", timeout=0)
        reached()
        eventually(lambda: drafts(tmp_path))
        fleet.nodes["relayed"].kill_strixd()
    eventually(lambda: hub.await_copy(started.id, timeout=0).waiting_for)
    assert not (tmp_path / "copy").exists()
    fleet.nodes["relayed"].start_strixd()
    assert hub.await_copy(started.id).done
    assert describe(tmp_path / "copy") == describe(big)


def test_a_killed_hub_leaves_the_old_file_and_the_same_copy_goes_on(fleet, big, tmp_path):
    (old := tmp_path / "old").write_bytes(b"old")
    command = ["cp", "--force", f"relayed:{big}", old]
    with fleet.gate.shut_after(6 * MIB):
        copying = fleet.hub.popen("strix", *command, stderr=subprocess.PIPE, text=True)
        eventually(lambda: any(draft.stat().st_size > 4 * MIB for draft in drafts(tmp_path)))
        fleet.hub.kill()
    assert "the same command goes on" in copying.communicate()[1]
    assert old.read_bytes() == b"old"
    assert fleet.hub.json(*command)["sent"] < 8 * MIB
    assert describe(old) == describe(big)
    assert not drafts(tmp_path)


def test_a_terminal_shows_progress_and_ctrl_c_leaves_only_the_old_file(fleet, big, tmp_path):
    (old := tmp_path / "old").write_bytes(b"old")
    screen, terminal = pty.openpty()
    with fleet.gate.shut_after(6 * MIB):
        copying = fleet.hub.popen("strix", "cp", "-f", big, f"relayed:{old}", stderr=terminal)
        os.close(terminal)
        shown = b""
        while b"of 12.6 MB" not in shown:
            shown += os.read(screen, 4096)
        eventually(lambda: drafts(tmp_path))
        copying.send_signal(signal.SIGINT)
        assert copying.wait() == 130
        fleet.hub.call("hub_status")
    os.close(screen)
    eventually(lambda: not drafts(tmp_path))
    assert old.read_bytes() == b"old"


def test_a_second_copy_to_one_file_waits_its_turn(fleet, hub, big, tmp_path):
    other, target = write_noise(tmp_path / "other", 1, seed=1), tmp_path / "target"
    with fleet.gate.shut_after(4 * MIB):
        first = hub.copy(f"relayed:{big}", target, timeout=0)
        eventually(lambda: any(draft.stat().st_size for draft in drafts(tmp_path)))
        second = hub.copy(other, target, overwrite=True, timeout=0)
        eventually(
            lambda: "another copy" in (hub.await_copy(second.id, timeout=0).waiting_for or "")
        )
        assert not hub.cancel_copy(first.id).done
        assert hub.await_copy(second.id).done
    with refused("copy_cancelled"):
        hub.await_copy(first.id)
    assert describe(target) == describe(other)
    assert not drafts(tmp_path)


def test_a_full_disk_leaves_the_old_file(big, tmp_path, unshared):
    (disk := tmp_path / "disk").mkdir()
    script = """mount -t tmpfs -o size=2m small . && cd "$PWD" && echo old > file &&
        { strix cp --force ../big file; echo $?; ls -A; cat file; }"""
    done = unshared("--map-root-user --mount", script, cwd=disk)
    assert done.stdout == "1\nfile\nold\n", done.stderr
    assert "No space left on device" in done.stderr


def test_a_user_who_is_not_root_copies_a_read_only_tree_and_hears_of_a_closed_one(
    tmp_path, unshared
):
    write_tree(tmp_path, {"tree/sub/a": b"1", "newer/sub/a": b"2", "closed/sub/a": b"3"})
    script = """chmod -R a-w tree newer; chmod 0 closed/sub/a
        strix cp tree copy && strix cp --force newer copy && strix cp closed other"""
    done = unshared("--map-user=1000 --map-group=1000", script, cwd=tmp_path)
    assert "closed/sub/a: Permission denied" in done.stderr
    assert describe(tmp_path / "copy") == describe(tmp_path / "newer")


def test_a_copy_that_finds_another_at_work_on_its_file_waits_its_turn(fleet, big, tmp_path):
    target = tmp_path / "target"
    with fleet.hub.library() as hub:
        with fleet.gate.shut_after(6 * MIB):
            first = hub.copy(f"relayed:{big}", target, timeout=0)
            eventually(lambda: any(draft.stat().st_size > 4 * MIB for draft in drafts(tmp_path)))
            second = hub.copy(big, target, timeout=0)
            eventually(lambda: hub.call("files_progress", {"id": second.id})["waitingFor"])
        assert [hub.await_copy(each.id).skipped for each in (first, second)] == [0, 1]
    assert (describe(target), drafts(tmp_path)) == (describe(big), [])
