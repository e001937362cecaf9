"""A copy's two ends on real files, joined by hand: no loop and no link."""

import hashlib
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from strixcore.engine.files.draft import draft_name
from strixcore.engine.files.messages import BATCH_ENTRIES, BATCHES_AHEAD, CHUNK_BYTES
from strixcore.engine.files.receiver import Receiver
from strixcore.engine.files.sender import Sender
from strixcore.errors import StrixError
from strixcore.formats import frames
from tests.support.relay import refused
from tests.support.trees import describe, drafts, write_noise, write_tree


def copy(source, target, *, overwrite=False, after=None, cut=None, alter=lambda data: data):
    """The receiver's progress. After `cut` bytes the link drops."""
    sender = Sender(str(source), after=after)
    receiver = Receiver(str(target), overwrite=overwrite)
    answers, dropped = frames.FrameReader(), False
    try:
        while not (receiver.finished or dropped):
            holds = (each for each in iter(answers.next_frame, None) if b'{"holds"' in each[1][:8])
            sender.receive_data(b"".join(frames.pack(*each) for each in holds))
            data = alter(sender.advance())
            if cut is not None:
                data, dropped, cut = data[:cut], len(data) > cut, cut - len(data)
            answers.feed(feed(receiver, data))
    finally:
        sender.close(resumable=dropped)
        receiver.close(resumable=dropped)
    return receiver.progress


def feed(receiver, data):
    receiver.receive_data(data)
    said = b""
    while not (receiver.wants_data or receiver.finished):
        said += receiver.advance()
    return said


@pytest.fixture
def source(tmp_path):
    return write_tree(tmp_path / "source", {"a": b"first", "sub/b": b"second", "sub/empty": b""})


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target"


def test_modes_links_and_empty_folders_are_kept(source, target):
    (source / "hollow").mkdir(0o710)
    (source / "a").chmod(0o751)
    (source / "sub/b").chmod(0o400)
    for name, points_to in {"up": "..", "dangling": "/no/where", "near": "sub/b"}.items():
        (source / name).symlink_to(points_to)
    for folder in (source / "sub", source):
        folder.chmod(0o555)
    progress = copy(source, target)
    assert describe(target) == describe(source)
    assert (progress.files, progress.bytes, progress.done) == (6, 11, True)


def test_setuid_is_dropped_and_a_pipe_is_reported(source, target):
    (source / "a").chmod(0o6755)
    os.mkfifo(source / "pipe")
    assert copy(source, target).left_out == ["pipe"]
    assert describe(target)["a"][0] == "-rwxr-xr-x"
    with refused("not_a_file"):
        copy(source / "pipe", target / "pipe")
    with refused("not_a_file"):
        copy(source / "a", source / "pipe", overwrite=True)


def test_identical_files_are_not_touched_or_sent(source, target):
    copy(source, target)
    before = (target / "a").stat()
    (source / "new").write_bytes(b"123")
    progress = copy(source, target)
    assert (progress.files, progress.skipped, progress.sent) == (4, 3, 3)
    assert (target / "a").stat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("change", ["same size", "longer", "link", "folder"])
def test_nothing_is_replaced_without_overwrite(source, target, change):
    copy(source, target)
    (changed := source / "a").unlink()
    if change == "link":
        changed.symlink_to("sub")
    elif change == "folder":
        write_tree(changed, {"inner": b"x"})
    else:
        changed.write_bytes(b"FIRST" if change == "same size" else b"first and more")
    before = describe(target)
    with refused("exists"):
        copy(source, target)
    assert describe(target) == before
    copy(source, target, overwrite=True)
    assert describe(target) == describe(source)


def test_a_mode_alone_changes_only_with_overwrite_and_never_the_named_folders(source, target):
    copy(source, target)
    before = describe(target)
    for path in (source / "a", source / "sub", source):
        path.chmod(0o700)
    copy(source, target)
    assert describe(target) == before
    copy(source, target, overwrite=True)
    assert describe(target) == {**describe(source), ".": before["."]}


def test_a_folder_is_never_replaced_or_taken_as_the_parent(source, target):
    write_tree(target, {"a/precious": b"x"})
    before = describe(target)
    for ends in ((source, target), (source / "a", target), (source / "a", f"{target}/new/")):
        with refused("is_a_folder"):
            copy(*ends, overwrite=True)
    assert describe(target) == before


def test_the_two_named_paths_may_be_links_and_missing_parents_are_made(source, target, tmp_path):
    (tmp_path / "from").symlink_to(source)
    (tmp_path / "to").symlink_to(target)
    target.mkdir()
    copy(tmp_path / "from", tmp_path / "to")
    assert describe(target) == describe(source)
    copy(source / "a", target / "x/y/z")
    assert (target / "x/y/z").read_bytes() == b"first"


def test_a_link_at_the_target_is_replaced_and_not_written_through(source, target, tmp_path):
    outside = write_tree(tmp_path / "outside", {"a": b"mine", "b": b"second"})
    before = describe(outside)
    target.mkdir()
    (target / "a").symlink_to(outside / "a")
    (target / "sub").symlink_to(outside)
    copy(source, target, overwrite=True)
    assert (describe(target), describe(outside)) == (describe(source), before)


def test_a_tree_of_more_entries_than_are_listed_at_once(source, target):
    many = BATCH_ENTRIES * (2 * BATCHES_AHEAD + 1)
    for number in range(many):
        (source / f"link{number}").symlink_to("a")
        (source / f"sub/file{number}").write_bytes(b"%d" % number)
    assert copy(source, target).files == 2 * many + 3
    assert describe(target) == describe(source)


def test_a_file_that_claims_to_be_empty_is_read_to_its_end(target):
    target.touch()
    copy("/proc/version", target, overwrite=True)
    assert target.read_bytes() == Path("/proc/version").read_bytes() != b""


@pytest.mark.parametrize("changed", [False, True])
def test_a_cut_file_goes_on_from_its_draft_unless_the_source_has_changed(tmp_path, target, changed):
    big = write_noise(tmp_path / "big", 3)
    copy(big, target, cut=2**21 + 4096)
    assert not target.exists()
    if changed:
        write_noise(big, 3, seed=1)
    assert copy(big, target).sent == (3 if changed else 1) * 2**20
    assert describe(target) == describe(big)
    assert not drafts(tmp_path)


def test_altered_bytes_leave_the_old_file(source, target):
    target.write_bytes(b"old")
    with refused("checksum_mismatch"):
        copy(source / "a", target, overwrite=True, alter=lambda d: d.replace(b"first", b"fjrst"))
    assert target.read_bytes() == b"old"
    assert not drafts(target.parent)


@pytest.mark.parametrize("mode", ["ab", "r+b", "wb"])
def test_a_source_may_grow_while_it_is_read_but_not_change(tmp_path, target, mode):
    big = write_noise(tmp_path / "big", 3)
    os.utime(big, (0, 0))
    before, touched = big.read_bytes(), []

    def touch_once(data):
        if len(data) > CHUNK_BYTES and not touched:
            with open(big, mode) as file:
                touched.append(file.write(b"more"))
        return data

    if mode == "ab":
        copy(big, target, alter=touch_once)
        assert target.read_bytes() == before
    else:
        with refused("source_changed"):
            copy(big, target, alter=touch_once)
        assert not target.exists()


@pytest.mark.parametrize("plant", [os.link, os.symlink])
def test_a_draft_that_someone_planted_is_not_written_to(source, target, tmp_path, plant):
    (victim := tmp_path / "victim").write_bytes(b"mine")
    plant(victim, tmp_path / draft_name(b"target").decode())
    with refused("permission_denied", "bad_path"):
        copy(source / "a", target)
    assert victim.read_bytes() == b"mine"


NAMES = st.sampled_from(["a", "a.b", "a b", "a-", "b", "\n", "é", "\udcff", "x" * 255])
TREES = st.recursive(
    st.binary(max_size=40), lambda inner: st.dictionaries(NAMES, inner, max_size=4), max_leaves=10
)


def build(path, tree):
    if isinstance(tree, bytes):
        return path.write_bytes(tree)
    path.mkdir()
    return [build(path / name, inner) for name, inner in tree.items()]


@settings(max_examples=60)
@given(tree=TREES, cuts=st.lists(st.integers(0, 2500), max_size=3))
def test_any_tree_arrives_whole_however_often_it_is_cut(tree, cuts):
    with tempfile.TemporaryDirectory() as folder:
        source, target, after = Path(folder, "source"), Path(folder, "target"), None
        build(source, tree)
        for cut in cuts:
            after = copy(source, target, cut=cut, after=after).last or after
            arrived = describe(target) if target.exists() else {}
            whole = {name: each for name, each in arrived.items() if not name.endswith(".part")}
            assert whole.items() <= describe(source).items()
        assert copy(source, target, after=after).done
        assert describe(target) == describe(source)


def entry(kind, path, **more):
    return {"kind": kind, "path": path, "mode": 0o777, **more}


HOSTILE_ENTRIES = st.builds(
    entry,
    st.sampled_from(["file", "link", "folder", "folder_end"]),
    st.lists(st.sampled_from(["", ".", "..", "l", "d", "secret", "\0"]), max_size=3).map("/".join),
    pointsTo=st.sampled_from(["..", "../outside", "../outside/secret", "\0", ""]),
    mode=st.sampled_from([0, 0o500, 0o777, -1]),
)


def receive_from_hostile(folder, entries):
    """The error's code, if any, having checked that nothing beside the target has changed."""
    write_tree(folder, {"outside/secret": b"mine"})
    before = describe(folder)
    stream = frames.pack_message({"entries": entries, "last": True})
    content = frames.pack_message({"keep": 0}) + frames.pack(frames.DATA, b"evil")
    content += frames.pack_message({"sha256": hashlib.sha256(b"evil").hexdigest()})
    stream += content * sum(each["kind"] == "file" for each in entries)
    receiver = Receiver(str(folder / "target"), overwrite=True)
    try:
        feed(receiver, stream + frames.pack_message({"end": True}))
    except StrixError as error:
        return error.code
    finally:
        receiver.close(resumable=False)
        assert describe(folder, without="target") == before
        assert not (folder / "target").is_symlink()
    return None


@pytest.mark.parametrize(
    ("entries", "code"),
    [
        ([entry("file", "../outside/secret")], "bad_copy"),
        ([entry("file", "FOLDER/outside/secret")], "bad_copy"),
        ([entry("folder", "d"), entry("file", "d/../../escaped")], "bad_copy"),
        ([entry("link", "", pointsTo="outside")], "bad_copy"),
        ([entry("link", "l", pointsTo="../outside"), entry("file", "l/secret")], "bad_path"),
        ([entry("link", "l", pointsTo="../outside/secret"), entry("file", "l")], None),
        ([entry("link", "l", pointsTo=".."), entry("folder", "l"), entry("file", "l/x")], None),
    ],
)
def test_a_source_cannot_write_outside_the_target(tmp_path, entries, code):
    aimed = [{**each, "path": each["path"].replace("FOLDER", str(tmp_path))} for each in entries]
    assert receive_from_hostile(tmp_path, [entry("folder", ""), *aimed]) == code


@given(st.sampled_from(["file", "folder", "link"]), st.lists(HOSTILE_ENTRIES, max_size=5))
def test_no_listing_reaches_outside_the_target(root, entries):
    with tempfile.TemporaryDirectory() as folder:
        # Deep enough that even a broken guard would stay in this folder.
        receive_from_hostile(Path(folder, "1/2/3"), [entry(root, "", pointsTo="outside"), *entries])


@pytest.mark.parametrize("other", ["publishes", "rewrites", "is quicker"])
def test_a_copy_that_another_overtakes_asks_for_a_new_try(tmp_path, target, other):
    source, draft = tmp_path / "file", tmp_path / draft_name(b"target").decode()
    source.write_bytes(b"first half, second half")
    if other != "is quicker":
        draft.write_bytes(b"first half")

    def overtake(data):
        if b'"keep"' in data and other == "rewrites":
            draft.write_bytes(b"something else")
        elif b'"keep"' in data:
            draft.unlink(missing_ok=True)
            target.write_bytes(source.read_bytes())
        return data

    with refused("target_busy"):
        copy(source, target, overwrite=other == "publishes", alter=overtake)
    assert copy(source, target).done
    assert (target.read_bytes(), drafts(tmp_path)) == (source.read_bytes(), [])
