import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from strixcore import BadRequest, HubUnavailable
from tests.support.machine import Gate


def test_the_previous_prompt_does_not_end_a_wait(machine):
    shell, gate = machine.shell(), Gate(machine.folder)
    shell.send(f"{gate.waits}; (exit 4)", submit=True)
    waiting = shell.wait(timeout=0.2)
    assert (waiting.reason, waiting.state) == ("timeout", "running")
    assert "strix sessions wait" in waiting.hint
    gate.open()
    done = shell.wait()
    assert (done.reason, done.exit_code) == ("prompt", 4)
    assert shell.wait(timeout=0.1).reason == "timeout"


def test_a_pattern_is_found_across_writes(machine):
    gate = Gate(machine.folder)
    session = machine.spawn(f"printf 'port 80'; {gate.waits}; printf '80 open\\n'; sleep 99")
    assert session.wait("80").reason == "matched"
    gate.open()
    assert session.wait(r"^port \d+ open$", cursor=0).match == "port 8080 open"


def test_each_match_is_heard_of_once(machine):
    session = machine.spawn("echo hit 1; echo hit 2; echo hit 3")
    assert [session.wait(r"hit \d").match for _ in range(4)] == ["hit 1", "hit 2", "hit 3", None]


def test_a_command_that_falls_back_to_its_prompt_ends_a_wait_for_a_pattern(machine):
    shell = machine.shell()
    shell.send("false", submit=True)
    waited = shell.wait("Listening")
    assert (waited.reason, waited.exit_code) == ("prompt", 1)


def test_a_question_does_not_end_a_wait_for_a_pattern(machine):
    session = machine.spawn("read -r x")
    assert session.wait().reason == "needs_input"
    assert session.wait("never", cursor=0, timeout=0.2).reason == "timeout"


def test_a_second_question_with_no_output_is_not_missed(machine):
    session = machine.spawn("stty -echo; read -r a; read -r b")
    assert session.wait().reason == "needs_input"
    assert session.wait(timeout=0.2).reason == "timeout"
    session.send("one", submit=True)
    assert session.wait().reason == "needs_input"


def test_quiet_ends_a_wait_that_asked_for_it(machine):
    session = machine.spawn("echo begun; sleep 99")
    session.wait("begun")
    assert session.wait(idle=0.05).reason == "idle"


@pytest.mark.parametrize(
    ("sequence", "notice"),
    [(r"\a", "bell"), (r"\033]9;Built\a", "Built"), (r"\033]777;notify;CI;Green\a", "Green")],
)
def test_a_notification_ends_a_wait_and_shows_until_the_next_input(machine, sequence, notice):
    session = machine.spawn(f"printf '{sequence}'; sleep 99")
    assert session.wait().reason == "notified"
    assert notice in session.view().notice
    assert session.wait(timeout=0.1).reason == "timeout"
    session.send("x")
    assert session.view().notice is None


def test_input_and_its_answer_are_one_call(machine):
    session = machine.spawn('while read -r n; do echo "= $((n * 2))"; done')
    session.wait()
    for n in range(20):
        asked = {"text": str(n), "submit": True, "waitMs": 60_000}
        answer = machine.call("sessions_send_input", uuid=session.uuid, **asked)
        assert (answer["reason"], answer["text"]) == ("needs_input", f"{n}\n= {2 * n}\n")


def test_one_wait_supervises_three_sessions_and_hears_of_each_event_once(machine):
    gates = [Gate(machine.folder, name) for name in "ab"]
    idle = machine.shell()
    asker = machine.spawn(f"{gates[0].waits}; read -r x")
    builder = machine.spawn(f"{gates[1].waits}; exit 3")
    hub, sessions = machine.library, [idle, asker, builder]
    news = hub.wait(sessions)
    assert (news.uuid, news.reason) == (idle.uuid, "prompt")
    heard = []
    with ThreadPoolExecutor(1) as pool:
        for gate in gates:
            waiting = pool.submit(hub.wait, sessions, cursors=news.cursors, timeout=60)
            gate.open()
            news = waiting.result()
            heard.append((news.uuid, news.reason, news.exit_code))
    assert heard == [(asker.uuid, "needs_input", None), (builder.uuid, "exited", 3)]
    assert hub.wait(sessions, cursors=news.cursors, timeout=0.2).reason == "timeout"


def test_long_text_keeps_its_ends_and_says_where_the_middle_is(machine):
    session = machine.spawn("seq 20000")
    waited = session.wait(max_chars=1000)
    assert len(waited.text) <= 1000
    assert waited.text.startswith("1\n2\n")
    assert waited.text.endswith("19999\n20000\n")
    middle = session.read(waited.omitted.cursor, max_bytes=waited.omitted.bytes).data
    assert b"\r\n10000\r\n" in middle
    assert session.text(max_chars=0) == ""


@pytest.mark.parametrize("pattern", ["(", "x" * 4097])
def test_a_bad_pattern_is_refused(machine, pattern):
    with pytest.raises(BadRequest, match="pattern"):
        machine.spawn("sleep 99").wait(pattern)


def test_a_pattern_that_would_never_finish_is_refused(machine):
    session = machine.spawn("printf 'a%.0s' $(seq 5000); echo '!'; sleep 99")
    session.wait("!")
    with pytest.raises(BadRequest, match="pattern_too_slow"):
        session.wait(r"(a|aa)+\1$", cursor=0)


def test_a_bell_or_quiet_does_not_hide_a_prompt_that_is_on_its_way(local):
    shell = local.shell()
    shell.send("PS1='$(sleep 0.3)> '", submit=True)
    shell.wait()
    for command, awaited in (("printf '\\a'", {}), ("true", {"idle": 0.05})):
        shell.send(f"{command}; (exit 3)", submit=True)
        while (waited := shell.wait(**awaited, timeout=20)).reason in ("notified", "idle"):
            awaited = {}
        assert (waited.reason, waited.exit_code) == ("prompt", 3)


def test_a_wait_takes_the_cursor_of_a_view_during_a_flood(local):
    flood = local.spawn(
        "perl -e '$| = 1; print 7 * 6 and select undef, undef, undef, 3e-4 while 1'"
    )
    flood.wait("(42){50}")
    for _ in range(60):
        cursor = flood.view().end_cursor
        assert flood.wait(cursor=cursor, timeout=0, max_chars=0).next_cursor >= cursor


def test_a_prompt_that_takes_seconds_to_draw_is_heard_of_once(local):
    shell, gate = local.shell(), Gate(local.folder)
    shell.send(f"PS1='$({gate.waits})> '; (exit 3)", submit=True)
    early = shell.wait(timeout=2.5)
    assert early.reason == "timeout"
    gate.open()
    assert shell.wait(cursor=early.next_cursor, timeout=20).exit_code == 3
    assert shell.wait(timeout=0.1).reason == "timeout"


def test_a_match_on_the_screen_leaves_the_prompt_for_the_next_wait(local):
    shell = local.shell()
    sent = shell.send("echo $((6 * 7))", submit=True)
    assert shell.wait().reason == "prompt"
    assert shell.wait("42", screen=True, cursor=sent.cursor).reason == "matched"
    assert shell.wait(timeout=20).reason == "prompt"


def test_a_wait_on_a_frozen_hub_ends_soon_after_its_timeout(sandbox):
    with sandbox.library() as hub:
        session = hub.spawn("sleep 99")
        os.kill(sandbox.pid("hub.lock"), signal.SIGSTOP)
        with pytest.raises(HubUnavailable, match="not_answering"):
            session.wait(timeout=0.1)
