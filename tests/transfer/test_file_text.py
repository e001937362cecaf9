"""files_read, files_write and files_edit: their rules with no process, then through a daemon."""

import hashlib
import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strix_frontends.runtime import loop
from strixcore import BadRequest, NotFound, StrixError, Unavailable, limits
from strixcore.engine import tasks
from strixcore.engine.files import disk, editing, reading, writing
from tests.keeper.test_hung_mount import HungMount
from tests.support.mcp import McpClient
from tests.support.trees import drafts

BOM = b"\xef\xbb\xbf"


def finish(steps):
    try:
        while True:
            next(steps)
    except StopIteration as end:
        return end.value


def read(path, line=1, lines=None, chars=16_000, column=1):
    return finish(reading.read(str(path), reading.Span(line, column, lines, chars)))


def edited(data, old, new, every=False):
    return finish(editing.replace("file", data, old, new, every))[0]


@given(
    st.text("aé😀\r\n\x0c\u2028\ufeff", max_size=40),
    st.integers(1, 9),
    st.none() | st.integers(1, 3),
    st.integers(1, 9),
)
def test_the_pieces_of_a_read_make_up_the_file(text, chars, lines, chunk):
    data, got, line, column = text.encode(), "", 1, 1
    while line:
        chunks = [data[at : at + chunk] for at in range(0, len(data), chunk)]
        part = finish(reading._read("file", chunks, reading.Span(line, column, lines, chars), True))
        assert len(part.text) <= chars
        assert part.text.count("\n") <= (lines or chars)
        assert part.first_line == got.count("\n") + 1
        got += part.text
        line, column = (line, part.next_column) if part.next_column else (part.next_line, 1)
    assert got == text
    assert part.total_lines == len(data.replace(b"\r", b"x").splitlines())
    assert part.sha256 == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"\x7fELF\0\0", "binary_file"),
        ("one\n".encode("utf-16"), "UTF-16"),
        ("one\ncafé\n".encode("latin-1"), "line 2 of .* is not UTF-8"),
    ],
)
def test_what_is_not_text_is_named(tmp_path, data, said):
    (path := tmp_path / "file").write_bytes(data)
    with pytest.raises(BadRequest, match=said):
        read(path)


def test_a_folder_gives_its_entries_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "FOLDER_ENTRIES", 3)
    (tmp_path / "sub").mkdir()
    (tmp_path / "a\nb").touch()
    (tmp_path / os.fsdecode(b"\xff")).touch()
    assert read(tmp_path).text == "\\xff\na\\nb\nsub/\n"
    assert read(tmp_path, line=9).hint == "it ends at line 3"
    (tmp_path / "more").touch()
    with pytest.raises(BadRequest, match="too_large"):
        read(tmp_path)


def test_a_file_is_counted_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "FILE_COUNTED_BYTES", 10)
    (path := tmp_path / "file").write_text("a\n" * 5)
    assert read(path).total_lines == 5
    path.write_text("a\n" * 5 + "b")
    assert (read(path, line=6).text, read(path).total_lines) == ("b", None)


@pytest.mark.parametrize(
    ("data", "old", "new", "wanted"),
    [
        (b"a\r\nb\r\nc", b"a\nb", b"x\ny\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb\r\n", b"a\r\nb", b"x\ny", b"x\r\ny\r\n"),
        (b"a\r\nb\r\n", b"b", b"x\ny", b"a\r\nx\r\ny\r\n"),
        (b"a\r\nb\r\n", b"\nb", b"", b"a\r\n"),
        (b"a\rb\r", b"a\nb", b"x\ny", b"x\ry\r"),
        (b"a\r\nb\nc\r\nd\n", b"a\nb\nc", b"A\nB\nC", b"A\r\nB\nC\r\nd\n"),
        (b"a\r\nb\nc\r\n", b"b", b"x\ny", b"a\r\nx\ny\nc\r\n"),
        (BOM + b"a\n", b"a", b"b", BOM + b"b\n"),
        (BOM + b"a\n", BOM + b"a", b"b", BOM + b"b\n"),
        (b"caf\xe9 = 1\n", b"1", b"2", b"caf\xe9 = 2\n"),
        (b"a\r\nb\r\n", b"a\r\n", b"a\n", b"a\nb\r\n"),
    ],
)
def test_an_edit_keeps_line_ends_and_every_other_byte(data, old, new, wanted):
    assert edited(data, old, new) == wanted


@given(st.lists(st.sampled_from([b"a", b"b", b"\n", b"\r\n"]), max_size=20), st.data())
def test_an_edit_and_its_reverse_give_the_file_back(pieces, data):
    start = data.draw(st.integers(0, len(pieces)))
    stop = data.draw(st.integers(start, len(pieces)))
    whole = b"".join([*pieces[:start], b"<", *pieces[start:stop], b">", *pieces[stop:]])
    old = b"<%s>" % b"".join(pieces[start:stop]).replace(b"\r", b"")
    assert edited(whole, old, old.upper() + b"!").lower().replace(b"!", b"") == whole


@pytest.mark.parametrize(
    ("old", "said"),
    [
        (b"x = 1", "2 times, at lines 2, 4;"),
        (b"def f():\n\tx = 1", "only in white space from the text at line 1"),
        (b"def g():\n  x = 2", "differs at line 4"),
        (b"zzzz", "no line is like it"),
        (b"aa", "2 times, at lines 5, 5;"),
    ],
)
def test_no_match_or_several_says_where(old, said):
    with pytest.raises(BadRequest, match=said):
        edited(b"def f():\r\n  x = 1\r\ndef g():\r\n  x = 1\r\naaa", old, b"")


def test_an_edit_does_not_mix_encodings():
    with pytest.raises(BadRequest, match="not_utf8"):
        edited(b"caf\xe9 = 1\n", b"1", "é".encode())


def test_an_edit_works_up_to_its_limit_and_cannot_grow_past_it(tmp_path):
    (path := tmp_path / "file").write_bytes(b"a" * (limits.FILE_EDIT_BYTES - 1) + b"b")
    assert finish(writing.edit(str(path), b"b", b"c", every=False)).replaced == 1
    with pytest.raises(BadRequest, match="too_large"):
        finish(writing.edit(str(path), b"a", b"a" * 10**6, every=True))
    os.truncate(path, 5 * 10**9)
    with pytest.raises(BadRequest, match="too_large"):
        finish(writing.edit(str(path), b"c", b"d", every=False))


@pytest.mark.parametrize("fault", ["stopped", "changed"])
def test_a_write_that_is_stopped_or_overtaken_changes_nothing(tmp_path, fault):
    (path := tmp_path / "file").write_text("old")
    steps = writing.write(str(path), b"new", overwrite=True, if_sha256=None, umask=0)
    next(steps)
    if fault == "stopped":
        steps.close()
    else:
        path.write_text("older")
        with pytest.raises(Unavailable, match="file_changed"):
            finish(steps)
    assert (path.read_text()[:3], drafts(tmp_path)) == ("old", [])


def test_a_hung_mount_takes_few_threads_and_holds_up_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setattr(disk, "FILE_STALL_SECONDS", 0.5)
    (healthy := tmp_path / "healthy").write_text("fine")
    paths = [tmp_path / f"{n % 4}/{n}" for n in range(200)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(tmp_path / "mount/file")
    mount = HungMount(tmp_path / "mount")

    async def attempt(path):
        try:
            return await disk.run_steps(
                str(path), reading.read(str(path), reading.Span(1, 1, 1, 9))
            )
        except StrixError as error:
            return error.code

    async def main():
        assert set(await tasks.gather(map(attempt, paths))) == {"file_stalled"}
        assert disk._in_use["all", ""] == 4 * limits.FILE_THREADS_A_FOLDER
        monkeypatch.setattr(disk, "FILE_STALL_SECONDS", 30)
        assert (await attempt(healthy)).text == "fine"
        assert await tasks.offload(lambda: "free") == "free"
        mount.abort()
        while disk._in_use:
            await tasks.wait(disk._freed)

    try:
        loop.run(main())
    finally:
        mount.abort()


def test_a_file_is_written_read_and_edited(machine, tmp_path):
    hub, path, on = machine.library, tmp_path / "new/folder/file", {"node": machine.node}
    written = hub.write_file(path, "one\r\nsecret\r\nthree", **on)
    assert (written.bytes, path.stat().st_mode & 0o111) == (18, 0)
    part = hub.read_file(path, offset=2, limit=1, **on)
    assert (part.text, part.next_line, part.total_lines) == ("secret\r\n", 3, 3)
    with pytest.raises(BadRequest, match="exists"):
        hub.write_file(path, "", **on)
    path.chmod(0o751)
    (link := tmp_path / "link").symlink_to(path)
    change = hub.edit_file(link, "secret\n", "", **on)
    assert (path.read_bytes(), change.replaced) == (b"one\r\nthree", 1)
    with pytest.raises(BadRequest, match="sha256_mismatch"):
        hub.write_file(path, "secret", if_sha256=part.sha256, overwrite=True, **on)
    hub.write_file(link, b"\xff\xfe\0", if_sha256=change.sha256, **on)
    assert path.read_bytes() == b"\xff\xfe\0"
    hub.write_file(link, "", overwrite=True, **on)
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"", 0o751)
    assert link.is_symlink()
    entries = [each for each in hub.call("audit_read")["entries"] if str(tmp_path) in str(each)]
    assert {each["operation"] for each in entries} == {"files_read", "files_write", "files_edit"}
    assert "secret" not in json.dumps(entries)


def test_pipes_devices_and_missing_files_are_clear_errors(local, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    for path in (pipe, "/dev/zero"):
        with pytest.raises(BadRequest, match="not_a_file"):
            local.library.read_file(path)
    with pytest.raises(BadRequest, match="not_a_file"):
        local.library.write_file(pipe, "x", overwrite=True)
    with pytest.raises(NotFound):
        local.library.edit_file(tmp_path / "missing", "a", "b")
    with pytest.raises(BadRequest, match="relative"):
        local.call("files_read", path="file")
    with pytest.raises(BadRequest, match="either text or"):
        local.call("files_write", path=str(tmp_path / "file"))


def test_edits_at_the_same_moment_all_take_effect(local, tmp_path):
    (path := tmp_path / "file").write_text("".join(f"<{n}>" for n in range(20)))
    (link := tmp_path / "link").symlink_to(path)

    def edit(n):
        local.library.edit_file([path, link][n % 2], f"<{n}>", "x")

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(edit, range(20)))
    assert path.read_text() == "x" * 20


def test_ten_lines_of_a_huge_file_cost_what_ten_lines_do(local, tmp_path):
    def bytes_read():
        with open(f"/proc/{local.hub.pid('hub.lock')}/io") as counts:
            return int(counts.readline().split()[1])

    (path := tmp_path / "huge").write_text("line\n" * 10)
    os.truncate(path, 5 * 10**9)
    before = bytes_read()
    part = local.library.read_file(path, limit=10, max_chars=1000)
    assert (part.text, part.next_line, part.sha256) == ("line\n" * 10, 11, None)
    assert bytes_read() - before < 10**7


def test_over_mcp_text_full_of_escapes_is_still_cut_only_at_its_end(shared, tmp_path):
    (path := tmp_path / "log").write_text(text := "\x1b[1m\x1b\x1b\n" * 9000)
    part = McpClient(shared).call("files_read", path=str(path))
    assert "cut" not in part
    assert part["text"] == text[: 7 * (part["nextLine"] - 1)] != ""


def test_the_commands_pass_exact_bytes_past_one_reads_limit(shared, tmp_path):
    data, path = BOM + b"x" * (limits.FILE_READ_CHARS + 5) + b"\r\nend", tmp_path / "file"
    shared.strix("files", "write", path, input=data, text=False)
    assert shared.strix("files", "edit", path, "end", "END").stdout == "Replaced it in 1 place.\n"
    assert shared.strix("files", "read", path, text=False).stdout == data[:-3] + b"END"
    assert shared.strix("files", "read", path, "--offset", 2, "--limit", 1).stdout == "END"
    assert "strix cp" in shared.strix("files", "write", path, input="x" * 2**24, status=1).stderr


def test_an_old_node_says_to_update(old_node):
    with pytest.raises(Unavailable, match="strix nodes update"):
        old_node.library.read_file("file", node="old")


def test_node_stands_for_node_id(machine, tmp_path):
    place = {"path": str(tmp_path / "a/file"), "node": machine.node or "local"}
    machine.call("files_write", **place, text="one")
    machine.call("files_edit", **place, old="one", new="two")
    assert machine.call("files_read", **place)["text"] == "two"
    ends = {"from": place | {"path": str(tmp_path / "a")}, "to": {"path": str(tmp_path / "b")}}
    assert machine.call("files_sync", **ends)["changed"] == ["file"]
    with pytest.raises(NotFound, match="node_not_found"):
        machine.call("files_read", **place | {"node": "nowhere"})
    with pytest.raises(BadRequest, match="nodeId and node differ"):
        machine.call("files_read", **place, nodeId="other")
