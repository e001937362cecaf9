"""OSC 7501: what counts as a report, and what the records add up to."""

import base64

import pytest

from strixcore.engine.terminal.reports import Records, Report
from strixcore.engine.terminal.scanner import Scanner
from strixcore.results.sessions import ProgramStatus


def text(words):
    return base64.b64encode(words.encode()).decode()


def status_after(*bodies):
    records = Records()
    for body in bodies:
        records.take(body.encode(), 0)
    return records.status()


def test_a_report_gives_its_fields_padded_or_not():
    for message in (text("Run é?"), text("Run é?").rstrip("=")):
        report = f"state=blocked:kind=permission:progress=40:app=tool:msg={message}"
        assert status_after(report) == ProgramStatus(
            state="blocked", kind="permission", message="Run é?", app="tool", progress=40
        )


@pytest.mark.parametrize(
    "body", ["junk:state=done", "state=idle:state=done", "state=done:new=1", "state=done:kind=auth"]
)
def test_what_is_malformed_unknown_or_repeated_is_skipped(body):
    assert status_after(body) == ProgramStatus(state="done")


@pytest.mark.parametrize(
    "rest",
    [
        "state=dancing",
        "state=done:id=a//b",
        "state=done:id=a b",
        f"state=done:id={'a' * 33}",
        f"state=done:id={'/'.join('a' * 9)}",
        "state=done:msg=A",
        f"state=done:msg={text(chr(27))}",
        f"state=done:msg={text('x' * 2049)}",
        f"state=done:title={text('x' * 193)}",
        f"state=done:app={'a' * 33}",
        f"state=done:{'k' * 17}=1",
        f"state=done:x={'y' * 4096}",
    ],
)
def test_a_bad_report_changes_nothing(rest):
    assert status_after("state=working", rest) == ProgramStatus(state="working")


def test_a_blocked_child_blocks_the_whole_and_inherits_the_app():
    tree = ["state=working:app=tool", "state=blocked:id=a/b:kind=auth"]
    assert status_after(*tree) == ProgramStatus(state="blocked", kind="auth", app="tool")
    assert status_after(*tree, "state=clear:id=a").state == "working"
    assert status_after(*tree, "state=clear") is None


def test_the_root_outlasts_any_number_of_children():
    children = [f"state=done:id=n{number}" for number in range(999)]
    assert status_after("state=working", *children).state == "working"


def test_the_records_can_be_given_to_another_terminal_and_to_the_next_daemon():
    first, second, third = Scanner("n"), Scanner("n"), Scanner("n")
    reports = f"\x1b]7501;state=working:app=x\x07\x1b]7501;state=blocked:id=a:msg={text('?')}\x1b\\"
    for at, byte in enumerate(reports.encode()):
        list(first.scan(bytes([byte]), at))
    list(second.scan(first.records.sequence(), 0))
    third.restore(first.checkpoint())
    assert first.records.status().message == "?"
    assert first.records.saved() == second.records.saved() == third.records.saved()
    list(third.scan(b"\x1bc", third.scanned))
    assert third.take_findings() == [Report(None, third.scanned)]
