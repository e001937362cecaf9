"""What a session is doing, and whether it wants a person. Every change of status is made here.

`judge` takes the last status, one observation and the time, and gives the next status and its
events. It has no clock and does no I/O. `probes` tells it what a look at the kernel means, and
`questions` what the last lines do.

State
  1. A shell's mark says that a prompt is near; only a probe says that the shell waits at it.
  2. Short of that, what the program reports of itself decides.
  3. A program that is blocked in a read of the terminal needs input. One that waits for the
     terminal among other things is guessed to, once the terminal has been quiet. Where no
     wait can be seen, as behind sudo or ssh and on macOS, the guess is from quiet and what
     was last shown.
  4. Steadiness: a program that needs input goes on needing it while it only redraws. Each time
     that it gets going by itself, it must be quiet twice as long to count as stopped again.

Attention
  5. `blocked` and `question` last until they are answered or dismissed. A question is a read, a
     password prompt or an inline menu; the prompt of a shell or a REPL is none, nor is a
     full-screen program.
  6. `done`, `failed` and `notice` last until someone types or dismisses them. A command's end
     raises the first two unless someone stopped it, or typed it a moment ago.

Events
  7. Output is told of once: what lies before `told` changes facts, and raises nothing.
  8. What a program can repeat at will has a budget. Past it, only the newest is told, later.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from strixcore.formats.keeper_protocol import SHELL_NAMES
from strixcore.results.sessions import ProgramStatus

from ..terminal.last_lines import LastLines
from ..terminal.reports import Report
from ..terminal.scanner import Mark, Notice, Title
from . import probes, questions
from .probes import QUIET_S, SETTLE_S, STEADY_S
from .status import (
    Change,
    Dismissed,
    Ended,
    Killed,
    Located,
    Observation,
    Printed,
    Probed,
    Recognised,
    Stated,
    Status,
    Stop,
    Typed,
    Typing,
)

# A program that reports has answered an input by then, if it is going to.
REPORT_S = 1.0
# Whoever typed a command has looked away by then.
LONG_COMMAND_S = 10.0
EVENT_BURST, EVENTS_A_SECOND = 30, 2

_KILL_S = 5.0
_INTERRUPTED = 130


Judgement = tuple[Status, list[Change]]


def judge(status: Status, observation: Observation, now: float) -> Judgement:
    if status.state == "exited" and not isinstance(observation, Dismissed):
        return status, []
    status, changes = _RULES[type(observation)](status, observation, now)
    return _within_budget(status, changes, now) if changes or status.untold else (status, changes)


def next_probe(status: Status, *, watched: bool) -> float | None:
    """When to ask the kernel again, if ever. `watched` means that a caller waits for the answer."""
    if status.state == "exited":
        return None
    due = probes.next_due(status, watched)
    if status.untold:
        refilled = status.budget_at + (1 - status.budget) / EVENTS_A_SECOND + SETTLE_S
        return refilled if due is None else min(due, refilled)
    return due


# What the session prints


def _printed(status: Status, printed: Printed, now: float) -> Judgement:
    # What a program draws says nothing more than its report does.
    current = status.current and status.reporting is not None and status.state != "prompt"
    end = max(status.end, printed.end)
    return status._replace(end=end, output_at=now, current=current, unprobed=True), []


def _marked(status: Status, mark: Mark, now: float) -> Judgement:
    before, is_news = status.mark, mark.end > status.told
    status = _stirred(status)._replace(mark=mark, marked_at=now, prompt_end=None)
    if mark.letter in "DE":
        status = _sender_gone(status)._replace(last_exit_code=mark.status)
    if not is_news:
        return status, []
    status = _answered(status)._replace(told=mark.end, stop=None)
    if mark.letter != "D" or status.state != "prompt":
        status = status._replace(state="running", guessed=False)
    changes: list[Change] = []
    after = before.letter if before else None
    is_ours = mark.letter == "E" or (mark.letter == "D" and after == "S")
    ran = after == "C" or (after == "D" and status.submit_cursor >= (before.end if before else 0))
    was_long = mark.letter == "D" and ran and now - status.input_at >= LONG_COMMAND_S
    # The end of a shell that is there for one command is that command's, and is told then.
    if status.interactive and (is_ours or was_long) and mark.status is not None:
        status, changes = _finished(status, mark.status, mark.end - 1, now)
    if mark.letter == "D" and status.interactive:
        status = status._replace(prompted=status.inputs)
        changes.append(Change("prompt", exit_code=mark.status))
    return status, changes


def _noticed(status: Status, notice: Notice, now: float) -> Judgement:
    status = status._replace(last_notice=notice)
    if notice.offset < status.told:
        return status, []
    status = status._replace(told=notice.offset + 1)
    # A line editor rings at a key that it cannot use, for whoever has just pressed it.
    if status.unsubmitted and now - status.input_at < QUIET_S:
        return status, []
    return _raised(status, "notice", notice.offset), [Change("notice", notice.text)]


def _titled(status: Status, title: Title, now: float) -> Judgement:
    return status._replace(title=title.text or None), []


def _reported(status: Status, report: Report, now: float) -> Judgement:
    before, new = status.report if status.reporting else None, report.status
    status = status._replace(report=new, stated=False)
    repeated_for_input = report.restated and status.submit_cursor >= status.report_end
    if _gist(before) == _gist(new) and not repeated_for_input:
        return status, []
    return _new_report(status, report.end, is_news=report.end > status.told)


def _stated(status: Status, stated: Stated, now: float) -> Judgement:
    """A hook has no place in the output, so it counts as following all output and input."""
    status = status._replace(report=stated.status, stated=True)
    return _new_report(status, max(status.end, status.input_cursor + 1), is_news=stated.is_news)


def _recognised(status: Status, recognised: Recognised, now: float) -> Judgement:
    return status._replace(agent=recognised.agent), []


def _new_report(status: Status, end: int, *, is_news: bool) -> Judgement:
    status, new = _stirred(status)._replace(report_end=end, sender=None), status.report
    state, message = (new.state, new.message) if new else (None, None)
    if not (status.state == "prompt" and not status.submitted):
        status = _by_report_alone(status)
    if not is_news:
        return status, []
    status = _answered(status)._replace(told=status.told if status.stated else end)
    if state == "blocked":
        return status._replace(request="blocked"), [Change("blocked", message)]
    if state in ("done", "error"):
        result: Literal["done", "failed"] = "done" if state == "done" else "failed"
        return _raised(status, result, end - 1), [Change(result, message)]
    # A finish that its own sender has taken back would call someone for nothing.
    taken_back = state == "working" and status.result == "done"
    return status._replace(result=None) if taken_back else status, []


def _gist(report: ProgramStatus | None) -> object:
    """Progress, and what a program says while it works, are no change of state."""
    if report is None or report.state in ("working", "idle"):
        return report and report.state
    return report.state, report.kind, report.message


def _by_report_alone(status: Status) -> Status:
    if status.reporting == "blocked":
        stop = Stop(status.report_end, status.inputs)
        return status._replace(state="needs_input", guessed=False, current=True, stop=stop)
    if status.reporting == "working" or status.state == "prompt":
        return status._replace(state="running", guessed=False, stop=None)
    return status._replace(stop=None)


def _sender_gone(status: Status) -> Status:
    """A killed program clears nothing. Only its outcome stays, until someone has seen it."""
    if status.report is None:
        return status
    kept = status.report if status.report.state in ("done", "error") else None
    return status._replace(report=kept, sender="")


def _stirred(status: Status) -> Status:
    return status._replace(current=False, unprobed=True, probes=0, unsure_since=None, restarts=0)


# What people and their programs do


def _typing(status: Status, typing: Typing, now: float) -> Judgement:
    return status._replace(input_at=now, unsubmitted=not typing.submits), []


def _typed(status: Status, typed: Typed, now: float) -> Judgement:
    status = _stirred(status)._replace(
        inputs=typed.inputs,
        input_at=now,
        input_cursor=typed.cursor,
        submit_cursor=typed.submit_cursor,
        unsubmitted=not typed.submits,
        budget=max(EVENT_BURST, status.budget),
        ready=False,
    )
    # The program's answer may have been scanned before we heard that the input was in.
    if status.result_offset < typed.cursor:
        status = _seen(status)
    if typed.submits and not status.reporting:
        status = _answered(status)._replace(state="running", guessed=False, stop=None)
    return status, []


def _dismissed(status: Status, dismissed: Dismissed, now: float) -> Judgement:
    return _seen(status if dismissed.only_result else status._replace(request=None)), []


def _killed(status: Status, killed: Killed, now: float) -> Judgement:
    return status._replace(killed_at=now), []


def _located(status: Status, located: Located, now: float) -> Judgement:
    return status._replace(branch=located.branch), []


def _ended(status: Status, ended: Ended, now: float) -> Judgement:
    code, changes = ended.exit_code, [status.untold] if status.untold else []
    at_prompt = status.mark is not None and status.mark.letter == "D" and not status.submitted
    was_idle = status.interactive and (at_prompt or status.state == "prompt")
    left = status.interactive and now - status.input_at < LONG_COMMAND_S
    status = _answered(_sender_gone(status))._replace(untold=None)
    if code is None and not was_idle:
        status = _raised(status, "failed", status.end)
        changes.append(Change("failed", "lost: its machine or keeper went down"))
    elif code is not None and not (was_idle or left):
        status, raised = _finished(status, code, status.end, now)
        changes += raised
    if now - status.killed_at < _KILL_S:
        status = _seen(status)
    changes.append(Change("lost" if code is None else "exited", exit_code=code))
    final = status._replace(state="exited", guessed=False, foreground=None, stop=None)
    return final._replace(current=True, last_exit_code=code), changes


def _finished(status: Status, code: int, offset: int, now: float) -> Judgement:
    result: Literal["done", "failed"] = "failed" if code else "done"
    # A program that has reported its outcome has told of it already.
    told = status.report is not None and status.result in (result, "failed")
    if told or code == _INTERRUPTED or now - status.killed_at < _KILL_S:
        return status, []
    return _raised(status, result, offset), [Change(result, exit_code=code)]


def _raised(status: Status, result: Literal["done", "failed", "notice"], offset: int) -> Status:
    if offset < status.input_cursor:
        return status  # Someone has typed since.
    if result == "notice" and status.result:
        result = status.result
    return status._replace(result=result, result_offset=offset)


def _seen(status: Status) -> Status:
    return status._replace(result=None, report=status.report if status.reporting else None)


def _answered(status: Status) -> Status:
    return status._replace(request=None, question=None)


def _within_budget(status: Status, changes: list[Change], now: float) -> Judgement:
    refill, most = (now - status.budget_at) * EVENTS_A_SECOND, max(EVENT_BURST, status.budget)
    budget, untold = min(most, status.budget + refill), status.untold
    told: list[Change] = []
    if untold and (budget >= 1 or status.state == "exited"):
        told.append(untold)
        budget, untold = budget - 1, None
    for change in changes:
        if change.exit_code is not None or change.kind == "prompt" or status.state == "exited":
            told.append(change)
        elif budget >= 1:
            budget -= 1
            told.append(change)
        elif not (untold and change.kind == "notice" != untold.kind):
            untold = change
    return status._replace(budget=budget, budget_at=now, untold=untold), told


# What the kernel shows


def _probed(status: Status, probed: Probed, now: float) -> Judgement:
    probe, before = probes.without_helpers(status, probed.probe), status
    used = abs(probe.cpu_seconds - status.probe.cpu_seconds)
    has_worked = used > probes.WORKING_SHARE * (now - status.probed_at)
    status = status._replace(
        probe=probe,
        worked_at=now if has_worked else status.worked_at,
        probed_at=now,
        probes=status.probes + status.unprobed,
        unprobed=probed.overtaken or probed.end < status.end,
        all_read=not (probed.unwritten or probe.unread_input),
        ready=False,
        foreground=probe.foreground,
        current_dir=probe.cwd or status.current_dir,
    )
    state, guessed = probes.state_shown(status, probed, now)
    if state == "needs_input" and probes.prompts_unmarked(status, probed):
        state, guessed = "prompt", True
    if probed.asked_us:
        state, guessed = "running", False
    if probes.script_asks(status, probed, state, guessed):
        status, state = _sender_gone(status), "needs_input"
    if state == "prompt":
        return _at_prompt(status, probed, guessed)
    if status.reporting and (reported := _by_report(status, now)):
        return reported, []
    current = status.all_read and not status.unprobed
    if state == "needs_input":
        status = status._replace(state="needs_input", guessed=guessed, current=current)
        status = status._replace(unsure_since=None)
        return _stopped(status, probed.lines) if current else (status, [])
    status = status._replace(current=False, unsure_since=status.unsure_since or now)
    replaced = before.foreground not in (probe.foreground, None)
    has_left = not probe.busy and (probe.waiting == "no" or replaced)
    if probe.waiting == "unseen" and probe.canonical and probe.echo:
        has_left = has_left or not probed.lines().last.strip()
    stop = status.stop if before.state == "needs_input" else None
    by_itself = stop is not None and stop.inputs == status.inputs
    if has_left or now - (status.unsure_since or now) >= STEADY_S:
        status = _answered(status)._replace(restarts=status.restarts + by_itself)
    elif by_itself:
        return status, []
    return status._replace(state="running", guessed=guessed, stop=None), []


def _at_prompt(status: Status, probed: Probed, guessed: bool) -> Judgement:
    current = status.all_read and not status.unprobed
    status = _answered(_sender_gone(status))._replace(unsure_since=None)
    if probed.starting:
        return status._replace(state="running", guessed=False, current=False, ready=current), []
    stop = Stop(status.end, status.inputs)
    status = status._replace(state="prompt", guessed=guessed, current=current, stop=stop)
    if status.settled and status.prompt_end is None:
        status = status._replace(prompt_end=status.end)
    if guessed and current and not status.unsubmitted and status.prompted != status.inputs:
        return status._replace(prompted=status.inputs), [Change("prompt")]
    return status, []


def _by_report(status: Status, now: float) -> Status | None:
    """None if the report says nothing of what is in front now."""
    probe = status.probe
    # A busy program shows no wait, and then the leader of its group is named in its place.
    in_front = probe.foreground if probe.waiting != "no" else None
    if probe.waiting == "unseen" and in_front in SHELL_NAMES and now - status.active_at < QUIET_S:
        in_front = None  # It may be between two programs.
    sender = status.sender or in_front
    status = status._replace(sender=sender, guessed=False, unsure_since=None)
    if status.reporting == "working":
        return status._replace(state="running", current=False, stop=None)
    if status.reporting != "blocked":
        # In line mode it is a script that has gone on to a `read`, and that is a question.
        listens = not probe.canonical and (probe.waiting != "no" or probe.busy)
        if in_front not in (sender, None) or not listens:
            return None
    answers_input = status.report_end > status.input_cursor or not status.inputs
    if answers_input:
        stop = status.stop or Stop(status.report_end, status.inputs)
        answers_input = stop.inputs == status.inputs
    if not answers_input:
        stop = Stop(max(status.report_end, status.input_cursor), status.inputs)
    current = answers_input or (status.all_read and now - status.input_at >= REPORT_S)
    return status._replace(state="needs_input", current=current, stop=stop)


def _stopped(status: Status, read_lines: Callable[[], LastLines]) -> Judgement:
    stop = status.stop
    if stop and (stop.end, stop.inputs) == (status.end, status.inputs) and status.question:
        return status, []
    lines, by_itself = read_lines(), stop is not None and stop.inputs == status.inputs
    if stop and by_itself and stop.end != status.end and questions.is_full_screen(status, lines):
        # One more picture may be a slow answer. After that it is a clock, or a monitor.
        stop = stop if stop.redraws else Stop(status.end, status.inputs, 1)
    elif not (stop and by_itself and stop.end == status.end):
        stop = Stop(status.end, status.inputs)
    status = status._replace(stop=stop)
    is_typing = status.unsubmitted and not (lines.new_line or lines.cursor_hidden)
    if is_typing and (status.question is not None or status.probe.line_editor):
        return status, []  # What was there before the typing began still holds.
    if not questions.is_question(status, lines):
        return _answered(status), []
    before, question = status.question, questions.wording(lines)
    if before is not None and questions.is_same(before, question, lines, by_itself):
        return status, []
    asked = Change("question", question or None)
    return status._replace(request="question", question=question), [asked]


_RULES: dict[type, Callable[[Status, Any, float], Judgement]] = {
    Printed: _printed,
    Mark: _marked,
    Notice: _noticed,
    Title: _titled,
    Report: _reported,
    Typing: _typing,
    Typed: _typed,
    Probed: _probed,
    Located: _located,
    Recognised: _recognised,
    Stated: _stated,
    Dismissed: _dismissed,
    Killed: _killed,
    Ended: _ended,
}
