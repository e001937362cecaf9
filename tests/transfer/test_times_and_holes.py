"""What a copy keeps besides content, so that `make` and sparse files work at the target."""

import os
import subprocess

import pytest

from tests.support.conditions import need
from tests.support.trees import describe, drafts, write_noise, write_tree
from tests.transfer.test_ends import copy

LONG_AGO = 1_000_000_000_123_456_789
MIB = 2**20


def age(path, seconds):
    os.utime(path, ns=(moment := LONG_AGO + seconds * 10**9, moment), follow_symlinks=False)


def mtime(path):
    return path.lstat().st_mtime_ns


def is_stale(folder):
    return subprocess.run([need("make"), "-q"], cwd=folder).returncode == 1


@pytest.fixture
def source(tmp_path):
    """Its `out` is stale, and arrives after `in`."""
    files = {"Makefile": b"out: in\n\tcp in out\n", "in": b"edited", "out": b"built"}
    write_tree(source := tmp_path / "source", files)
    age(source / "out", 1)
    age(source / "in", 2)
    return source


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target"


def write_sparse(path):
    with open(path, "wb") as file:
        for at in (5, 8 * MIB + 100, 8 * MIB + 20_000):
            file.seek(at)
            file.write(b"data")
        file.truncate(16 * MIB + 7)
    return path


def on_disk(path):
    return path.stat().st_blocks * 512


def test_new_files_links_and_folders_keep_their_times(source, target):
    write_tree(source, {"sub/file": b""})
    (source / "sub/link").symlink_to("file")
    for number, name in enumerate(names := ["sub/file", "sub/link", "sub", "."]):
        age(source / name, number)
    copy(source, target)
    assert [mtime(target / name) for name in names] == [mtime(source / name) for name in names]
    assert is_stale(target)


def test_an_older_file_that_replaces_another_makes_what_was_built_stale(source, target):
    age(source / "out", 3)
    copy(source, target)
    assert not is_stale(target)
    (source / "in").write_bytes(b"from a backup")
    age(source / "in", 0)
    copy(source, target, overwrite=True)
    assert is_stale(target)
    assert mtime(target / "out") == mtime(source / "out")


@pytest.mark.parametrize("stale", [True, False])
@pytest.mark.parametrize("cut", [None, MIB])
def test_replaced_files_keep_their_order_in_time_also_across_a_drop(source, target, stale, cut):
    write_noise(source / "middle", 2)
    age(source / "out", 1 if stale else 3)
    write_tree(target, {"in": b"old", "out": b"old", "before": b""})
    after = cut and copy(source, target, overwrite=True, cut=cut).last
    copy(source, target, overwrite=True, after=after)
    assert is_stale(target) == stale
    assert min(mtime(target / "in"), mtime(target / "out")) >= mtime(target / "before")
    assert not drafts(target)


def test_a_file_that_is_edited_after_it_was_listed_has_its_later_time(source, target):
    def edit_once_listed(data):
        if b'"entries"' in data:
            age(source / "in", 9)
        return data

    copy(source, target, alter=edit_once_listed)
    assert mtime(target / "in") == LONG_AGO + 9 * 10**9


@pytest.mark.parametrize("cut", [None, 4700, 9500])
def test_holes_neither_travel_nor_take_room_also_across_a_drop(tmp_path, target, cut):
    age(sparse := write_sparse(tmp_path / "sparse"), 0)
    if cut:
        assert not copy(sparse, target, cut=cut).done
    assert copy(sparse, target).sent <= on_disk(sparse)
    assert describe(target) == describe(sparse)
    assert on_disk(target) <= on_disk(sparse) < MIB
    assert mtime(target) == LONG_AGO


def test_zeros_that_take_room_go_on_doing_so(tmp_path, target):
    (swap := tmp_path / "swap").write_bytes(bytes(MIB))
    copy(swap, target)
    assert on_disk(target) == on_disk(swap)


def test_a_deep_tree_takes_a_few_steps_for_each_folder(source, target, monkeypatch):
    depth, opened, real_open = 300, [], os.open
    write_tree(source, {"d/" * level + "f": b"x" for level in range(depth)})
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", lambda *a, **k: opened.append(a) or real_open(*a, **k))
        copy(source, target)
    assert len(opened) < 20 * depth
    assert describe(target) == describe(source)


def test_a_folder_that_is_moved_away_does_not_lead_the_copy_out_of_the_target(source, target):
    write_noise(write_tree(source, {"a/b/first": b""}) / "a/b/large", 2)
    (outside := target.parent / "outside").mkdir()

    def move_once(data):
        if (target / "a/b/first").exists():
            (target / "a").rename(outside / "a")
            (target / "a/b").mkdir(parents=True)
        return data

    copy(source, target, alter=move_once)
    assert os.listdir(outside) == ["a"]
    assert (target / "out").read_bytes() == b"built"


def test_both_are_kept_to_a_node_and_back(hub, source, tmp_path):
    write_sparse(source / "sparse")
    hub.copy(str(source), f"byssh:{tmp_path}/there")
    assert hub.copy(f"byssh:{tmp_path}/there", str(back := tmp_path / "back")).hint is None
    assert is_stale(back)
    assert on_disk(back / "sparse") < MIB


def test_a_released_node_copies_what_it_can_and_the_result_says_so(old_node, source, tmp_path):
    write_sparse(source / "sparse")
    hub, there = old_node.library, f"old:{tmp_path}/there"
    results = hub.copy(str(source), there), hub.copy(there, str(back := tmp_path / "back"))
    assert describe(back) == describe(source)
    assert on_disk(back / "sparse") < MIB
    assert all("strix nodes update" in result.hint for result in results)
