"""The stored log: every reader gets every event once, whatever happens to its daemon."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine.sessions.events import EventLog
from strixcore.results.events import Event
from tests.support.virtual import VirtualClock

FIXTURE = Path(__file__).parents[2] / "fixtures/events-1/events.jsonl"


@pytest.fixture(autouse=True)
def _clock():
    VirtualClock()


def event(number):
    return Event(kind="notice", time="2027-01-31T09:30:00.000Z", message=str(number))


def read(log, after, limit=1000):
    page = log.read(after, limit, 10**6, lambda event: True)
    return [int(each.message) for each in page.events], page.next, page.missed


STEPS = st.lists(
    st.one_of(
        st.tuples(st.just("write"), st.integers(1, 3)),
        st.tuples(st.just("read"), st.integers(0, 2), st.integers(1, 4)),
        st.tuples(st.just("restart")),
        st.tuples(st.just("die in a write"), st.integers(1, 60)),
    ),
    max_size=40,
)


@given(STEPS)
def test_several_clients_each_see_every_event_once_across_restarts(steps):
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as at:
        path = Path(at, "events.jsonl")
        log, cursors, heard = EventLog(path), [0, 0, 0], [[], [], []]

        def write(count):
            # As an observer does, it knows how far it has got only from its note.
            first = (log.note("writer") or {"next": 0})["next"]
            log.append("writer", {"next": first + count}, map(event, range(first, first + count)))

        for step, *arguments in [*steps, *(("read", client, 999) for client in range(3))]:
            if step == "write":
                write(*arguments)
            elif step == "read":
                client, limit = arguments
                numbers, cursors[client], missed = read(log, cursors[client], limit)
                heard[client] += numbers
                assert not missed
            else:
                if arguments:
                    write(2)
                    os.truncate(path, len(path.read_bytes().rstrip(b"\0")) - arguments[0])
                log.close()
                log = EventLog(path)
        assert heard == [list(range((log.note("writer") or {"next": 0})["next"]))] * 3
        log.close()


def test_a_reader_that_falls_behind_is_told_and_the_file_stays_bounded(tmp_path):
    log = EventLog(tmp_path / "log", most=100)
    log.append("quiet", {"kept": True})
    for number in range(30_000):
        log.append("busy", {}, [event(number)])
    log.close()
    assert (tmp_path / "log").stat().st_size < 2_000_000
    log = EventLog(tmp_path / "log", most=100)
    numbers, after, missed = read(log, 5)
    assert (missed, numbers[-100:]) == (True, list(range(29_900, 30_000)))
    assert read(log, after) == ([], after, False)
    assert log.note("quiet") == {"kept": True}


def test_a_number_is_not_used_again_after_a_power_cut(tmp_path):
    log = EventLog(tmp_path / "log")
    on_disk = (tmp_path / "log").read_bytes()
    log.append("writer", {}, [event(1), event(2)])
    _, after, _ = read(log, 0)
    (tmp_path / "log").write_bytes(on_disk)
    log = EventLog(tmp_path / "log")
    log.append("writer", {}, [event(3)])
    assert read(log, after)[0] == [3]


@pytest.mark.parametrize("damage", [b"", b"nonsense\n", b'{"version": 99}\n'])
def test_a_log_that_cannot_be_read_is_kept_aside_and_readers_hear_of_the_gap(tmp_path, damage):
    (tmp_path / "log").write_bytes(damage)
    log = EventLog(tmp_path / "log")
    log.append("writer", {}, [event(1)])
    assert (tmp_path / "log.damaged").read_bytes() == damage
    assert read(log, 77) == ([1], 1, True)


def test_a_damaged_line_is_a_gap(tmp_path):
    log = EventLog(tmp_path / "log")
    for number in range(3):
        log.append("writer", {}, [event(number)])
    (tmp_path / "log").write_bytes((tmp_path / "log").read_bytes().replace(b'"1"', b'"1'))
    assert read(EventLog(tmp_path / "log"), 1)[::2] == ([2], True)


def test_the_first_format_opens(tmp_path):
    (tmp_path / "log").write_bytes(FIXTURE.read_bytes())
    log = EventLog(tmp_path / "log")
    page = log.read(0, 99, 10**6, lambda event: True)
    assert [(each.kind, each.name, each.exit_code) for each in page.events] == [
        ("started", "build", None),
        ("failed", "build", 3),
        ("exited", "build", 3),
    ]
    assert log.note(page.events[0].uuid)["result"] == "failed"
