import errno
import os
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.errors import BadRequest, Unavailable
from strixcore.ring import Ring, RingWriter

steps = st.lists(st.tuples(st.binary(max_size=90), st.integers(-120, 400), st.integers(1, 80)))


@given(st.integers(1, 40), steps)
def test_a_ring_reads_as_the_tail_of_a_byte_string(capacity, steps):
    with tempfile.TemporaryDirectory() as folder:
        writer, whole = RingWriter(f"{folder}/ring", capacity), b""
        ring = Ring(f"{folder}/ring")
        for data, cursor, most in steps:
            writer.append(data)
            whole += data
            if cursor > len(whole):
                with pytest.raises(BadRequest, match="cursor_past_end"):
                    ring.read(cursor, most)
                continue
            asked = cursor if cursor >= 0 else max(0, len(whole) + cursor)
            start = max(asked, len(whole) - capacity)
            assert ring.read(cursor, most) == (start, whole[start : start + most], start - asked)
        writer.close()
        assert Path(folder, "ring").stat().st_size <= 256 + 2 * capacity


@given(st.integers(1, 200), st.lists(st.tuples(st.binary(min_size=1, max_size=30), st.booleans())))
def test_what_a_full_disk_refuses_is_counted_and_never_misread(capacity, writes):
    real = os.pwrite

    def header_only(fd, data, offset):
        if offset:
            raise OSError(errno.ENOSPC, "full")
        return real(fd, data, offset)

    with tempfile.TemporaryDirectory() as folder:
        writer, whole = RingWriter(f"{folder}/ring", capacity), []
        for data, full in writes:
            with mock.patch("os.pwrite", header_only if full else real):
                writer.append(data)
            whole += [None] * len(data) if full else data
        writer.close()
        cursor = 0
        while cursor < len(whole):
            chunk = Ring(f"{folder}/ring").read(cursor)
            assert chunk.cursor == cursor + chunk.dropped_before
            assert list(chunk.data) == whole[chunk.cursor : chunk.end]
            assert chunk.end > cursor
            cursor = chunk.end


def test_a_reader_that_is_lapped_in_mid_read_gets_only_whole_bytes(tmp_path):
    writer, real = RingWriter(tmp_path / "ring", 8), os.pread
    writer.append(b"01234567")
    laps = [b"89abcdefghij"]

    def lapping(fd, size, offset):
        if offset and laps:
            writer.append(laps.pop())
        return real(fd, size, offset)

    with mock.patch("os.pread", lapping):
        assert Ring(tmp_path / "ring").read(0) == (12, b"cdefghij", 12)
    writer.close()


@pytest.mark.parametrize("keep", [0, 20, 260])
def test_a_ring_that_was_cut_short_says_so(tmp_path, keep):
    writer = RingWriter(tmp_path / "ring", 100)
    writer.append(b"x" * 50)
    writer.close()
    os.truncate(tmp_path / "ring", keep)
    with pytest.raises(Unavailable, match="damaged_output"):
        Ring(tmp_path / "ring").read()
