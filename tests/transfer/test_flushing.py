"""What a copy or a write reports as done is on the disk."""

import os
from collections import deque

import pytest

from strixcore.engine.files import flushing, writing
from strixcore.engine.files.messages import CHUNK_BYTES
from tests.support.relay import refused
from tests.support.trees import write_tree
from tests.transfer.test_ends import copy


@pytest.fixture
def flushed(monkeypatch):
    """Inodes, and "all" for a whole file system."""
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(os, "sync", lambda: seen.append("all"))
    monkeypatch.setattr(flushing, "_syncfs", lambda fd: seen.append("all"))
    return seen


def inodes(top):
    return {path.stat().st_ino for path in [top, *top.rglob("*")] if not path.is_symlink()}


@pytest.mark.parametrize("what", ["", "file"])
@pytest.mark.parametrize("there_already", [False, True])
def test_a_small_copy_flushes_each_file_and_name(tmp_path, flushed, what, there_already):
    source = write_tree(tmp_path / "source", {"file": b"1", "sub/deep/file": b"2"})
    (source / "hollow").mkdir()
    (source / "link").symlink_to("file")
    (old := tmp_path / "old").mkdir()
    target = old / "made/too/copy"
    if there_already:
        copy(source / what, target)
        flushed.clear()
    assert copy(source / what, target).done
    assert inodes(target if there_already else old) <= set(flushed)
    assert "all" not in flushed


def test_a_large_copy_flushes_its_file_system_once(tmp_path, flushed):
    files = {f"sub/{n}": b"1" for n in range(flushing.MOST_FSYNCS + 9)}
    assert copy(write_tree(tmp_path / "source", files), tmp_path / "target").done
    assert flushed == ["all"]


def test_what_came_before_a_drop_is_flushed_too(tmp_path, flushed):
    source = write_tree(tmp_path / "source", {"a": b"1", "b": os.urandom(CHUNK_BYTES)})
    before = copy(source, tmp_path / "target", cut=CHUNK_BYTES // 2)
    assert (before.last, flushed) == ("a", [])
    assert copy(source, tmp_path / "target", after=before.last).done
    assert flushed == ["all"]


def test_a_file_that_cannot_be_opened_is_flushed_with_everything(tmp_path, flushed):
    deque(flushing.flush(bytes(tmp_path), [b"x" * 5000]))
    assert "all" in flushed


def test_a_copy_that_the_disk_refuses_at_the_end_fails(tmp_path, monkeypatch):
    def full(fd):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with refused("disk_full"):
        copy(write_tree(tmp_path / "source", {"a": b"1"}), tmp_path / "target")


def test_a_write_flushes_its_name(tmp_path, flushed):
    path = str(tmp_path / "file")
    deque(writing.write(path, b"1", overwrite=False, if_sha256=None, umask=0o22))
    assert inodes(tmp_path) <= set(flushed)
