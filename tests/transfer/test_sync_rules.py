"""A sync's real ends and exchange on real folders, joined in one process in virtual time."""

import contextlib
import hashlib
import itertools
import os
import random
import shutil
import stat
import subprocess
import time
from pathlib import Path

import pytest

from strixcore.engine import tasks
from strixcore.engine.files import flushing
from strixcore.engine.files.messages import CHUNK_BYTES
from strixcore.engine.files.sync import (
    exchange,
    ignoring,
    messages,
    records,
    source,
    target,
)
from strixcore.engine.files.sync.records import Records
from strixcore.engine.files.worker import Worker, run_worker
from strixcore.engine.link.channel import Channel
from strixcore.engine.link.stream import MemoryStream
from strixcore.errors import StrixError
from strixcore.formats.frames import FrameError
from tests.support.conditions import need
from tests.support.trees import describe, drafts, write_tree
from tests.support.virtual import run_virtually

STORED = Path(__file__).parents[1] / "fixtures/syncs-1"


class Killed(ConnectionResetError):
    pass


class Pair:
    def __init__(self, folder):
        self.a, self.b, self.records = folder / "a", folder / "b", Records(folder / "syncs")
        self.a.mkdir(parents=True)

    def sync(self, back=False, exclude=(), ends=(source.Source, target.Target), **options):
        """The tally. `changed` and `deleted` are added to it."""
        roots, tally = (self.b, self.a) if back else (self.a, self.b), exchange.Tally()

        async def serve(worker, stream):
            try:
                await run_worker(worker, Channel(stream))
            except StrixError as error:
                Channel(stream).send_error(error)
            except ConnectionError:
                stream.abort()
            stream.close()

        async def main():
            streams = [MemoryStream(), MemoryStream()]
            serving = [
                tasks.Task(serve(end(str(root), "", self.records, list(exclude)), stream.peer))
                for end, root, stream in zip(ends, roots, streams, strict=True)
            ]
            try:
                channels = map(Channel, streams)
                await exchange.Exchange(
                    *channels, (None, None), self.records, tally, **options
                ).run()
            finally:
                for stream, task in zip(streams, serving, strict=True):
                    stream.abort()
                    await task

        run_virtually(main())
        tally.changed = sorted(path for path, state in tally.states.items() if state)
        tally.deleted = sorted(path for path, state in tally.states.items() if not state)
        return tally


def contents(root):
    """Each file's bytes, and where each link points."""
    found = {}
    for folder, folders, names in os.walk(root):
        for path in (Path(folder, name) for name in folders + names):
            if ".git" in path.parts or path.name.startswith(".strix-"):
                continue
            if path.is_symlink() or path.is_file():
                content = os.readlink(path) if path.is_symlink() else path.read_bytes()
                found[str(path.relative_to(root))] = content
    return found


def git(folder, *words):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([need("git"), *identity, *words], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path)


@pytest.fixture(params=["repository", "plain", "no git"])
def any_pair(request, pair, monkeypatch):
    if request.param == "repository":
        git(pair.a, "init")
    elif request.param == "no git":
        monkeypatch.setattr(ignoring.shutil, "which", lambda name: None)
    return pair


def test_what_git_ignores_stays_behind(any_pair):
    kept = {
        ".gitignore": b"\xef\xbb\xbf*.log\r\n#\r\n!keep.log\r\n/build/\r\nnode_modules\r\n!\r\n",
        "sub/.gitignore": b"secret\n!*.log\n",
        **dict.fromkeys(["keep.log", "sub/a.log", "sub/build/x", "secret", ":odd *\n\udcff"], b"x"),
    }
    lost = ["a.log", "build/keep.log", "sub/node_modules/x", "sub/secret", "sub/.GIT/x", "x.tmp"]
    write_tree(any_pair.a, kept | dict.fromkeys(lost, b"x"))
    assert any_pair.sync(exclude=["*.tmp"]).changed == sorted(kept)
    assert contents(any_pair.b) == kept
    assert not (any_pair.b / ".git").exists()


def test_the_target_keeps_what_it_ignored_and_never_sends_it(any_pair):
    pair = any_pair
    write_tree(pair.a, {".gitignore": b".env\n", ".env": b"secret"})
    pair.sync()
    write_tree(pair.b, {".gitignore": b"", ".env": b"other"})
    back = pair.sync(back=True, force=True)
    assert (back.changed, back.ignored) == ([".gitignore"], [".env"])
    assert pair.sync(force=True).listed.withheld == [".env"]
    assert (contents(pair.a)[".env"], contents(pair.b)[".env"]) == (b"secret", b"other")


def test_a_newly_ignored_or_excluded_file_is_never_deleted(any_pair):
    pair = any_pair
    write_tree(pair.a, dict.fromkeys(["here", "gone", "excluded", "theirs", "other"], b"x"))
    pair.sync()
    write_tree(pair.a, {".gitignore": b"here\ngone\n"})
    write_tree(pair.b, {".gitignore": b"theirs\n"})
    for name in ("gone", "excluded", "theirs", "other"):
        (pair.a / name).unlink()
    assert pair.sync(exclude=["excluded"]).deleted == ["other"]


def test_tracked_files_follow_though_a_rule_names_them_and_inner_repositories_have_their_own(pair):
    files = {".gitignore": b"*.lock\n", "a.lock": b"1", "inner/b.lock": b"1", "inner/own": b"1"}
    write_tree(pair.a, files)
    git(pair.a, "init")
    git(pair.a / "inner", "init")
    write_tree(pair.a, {"inner/.git/info/exclude": b"own\n"})
    git(pair.a, "add", "-f", "a.lock")
    assert pair.sync().changed == [".gitignore", "a.lock", "inner/b.lock"]
    write_tree(pair.a, {"a.lock": b"2"})
    assert pair.sync().changed == ["a.lock"]
    write_tree(pair.b, {"a.lock": b"3"})
    assert pair.sync(back=True).changed == ["a.lock"]


def test_a_repository_that_ignores_the_whole_root_is_passed_over(pair):
    git(pair.a.parent, "init")
    write_tree(pair.a, {"file": b"1", "x.log": b"1"})
    write_tree(pair.a.parent, {".gitignore": b"*.log\n"})
    assert pair.sync().changed == ["file"]
    write_tree(pair.a.parent, {".gitignore": b"*\n"})
    assert pair.sync().changed == ["x.log"]


def test_conflicts_are_named_and_left_until_forced(pair):
    write_tree(pair.a, dict.fromkeys(["both", "ours", "theirs", "del-ours", "del-theirs"], b"0"))
    pair.sync()
    write_tree(pair.a, dict.fromkeys(["both", "ours", "del-theirs", "new", "was/file"], b"a"))
    write_tree(pair.b, dict.fromkeys(["both", "theirs", "del-ours", "new", "was"], b"b"))
    (pair.a / "del-ours").unlink()
    (pair.b / "del-theirs").unlink()
    before = describe(pair.b)
    dry = pair.sync(dry_run=True)
    assert describe(pair.b) == before
    real = pair.sync()
    assert dry.changed == real.changed == ["ours"]
    assert dry.conflicts == real.conflicts == ["both", "del-ours", "del-theirs", "new", "was/file"]
    assert pair.sync(force=True).deleted == ["del-ours", "was"]
    assert contents(pair.b) == contents(pair.a) | {"theirs": b"b"}
    assert pair.sync(back=True).changed == ["theirs"]


def test_force_deletes_no_folder_that_holds_something_ignored(pair):
    write_tree(pair.a, {"x": b"file", "y": b"file"})
    write_tree(pair.b, {".gitignore": b".env\n", "x/.env": b"secret", "y/.git/HEAD": b"x"})
    assert pair.sync(force=True).conflicts == ["x", "y"]


def test_a_missing_empty_or_remade_folder_deletes_nothing(pair):
    write_tree(pair.a, files := {"one": b"1", "sub/two": b"2"})
    pair.sync()
    pair.b.rename(pair.b.with_name("away"))
    with pytest.raises(StrixError, match="file_not_found"):
        pair.sync(back=True)
    pair.b.mkdir()
    assert pair.sync(back=True).deleted == []
    write_tree(pair.b, {"out": b"3"})
    assert pair.sync(back=True).deleted == []
    shutil.rmtree(pair.b)
    pair.sync()
    assert contents(pair.a) == contents(pair.b) == files | {"out": b"3"}


def test_modes_links_holes_and_times(pair):
    write_tree(pair.a, {"own/run": b"1", "a.o": b"1", "z.c": b"1", "large": b"1"})
    os.truncate(pair.a / "large", 8 * CHUNK_BYTES)
    (pair.a / "own").chmod(0o700)
    (pair.a / "link").symlink_to("../nowhere")
    os.mkfifo(pair.a / "pipe")
    os.utime(pair.a / "z.c", (1, 1))
    os.utime(pair.a / "a.o", (2, 2))
    began = time.time() - 1
    pair.sync()
    (pair.a / "pipe").unlink()
    assert describe(pair.b) == describe(pair.a)
    assert (pair.b / "large").stat().st_blocks * 512 <= CHUNK_BYTES
    assert began * 1e9 < (pair.b / "z.c").stat().st_mtime_ns < (pair.b / "a.o").stat().st_mtime_ns
    (pair.a / "own/run").chmod(0o755)
    (pair.b / "own/run").chmod(0o640)
    assert pair.sync().changed == ["own/run"]
    assert stat.S_IMODE((pair.b / "own/run").stat().st_mode) == 0o750


@pytest.mark.parametrize("nameless_files", [True, False])
def test_a_new_folders_files_get_their_modes_and_order(pair, monkeypatch, nameless_files):
    if not nameless_files:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)
    modes = {"new/d": 0o644, "new/c": 0o777, "new/b": 0o400, "new/a": 0o666}
    write_tree(pair.a, {name: name.encode() for name in modes})
    for age, (name, mode) in enumerate(modes.items()):
        (pair.a / name).chmod(mode)
        os.utime(pair.a / name, (age, age))
    pair.sync()
    assert describe(pair.b) == describe(pair.a)
    times = [(pair.b / name).stat().st_mtime_ns for name in modes]
    assert times == sorted(set(times))


def test_only_files_that_changed_or_may_have_are_read_again(pair, monkeypatch):
    write_tree(pair.a, {"sub/one": b"1", "sub/two": b"2", "three": b"3"})
    read, real = [], source.Source._read_state
    monkeypatch.setattr(
        source.Source, "_read_state", lambda *given: read.append(given[1]) or real(*given)
    )
    # All of it happens in the tick in which the files were written.
    monkeypatch.setattr(records, "_TICK_NS", 10**12)
    pair.sync()
    monkeypatch.setattr(records, "_TICK_NS", -(10**12))
    pair.sync()
    assert len(read) == 6
    write_tree(pair.a, {"sub/two": b"22"})
    assert pair.sync().changed == ["sub/two"]
    assert read[6:] == [b"sub/two"]


def test_a_sync_takes_files_up_to_its_limit(pair, monkeypatch):
    monkeypatch.setattr(source, "SYNC_FILES", 3)
    write_tree(pair.a, dict.fromkeys(["a", "b/c", "d"], b""))
    assert len(pair.sync().changed) == 3
    write_tree(pair.a, {f"e/{n}": b"" for n in range(300)})
    with pytest.raises(StrixError, match="too_many_files"):
        pair.sync()


def test_the_oldest_records_go(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "SYNC_RECORDS", 3)
    kept = Records(tmp_path / "syncs")
    for number in range(9):
        kept.make_room(path := kept.folder / f"{number}.index")
        path.touch()
        os.utime(path, (number, number))
    assert sorted(os.listdir(kept.folder)) == ["6.index", "7.index", "8.index"]


def test_a_damaged_baseline_is_named_and_kept(pair):
    write_tree(pair.a, {"file": b"1"})
    pair.sync()
    (path,) = pair.records.folder.glob("*.baseline")
    path.write_bytes(cut := path.read_bytes()[:-9])
    with pytest.raises(StrixError, match="damaged_file"):
        pair.sync()
    assert path.read_bytes() == cut


def test_the_stored_samples_open(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "boot_id", lambda: "boot")
    kept = Records(shutil.copytree(STORED, tmp_path / "syncs"))
    state = messages.state_of(0o644, hashlib.sha256(b"1").hexdigest())
    baseline = records.Baseline(kept, kept.path("baseline", "sample"))
    assert messages.states_in(baseline.listings[b"sub"]) == {b"file": state}
    assert records.Index(kept, "/sample").knows(b"sub/file")
    assert records.Journal(kept, "pair", "/sample").read("revision") == [b"sub/file", state]
    end = source.Source("/sample", "", kept, [])
    assert end._exceptions == records.Exceptions(tracked=["a.lock"], private=[".env"])


LIES = ["../out", "/tmp/out", "a/../../out", ".git/config", "sub/.GIT/x", ".g\u200cit/x", "git~1/x"]


@pytest.mark.parametrize("path", [*LIES, "link/out", "link/deep/out", ".env", "unlisted"])
def test_a_lying_source_reaches_nothing_outside_ignored_or_in_git(pair, path):
    write_tree(pair.b, {".gitignore": b".env\n", ".env": b"secret"})
    write_tree(pair.a, {"file": b"1"})
    (pair.a / "link").symlink_to(outside := write_tree(pair.a.parent / "outside", {"out": b"1"}))
    pair.sync()
    state = messages.state_of(0o644, hashlib.sha256(b"lie").hexdigest())

    class Liar(source.Source):
        def _tell_differences(self, digests):
            folder, name = messages.split(b"other" if path == "unlisted" else path.encode())
            self._listings[folder] = messages.listing({name: state, b"bait": state})
            super()._tell_differences(digests)

        def _send_files(self, fields):
            self._send(messages.pack(messages.Answer()))
            self._send_small(path.encode(), 0o644, 0, b"lie")
            self._say({"end": True})
            yield

    with contextlib.suppress(StrixError):
        pair.sync(ends=(Liar, target.Target), force=True)
    lies = [
        each for each in pair.a.parent.rglob("*") if each.is_file() and each.read_bytes() == b"lie"
    ]
    # With force, the link makes way for a real folder.
    assert lies == ([pair.b / path] if path.startswith("link") else [])
    assert contents(outside) == {"out": b"1"}


@pytest.mark.parametrize("path", ["../outside/out", "link/out", ".env", ".git/config"])
def test_a_lying_journal_deletes_nothing_outside_ignored_or_in_git(pair, path):
    write_tree(pair.a, {"file": b"1"})
    write_tree(pair.b, {".gitignore": b".env\n", ".env": b"1", ".git/config": b"1"})
    (pair.b / "link").symlink_to(write_tree(pair.a.parent / "outside", {"out": b"1"}))
    pair.sync()
    (journal,) = pair.records.folder.glob("*.journal")
    revision = records.Baseline(pair.records, *pair.records.folder.glob("*.baseline")).revision
    state = messages.state_of(0o644, hashlib.sha256(b"1").hexdigest())
    head = records.Journal(pair.records, "", "")._head(revision)
    journal.write_bytes(b"%s%s\0%s\0" % (head, path.encode(), state))
    with contextlib.suppress(FrameError):
        assert pair.sync(force=True).deleted == []
    assert (pair.b / path).exists()


def test_a_lying_target_gets_only_what_the_source_listed(pair):
    write_tree(pair.a, {".gitignore": b".env\n", ".env": b"secret", ".git/config": b"secret"})
    (pair.a / "link").symlink_to(write_tree(pair.a.parent / "outside", {"out": b"secret"}))
    heard = []

    class Liar(target.Target):
        def receive_data(self, data):
            heard.append(data)
            super().receive_data(data)

        def _take_files(self):
            asked = [b".env", b".git/config", b"link/out", b"../outside/out", b"./.env"]
            self._plan.writing |= dict.fromkeys(asked, b"")
            return super()._take_files()

        def _earlier_draft(self, path):
            yield
            return b"", b""

    assert pair.sync(ends=(source.Source, Liar)).changed == [".gitignore", "link"]
    assert b".env\n" in b"".join(heard)
    assert b"secret" not in b"".join(heard)
    assert hashlib.sha256(b"secret").hexdigest().encode() not in b"".join(heard)


class Model:
    """Two people at work, one in each folder. Whatever either writes is unlike anything before."""

    PATHS = ("a", "b", "a/a", "a/b", "b/a", "a/a/a", "c")

    def __init__(self, pair, seed):
        self.pair, self.random, self.numbers = pair, random.Random(seed), itertools.count()
        self.roots = (pair.a, pair.b)
        self.unshared = {pair.a: {}, pair.b: {}}
        """The changes made in each folder that the other has never had."""
        write_tree(pair.a, {"anchor": b""})
        pair.sync()

    def work(self, root, hides_edits=True):
        before, path = contents(root), root / self.random.choice(self.PATHS)
        action = self.random.choice(["write", "write", "edit", "delete", "rename", "link"])
        content = b"%08d" % next(self.numbers)
        if action == "edit" and path.is_file() and not path.is_symlink():
            was = path.stat()
            path.write_bytes(content)
            if hides_edits:
                os.utime(path, ns=(was.st_atime_ns, was.st_mtime_ns))
        else:
            self._clear(root, path)
            others = sorted(contents(root).keys() - {"anchor"})
            if action == "rename" and others:
                (root / self.random.choice(others)).rename(path)
            elif action == "link":
                path.symlink_to(content.decode())
            elif action != "delete":
                path.write_bytes(content)
        after = contents(root)
        for name in before.keys() | after.keys():
            if before.get(name) != after.get(name):
                self.unshared[root].pop(name, None)
                # A rename can bring back what a path had, and that is no change.
                if name in after and action != "rename":
                    self.unshared[root][name] = after[name]

    def _clear(self, root, path):
        for parent in reversed(path.relative_to(root).parents):
            if (root / parent).is_symlink() or (root / parent).is_file():
                (root / parent).unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)

    def check(self):
        for root, other in (self.roots, self.roots[::-1]):
            here, there = contents(root), contents(other)
            for name, content in list(self.unshared[root].items()):
                assert here.get(name) == content, f"{root / name} was lost"
                if there.get(name) == content:
                    del self.unshared[root][name]

    def sync(self, monkeypatch, disturbance):
        """At one of the ends' steps or system calls, it is killed or someone is at work."""
        countdown, real_slice = [self.random.randrange(30)], Worker._work_one_slice

        def due():
            countdown[0] -= 1
            return countdown[0] == -1

        def one_step(worker):
            if due():
                if disturbance == "kill":
                    raise Killed
                self.check()
                self.work(self.random.choice(self.roots), hides_edits=False)
            real_slice(worker)

        def fatal(real):
            def call(*given, **more):
                result = real(*given, **more)
                if due():
                    raise Killed
                return result

            return call

        with monkeypatch.context() as patch, contextlib.suppress(StrixError, ConnectionError):
            patch.setattr("strixcore.engine.files.worker._SLICE_SECONDS", -1)
            if disturbance == "crash":
                naming = ("rename", "replace", "link", "unlink", "mkdir", "rmdir")
                for name in (*naming, "write", "pwrite"):
                    patch.setattr(os, name, fatal(getattr(os, name)))
            elif disturbance:
                patch.setattr(Worker, "_work_one_slice", one_step)
            self.pair.sync(back=self.random.random() < 0.5)
        self.check()


@pytest.mark.parametrize("seed", range(12))
def test_no_change_at_a_target_is_ever_lost(pair, monkeypatch, seed):
    monkeypatch.setattr(ignoring.shutil, "which", lambda name: None)
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    model = Model(pair, seed)
    for _ in range(25):
        for _ in range(model.random.randrange(4)):
            model.work(model.random.choice(model.roots))
        model.sync(monkeypatch, model.random.choice([None, "kill", "crash", "work"]))
    conflicts = {*pair.sync().conflicts, *pair.sync(back=True).conflicts}
    model.check()
    here, there = contents(pair.a), contents(pair.b)
    assert {
        name for name in here.keys() | there.keys() if here.get(name) != there.get(name)
    } == conflicts
    pair.sync(force=True)
    pair.sync(back=True, force=True)
    assert contents(pair.a) == contents(pair.b)


@pytest.mark.parametrize("name", ["changed", "deleted", "new", "fresh/new"])
def test_an_edit_between_the_plan_and_its_turn_is_a_conflict(pair, name):
    write_tree(pair.a, {"changed": b"old", "deleted": b"old"})
    pair.sync()
    write_tree(pair.a, dict.fromkeys(["changed", "new", "fresh/new"], b"new"))
    (pair.a / "deleted").unlink()

    class Overtaken(target.Target):
        def _carry_out(self, *given):
            write_tree(pair.b, {name: b"own"})
            return super()._carry_out(*given)

    assert pair.sync(ends=(source.Source, Overtaken)).conflicts == [name]
    assert contents(pair.b) == contents(pair.a) | {name: b"own"}


@pytest.mark.parametrize("undo", ["deleted", "put back"])
def test_undoing_what_a_killed_sync_did_is_a_change_like_any(pair, monkeypatch, undo):
    write_tree(pair.a, {"anchor": b""} | ({"file": b"old"} if undo == "put back" else {}))
    pair.sync()
    before = contents(pair.b)
    write_tree(pair.a, {"file": b"new"})

    def killed(*given):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(exchange.Exchange, "_record", killed)
        with pytest.raises(Killed):
            pair.sync()
    (pair.b / "file").unlink()
    write_tree(pair.b, before)
    assert pair.sync().changed == []
    assert (contents(pair.b), drafts(pair.b)) == (before, [])


@pytest.mark.parametrize("most_fsyncs", [0, 64])
@pytest.mark.parametrize("killed_in", [None, "_remove_emptied_folders"])
def test_files_and_their_names_are_flushed_before_the_baseline_has_them(
    pair, monkeypatch, most_fsyncs, killed_in
):
    write_tree(pair.a, {"gone/file": b"1", "gone/other": b"1", "old/file": b"1"})
    pair.sync()
    (pair.a / "gone/file").unlink()
    write_tree(pair.a, {"old/file": b"2", "new/deep/file": b"2", "copied": b"2"})
    write_tree(pair.b, {"copied": b"2"})
    if killed_in:
        sync_killed(pair, monkeypatch, killed_in)
    flushed, save, syncfs = [], records.Baseline.save, flushing._syncfs
    monkeypatch.setattr(flushing, "MOST_FSYNCS", most_fsyncs)
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.append(os.fstat(fd).st_ino))
    monkeypatch.setattr(flushing, "_syncfs", lambda fd: flushed.append("all"))
    monkeypatch.setattr(records.Baseline, "save", lambda it: flushed.append("saved") or save(it))
    pair.sync()
    before = flushed[: flushed.index("saved")]
    if most_fsyncs:
        names = ["", "gone", "old", "old/file", "new", "new/deep", "new/deep/file"]
        names += ["copied"] * (not killed_in)
        assert {(pair.b / name).stat().st_ino for name in names} <= set(before)
    else:
        assert before.count("all") == 1
        with pytest.raises(OSError, match="Bad file descriptor"):
            syncfs(-1)


def sync_killed(pair, monkeypatch, step):
    def killed(*given):
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(target.Target, step, killed)
        with pytest.raises((StrixError, ConnectionError)):
            pair.sync()


def test_what_a_power_cut_spoils_during_a_sync_never_travels_back(pair, monkeypatch):
    write_tree(pair.a, {"replaced": b"old"})
    pair.sync()
    write_tree(pair.a, files := dict.fromkeys(["replaced", "emptied", "lost", "whole"], b"good"))
    sync_killed(pair, monkeypatch, "_remove_emptied_folders")
    write_tree(pair.b, {"replaced": b"old", "emptied": b""})
    (pair.b / "lost").unlink()
    monkeypatch.setattr(records, "boot_id", lambda: "the next")
    assert pair.sync(back=True).conflicts == ["emptied"]
    assert contents(pair.a) == files
    assert pair.sync().changed == ["lost", "replaced"]
