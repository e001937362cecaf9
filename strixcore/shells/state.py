"""A live session's state, from its shell's marks and one look at the kernel. Pure.

A mark says that a prompt is near; only the kernel says that the shell is waiting at it.
What rests on less than that is a guess, and is made only once the terminal has gone quiet.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from ..keeper_protocol import Probe

# Long enough for a mark that is on its way to arrive.
SETTLE_S = 0.05
# Longer than the pause between two frames of a spinner.
QUIET_S = 0.4

# With no line editor, these read a command by the buffer, and `read` goes byte by byte.
_PLAIN_SHELLS = ("dash", "sh")

State = Literal["running", "prompt", "needs_input"]


class Facts(NamedTuple):
    interactive: bool
    """It is a shell that will prompt."""
    marked: bool
    last_mark: str | None
    submitted: bool
    """An Enter was sent since the last mark."""
    quiet_s: float
    """Since the last output or input."""


class Verdict(NamedTuple):
    state: State
    guessed: bool = False


_RUNNING = Verdict("running")
_GUESSED_PROMPT = Verdict("prompt", guessed=True)


def judge(facts: Facts, probe: Probe) -> Verdict:
    if probe.unread_input or probe.busy or probe.waiting == "no":
        return _RUNNING
    if facts.interactive and _is_at_marked_prompt(facts, probe):
        return Verdict("prompt")
    if probe.unread_output or (probe.in_transit and facts.quiet_s < SETTLE_S):
        return _RUNNING
    if probe.shell and _reads_commands(probe) and (verdict := _judge_shell(facts, probe)):
        return verdict if facts.quiet_s >= SETTLE_S else _RUNNING
    return _judge_program(facts, probe)


def _is_at_marked_prompt(facts: Facts, probe: Probe) -> bool:
    if probe.shell != "own" or facts.last_mark != "D" or facts.submitted:
        return False
    # dash has no mark for the start of a command, so this may be a `read` that was typed ahead.
    return not (probe.foreground in _PLAIN_SHELLS and probe.canonical and probe.read_size == 1)


def _reads_commands(probe: Probe) -> bool:
    if probe.waiting == "hidden":  # under `sudo -i`: it is in front, alone and asleep
        return True
    if probe.foreground == "ash":  # BusyBox's line editor leaves Enter mapped
        return not probe.canonical
    return probe.line_editor or (probe.foreground in _PLAIN_SHELLS and probe.read_size > 1)


def _judge_shell(facts: Facts, probe: Probe) -> Verdict | None:
    """A shell looks as it does at a prompt, but no mark says so."""
    # In a shell that is only there for one command, that or an rc file may start one that prompts.
    led_to_one = facts.marked and (facts.last_mark is None or probe.shell == "other")
    if not facts.interactive and not led_to_one:
        return None
    if probe.shell == "other" or not facts.marked:
        return _GUESSED_PROMPT
    if probe.foreground == "fish":  # nothing removes its hooks, so this is `read` or an open line
        return Verdict("needs_input")
    if facts.last_mark is None and probe.line_editor and probe.waiting != "unknown":
        return Verdict("needs_input")  # `read -e` or `vared`, in an rc file
    if facts.last_mark in (None, "E"):
        return _GUESSED_PROMPT
    if facts.last_mark == "D":
        # The line is not complete. In dash that has a mark, so there it is PS1 that was replaced.
        return Verdict("needs_input") if probe.line_editor else _GUESSED_PROMPT
    if facts.last_mark == "C" and probe.foreground == "bash":
        # The command has unset PROMPT_COMMAND, or is a `read -e`. The two look the same.
        return _GUESSED_PROMPT
    return Verdict("needs_input")


def _judge_program(facts: Facts, probe: Probe) -> Verdict:
    if probe.waiting == "read":
        return Verdict("needs_input")
    # A dev server that takes shortcuts (`r` and Enter) leaves the terminal as it found it.
    may_be_at_work = probe.waiting == "unknown" or probe.networked
    if probe.waiting == "hidden" or (may_be_at_work and probe.canonical and probe.echo):
        return Verdict("running", guessed=True)
    hides_typing = probe.canonical and not probe.echo
    if facts.quiet_s >= (SETTLE_S if hides_typing else QUIET_S):
        return Verdict("needs_input", guessed=True)
    return Verdict("running", guessed=True)
