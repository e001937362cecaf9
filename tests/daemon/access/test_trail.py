import os

from strix_frontends.daemon.access.trail import Trail
from strix_frontends.runtime import loop
from strixcore.limits import AUDIT_HELD_BYTES
from strixcore.results.access import AuditEntry


def add(trail, count=1, text=""):
    for _ in range(count):
        trail.append(
            AuditEntry(
                number=trail.last + 1,
                time="2027-01-01T00:00:00.000Z",
                caller="cli",
                door="socket",
                operation="x",
                arguments={"text": text},
                outcome="ok",
            )
        )


def numbers(trail, after=None, limit=1000):
    return [entry.number for entry in loop.run(trail.read(after, limit)).entries]


def test_the_log_stays_bounded_and_keeps_the_newest_without_a_gap(tmp_path):
    trail = Trail(tmp_path / "audit.jsonl", most_bytes=100_000)
    add(trail, 1000, "é\n" * 20)
    assert 50_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 100_000
    kept = numbers(trail)
    assert len(kept) > 150
    assert kept == list(range(1001 - len(kept), 1001))
    assert numbers(trail, limit=2) == [999, 1000]
    assert numbers(trail, after=900, limit=2) == [901, 902]
    assert numbers(trail, after=1000) == []


def test_numbers_go_on_after_a_restart_and_a_torn_line(tmp_path):
    path = tmp_path / "audit.jsonl"
    add(Trail(path), 2, "x" * 100_000)
    with path.open("ab") as file:
        file.write(b'{"version":1,"numb')
    add(trail := Trail(path))
    assert numbers(trail) == [1, 2, 3]


def test_a_log_that_cannot_be_written_is_reported_once_and_loses_nothing(tmp_path, caplog):
    trail = Trail(tmp_path / "later" / "audit.jsonl")
    add(trail, 3)
    assert len(caplog.records) == 1
    assert numbers(trail) == [1, 2, 3]
    (tmp_path / "later").mkdir()
    add(trail)
    assert numbers(trail) == numbers(Trail(tmp_path / "later" / "audit.jsonl")) == [1, 2, 3, 4]


def test_the_entries_that_are_held_stay_bounded(tmp_path):
    trail = Trail(tmp_path / "later" / "audit.jsonl")
    add(trail, 9, "x" * (AUDIT_HELD_BYTES // 4))
    assert numbers(trail) == [7, 8, 9]


def test_an_entry_that_is_cut_short_is_written_again(tmp_path, monkeypatch):
    trail, write = Trail(tmp_path / "audit.jsonl"), os.write
    with monkeypatch.context() as nearly_full:
        nearly_full.setattr(os, "write", lambda fd, data: write(fd, data[:20]))
        add(trail)
    add(trail)
    assert numbers(Trail(tmp_path / "audit.jsonl")) == [1, 2]
