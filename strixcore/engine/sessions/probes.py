"""What state a probe shows, and when the next one is due. `judge` decides what follows from it."""

from __future__ import annotations

from strixcore.formats.keeper_protocol import SHELL_NAMES, Probe
from strixcore.results.sessions import State

from ..terminal.last_lines import LastLines
from .questions import (
    INVITATION,
    MENU_POINTER,
    PROGRESS,
    PROMPT_END,
    QUESTION_END,
    REPL_PROMPT,
    SHELL_PROMPT,
)
from .status import Probed, Status

# Long enough for a mark that is on its way to arrive.
SETTLE_S = 0.05
# Longer than the pause between two frames of a spinner.
QUIET_S = 0.4
# Longer than any redraw.
STEADY_S = 2.0

_MOST_DOUBLINGS = 4
# With no line editor, these read a command by the buffer, and `read` goes byte by byte.
_PLAIN_SHELLS = ("dash", "sh")


def state_shown(status: Status, probed: Probed, now: float) -> tuple[State, bool]:
    """The state by marks and the probe alone, and whether it is a guess."""
    probe, quiet = status.probe, now - status.active_at
    if probe.unread_input or probe.busy or probe.waiting == "no":
        return "running", False
    if probe.waiting == "unseen":
        return _by_appearance(status, probed, now)
    if status.interactive and _is_at_marked_prompt(status):
        return "prompt", False
    if probe.unread_output or (probe.in_transit and quiet < SETTLE_S):
        return "running", False
    if probe.shell and _reads_commands(probe) and (state := _unmarked_shell(status)):
        return (state, state == "prompt") if quiet >= SETTLE_S else ("running", False)
    # A dev server that takes shortcuts (`r` and Enter) leaves the terminal as it found it.
    is_untouched = probe.canonical and probe.echo
    may_be_at_work = is_untouched and (probe.waiting == "unknown" or probe.networked)
    if probe.waiting == "read" and not may_be_at_work:
        return "needs_input", False
    needed: float | None = _quiet_needed(status)
    if probe.waiting == "hidden" or may_be_at_work:
        needed = _quiet_for_lines(status, probed.lines()) if quiet >= QUIET_S else None
    return "needs_input" if needed is not None and quiet >= needed else "running", True


def _quiet_for_lines(status: Status, lines: LastLines) -> float | None:
    """As `_quiet_for_guess`, where the terminal's modes say nothing either."""
    probe, line, soon = status.probe, lines.last, _quiet_needed(status)
    if probe.foreground == "sleep":
        return None
    if QUESTION_END.search(line) or REPL_PROMPT.fullmatch(line):
        return soon
    if probe.waiting == "poll":
        return None
    is_menu = lines.cursor_hidden and any(map(MENU_POINTER.match, lines.lines))
    if lines.takes_screen or lines.takes_pastes or is_menu or INVITATION.search(line):
        return soon
    if PROGRESS.search(line) or not line.strip():
        return None
    return soon if PROMPT_END.search(line) else max(STEADY_S, soon)


def _quiet_needed(status: Status) -> float:
    if status.probe.canonical and not status.probe.echo:
        return SETTLE_S
    return QUIET_S * (1 << min(status.restarts, _MOST_DOUBLINGS))


def _is_at_marked_prompt(status: Status) -> bool:
    probe, mark = status.probe, status.mark
    if probe.shell != "own" or mark is None or mark.letter != "D" or status.submitted:
        return False
    # dash has no mark for the start of a command, so this may be a `read` that was typed ahead.
    return not (probe.foreground in _PLAIN_SHELLS and probe.canonical and probe.read_size == 1)


def _reads_commands(probe: Probe) -> bool:
    if probe.waiting == "hidden":  # under `sudo -i`: it is in front, alone and asleep
        return True
    if probe.foreground == "ash":  # BusyBox's line editor leaves Enter mapped
        return not probe.canonical
    return probe.line_editor or (probe.foreground in _PLAIN_SHELLS and probe.read_size > 1)


def _unmarked_shell(status: Status) -> State | None:
    """A shell looks as it does at a prompt, but no mark says so."""
    probe, letter = status.probe, status.mark.letter if status.mark else None
    # In a shell that is only there for one command, that or an rc file may start one that prompts.
    led_to_one = status.marked and (letter is None or probe.shell == "other")
    if not status.interactive and not led_to_one:
        return None
    if probe.shell == "other" or not status.marked:
        return "prompt"
    if probe.foreground == "fish":  # nothing removes its hooks, so this is `read` or an open line
        return "needs_input"
    if letter is None and probe.line_editor and probe.waiting != "unknown":
        return "needs_input"  # `read -e` or `vared`, in an rc file
    if letter in (None, "E"):
        return "prompt"
    if letter == "D":
        # The line is not complete. In dash that has a mark, so there it is PS1 that was replaced.
        return "needs_input" if probe.line_editor else "prompt"
    # The command has unset PROMPT_COMMAND, or is a `read -e`. The two look the same.
    return "prompt" if letter == "C" and probe.foreground == "bash" else "needs_input"


def script_asks(status: Status, probed: Probed, state: State, guessed: bool) -> bool:
    """A shell's `read` can pass for its prompt, or follow the report of a tool that has gone."""
    if status.foreground not in SHELL_NAMES or status.unprobed:
        return False
    after_report = status.reporting not in (None, "blocked") and status.end > status.report_end
    if not ((state == "prompt" and guessed) or (state == "needs_input" and after_report)):
        return False
    lines = probed.lines()
    if status.unsubmitted and not lines.new_line:
        return status.question is not None
    return bool(QUESTION_END.search(lines.last)) and not PROMPT_END.search(lines.last)


def prompts_unmarked(status: Status, probed: Probed) -> bool:
    """bash before 4.4 marks no command's start, so one that drops our hook looks unfinished."""
    probe, mark = status.probe, status.mark
    is_bash = probe.foreground == "bash" and probe.shell == "own" and probe.line_editor
    if not (is_bash and status.interactive and mark and mark.letter == "D"):
        return False
    lines = probed.lines()
    if status.unsubmitted and not lines.new_line:
        return status.state == "prompt"
    return bool(SHELL_PROMPT.search(lines.last))


# Where no wait can be seen

# A timer that fires now and then uses less of a processor than this.
WORKING_SHARE = 0.05


def without_helpers(status: Status, probe: Probe) -> Probe:
    """A shell's own helpers stay in its group. After its mark, it is the shell that listens."""
    if not probe.own_shell or probe.shell or not status.interactive:
        return probe
    alone = probe._replace(foreground=probe.own_shell, shell="own")
    edits = probe.line_editor or probe.own_shell in _PLAIN_SHELLS
    return alone if edits and _is_at_marked_prompt(status._replace(probe=alone)) else probe


def _by_appearance(status: Status, probed: Probed, now: float) -> tuple[State, bool]:
    probe, quiet = status.probe, now - status.active_at
    is_plain = probe.foreground in _PLAIN_SHELLS
    if status.interactive and _is_at_marked_prompt(status):
        # Hooks may run between the mark and the line editor. In dash, the mark is in the prompt.
        is_up = probe.line_editor or is_plain or quiet >= QUIET_S
        return "prompt" if is_up else "running", False
    if probe.unread_output:
        return "running", False
    lines = probed.lines()
    prompts = _reads_commands(probe) or (is_plain and PROMPT_END.search(lines.last))
    if probe.shell and prompts and _unmarked_shell(status) == "prompt":
        # fish sets the terminal up long before it prompts.
        is_up = quiet >= (SETTLE_S if lines.last.strip() else STEADY_S)
        return "prompt" if is_up else "running", True
    needed = _quiet_for_guess(status, lines)
    if needed is None or quiet < needed:
        return "running", True
    is_idle = needed < QUIET_S or now - status.worked_at >= QUIET_S / 2
    return "needs_input" if is_idle else "running", True


def _quiet_for_guess(status: Status, lines: LastLines) -> float | None:
    """How long what is shown must stand to mean that input is needed. None if it never does."""
    probe, line = status.probe, lines.last
    if probe.foreground == "sleep":
        return None
    if probe.line_editor and REPL_PROMPT.fullmatch(line) and (lines.new_line or not status.inputs):
        return 0
    if status.unsubmitted and not lines.new_line:  # The line is what someone has typed.
        return SETTLE_S if status.state == "needs_input" else None
    # A shell that sleeps with no child to wait for is in `read`, or slow to start.
    in_read = probe.foreground in SHELL_NAMES and probe.childless
    if in_read and status.marked and status.mark is None and not line.strip():
        return STEADY_S
    asks = QUESTION_END.search(line) or INVITATION.search(line) or REPL_PROMPT.fullmatch(line)
    if in_read or asks or (probe.canonical and not probe.echo):
        return _quiet_needed(status)
    if probe.canonical:
        is_open = line.strip() and not PROGRESS.search(line)
        return max(STEADY_S, _quiet_needed(status)) if is_open else None
    has_drawn = lines.takes_screen or lines.painted or lines.cursor_hidden or line.strip()
    said = [each for each in lines.lines if each.strip()][-1:]
    has_asked = any("?" in each or INVITATION.search(each) for each in said)
    is_menu = any(map(MENU_POINTER.match, lines.lines))
    return _quiet_needed(status) if has_drawn or has_asked or is_menu else None


# When to probe

# After this many probes in a row it is a stream of output, and each would say "running".
_EAGER_PROBES = 8
_STREAM_PAUSE_S = 0.02
_FIRST_PAUSE_S = 0.001
_WATCHED_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 15.0


def next_due(status: Status, watched: bool) -> float | None:
    return _after_activity(status, watched) if status.unprobed else _after_silence(status, watched)


def _after_activity(status: Status, watched: bool) -> float:
    """Once the output pauses; and now and then if it never does."""
    if status.reporting and status.probes and (status.current or status.reporting == "working"):
        return status.probed_at + (STEADY_S if watched else _LONGEST_PAUSE_S / 3)
    if status.probes < _EAGER_PROBES:
        pause = 0 if watched or (status.reporting and not status.probes) else SETTLE_S
    else:
        pause = _STREAM_PAUSE_S if watched else QUIET_S
    latest = max(status.probed_at, status.input_at) + (_WATCHED_PAUSE_S if watched else STEADY_S)
    return min(status.active_at + pause, latest) if status.probes else status.active_at + pause


def _after_silence(status: Status, watched: bool) -> float | None:
    """A program can block with no sound, so one that runs is sampled, less and less often."""
    if status.settled or (status.current and not watched):
        return None
    quiet = status.probed_at - status.active_at
    shortest = _FIRST_PAUSE_S if watched else SETTLE_S
    if status.reporting == "working":
        shortest = STEADY_S
    longest = max(shortest, _WATCHED_PAUSE_S if watched else _LONGEST_PAUSE_S)
    due = status.probed_at + min(max(quiet / 2, shortest), longest)
    for needed in (SETTLE_S, _quiet_needed(status)):
        if quiet < needed and not status.reporting:
            return min(due, status.active_at + needed + _FIRST_PAUSE_S)
    return due
