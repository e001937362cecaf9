"""When a target is told, with no clock, and what it is given, with no process."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strix_frontends.daemon.notify.rules import Backlog, Place, is_wanted, without_echoes
from strix_frontends.daemon.notify.targets import Target, notification
from strixcore.limits import NOTIFY_PENDING
from strixcore.results.events import Event
from strixcore.results.notifications import DEFAULT_KINDS


def event(kind="blocked", uuid="a", **more):
    return Event(kind=kind, time="", uuid=uuid, **{"node": "web", "name": uuid, **more})


OFFLINE, ONLINE = (event(kind, None, node_id="n") for kind in ("node_offline", "node_online"))


def tries(timeline, works=lambda now: True, kinds=DEFAULT_KINDS):
    """The time and the events of each try, for events at these times."""
    backlog, made = Backlog(kinds, Place(0), 0), []
    for number, (at, each) in enumerate([*timeline, (float("inf"), None)], 1):
        while (due := backlog.due()) is not None and due < at:
            batch = backlog.ripe(due)
            made.append((due, [pending.event for pending in batch]))
            backlog.settled(batch) if works(due) else backlog.failed(batch, due)
        if each:
            backlog.hear(number, each, at)
    assert backlog.place() == Place(len(timeline))
    return made


def test_an_event_is_told_once_after_a_few_seconds_and_other_kinds_never():
    assert tries([(0, event("started")), (1, event()), (2, event("notice"))]) == [(4, [event()])]


def test_a_newer_request_of_a_session_replaces_the_older():
    first, second = event(message="ls"), event(message="rm")
    assert tries([(0, first), (2, second)]) == [(5, [second])]


def test_a_burst_is_one_and_a_steady_stream_does_not_put_it_off():
    stream = [(second, event(uuid=str(second))) for second in range(20)]
    assert tries(stream[:3]) == [(5, [each for _, each in stream[:3]])]
    assert [(at, len(events)) for at, events in tries(stream)] == [(10, 8), (18, 8), (22, 4)]


def test_a_node_must_stay_offline_for_two_minutes_and_delays_nothing_else():
    assert tries([(0, OFFLINE), (119, ONLINE)]) == []
    assert tries([(0, OFFLINE), (1, event())]) == [(4, [event()]), (120, [OFFLINE])]


def test_time_asleep_does_not_count_against_a_node():
    backlog = Backlog(DEFAULT_KINDS, Place(0), 0)
    backlog.hear(1, OFFLINE, 0)
    backlog.slept(3600)
    assert (backlog.ripe(3700), backlog.due()) == ([], 3720)


def test_a_failure_is_tried_a_few_times_and_then_given_up():
    assert [at for at, _ in tries([(0, event())], lambda now: False)] == [3, 8, 28, 88, 328]


def test_new_events_neither_wait_for_a_retry_nor_use_up_its_tries():
    others = [(30 + 4 * n, event(uuid=f"b{n}")) for n in range(5)]
    made = tries([(0, event()), *others], lambda now: now > 80)
    assert made[3][0] == 33
    assert event() in made[-1][1]


def test_the_backlog_is_bounded():
    flood = [(0, event("exited", str(n))) for n in range(NOTIFY_PENDING + 5)]
    assert [len(events) for _, events in tries(flood, kinds=["exited"])] == [NOTIFY_PENDING]


@given(st.lists(st.sampled_from(["session", "node", "works", "fails", "restart"]), max_size=40))
def test_restarts_at_any_moment_neither_lose_nor_repeat_an_event(steps):
    log, told, now, failures = [], [], 0, 0
    backlog = Backlog(DEFAULT_KINDS, Place(0), now)
    stored = backlog.place()
    for step in [*steps, *["works"] * (len(steps) + 1)]:
        now += 1
        if step == "session":
            log.append(event(uuid=str(len(log))))
        elif step == "node":
            log.append(event("node_offline", None, node_id=str(len(log))))
        elif step == "restart":
            backlog = Backlog(DEFAULT_KINDS, stored, now)
        elif (due := backlog.due()) is not None:
            batch = backlog.ripe(now := max(now, due))
            if step == "fails" and (failures := failures + 1) < 4:
                backlog.failed(batch, now)
            else:
                told += [pending.event for pending in batch]
                promised = backlog.place(without=batch)
                backlog.settled(batch)
                assert backlog.place() == promised
            stored = backlog.place()
        for number, each in list(enumerate(log, 1))[backlog.after :]:
            backlog.hear(number, each, now)
    assert sorted(told, key=log.index) == log


def test_attention_must_still_be_wanted_and_a_bell_beside_it_is_not_told_too():
    assert is_wanted("done", "done")
    assert is_wanted("notice", "blocked")
    assert not any(is_wanted("blocked", now) for now in (None, "done"))
    rings, other = event("notice"), event("notice", "b")
    assert without_echoes([event(), rings, other]) == [event(), other]


def program(kind, events, with_text=True):
    target = Target(name="t", type=kind, address="x://secret", kinds=[], with_text=with_text)
    return notification(target, events)


def test_a_url_is_told_the_message_only_if_that_was_asked_for():
    events = [event("failed", "0123456789", name=None, message="private")]
    for with_text, end in ((False, ""), (True, ": private")):
        made = program("url", events, with_text)
        assert json.loads(made.stdin)["body"] == f"01234567 on web has failed{end}"
        assert "secret" not in str(made.argv)


def test_a_large_burst_is_short_and_a_command_still_gets_all_of_it():
    events = [event(uuid=str(n), message="x\n" * 250) for n in range(30)]
    told = json.loads(program("command", events).stdin)
    assert (told["title"], told["name"], len(told["events"])) == ("Strix: 30 events", "0", 30)
    assert told["body"].splitlines()[10:] == ["and 20 more"]
    assert len(told["body"]) < 2000


@pytest.mark.parametrize(
    ("platform", "name", "shown"),
    [
        ("linux", "notify-send", r'&lt;b&gt;"x"&amp; \\074 [2J'),
        ("darwin", "osascript", r'<b>"x"& \074 [2J'),
    ],
)
def test_text_stays_text_on_a_desktop(monkeypatch, platform, name, shown):
    monkeypatch.setattr(sys, "platform", platform)
    argv = program("desktop", [event(name="-u", message='<b>"x"&\n\\074\x1b[2J')]).argv
    assert [argv[0], *argv[-3:]] == [name, "--", "Strix: blocked", f"-u on web is blocked: {shown}"]
