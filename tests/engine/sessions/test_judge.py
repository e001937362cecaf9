"""The rules of state and attention, with no process and no clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine.sessions import judge as rules
from strixcore.engine.sessions.judge import judge, next_probe
from strixcore.engine.sessions.status import (
    Dismissed,
    Ended,
    Killed,
    Printed,
    Probed,
    Status,
    Typed,
    Typing,
)
from strixcore.engine.terminal.last_lines import LastLines
from strixcore.engine.terminal.reports import Report
from strixcore.engine.terminal.scanner import Mark, Notice
from strixcore.formats.keeper_protocol import Probe
from strixcore.results.sessions import ProgramStatus

RAW = {"canonical": False, "echo": False, "line_editor": True}
PROMPT = Probe("bash", waiting="read", shell="own", **RAW)
READ = Probe("bash", waiting="read", read_size=1)
SLEEP = Probe("sleep", waiting="no")
POLLS = Probe("node", waiting="poll", **RAW)
DRAWS = Probe("node", waiting="no", busy=True, **RAW)


class Story:
    """A session's status, and the events that it has given since they were last looked at."""

    def __init__(self, *, interactive=False):
        self.status = Status(interactive=interactive, marked=interactive, output_at=0)
        self.now, self._events, self._lines = 100.0, [], LastLines()

    def observe(self, observation):
        self.status, events = judge(self.status, observation, self.now)
        self._events += events
        return self

    def after(self, seconds):
        self.now += seconds
        return self

    def prints(self, text="x", **shown):
        self._lines = LastLines(tuple(text.split("\n")), **shown)
        return self.observe(Printed(self.status.end + len(text)))

    def marks(self, letter, code=None):
        start = self.status.end
        return self.observe(Printed(start + 9)).observe(Mark(letter, code, start, start + 9))

    def rings(self):
        return self.prints().observe(Notice("bell", self.status.end - 1))

    def reports(self, state, **more):
        self.observe(Printed(self.status.end + 9))
        return self.observe(Report(ProgramStatus(state=state, **more), self.status.end, True))

    def types(self, *, submits=True):
        status = self.status
        submit_cursor = status.end if submits else status.submit_cursor
        return self.observe(Typed(status.inputs + 1, status.end, submits, submit_cursor))

    def shows(self, probe):
        return self.observe(Probed(probe, self.status.end, lines=lambda: self._lines))

    @property
    def kinds(self):
        events, self._events = self._events, []
        return [event.kind for event in events]

    @property
    def seen(self):
        return self.status.state, self.status.attention


def shell():
    story = Story(interactive=True).marks("D", 0).prints("$ ").shows(PROMPT)
    assert (story.seen, story.kinds) == (("prompt", None), ["prompt"])
    return story


def test_a_guess_waits_for_quiet_and_a_blocked_read_does_not():
    assert Story().prints().shows(POLLS).status.state == "running"
    quiet = Story().prints().after(1).shows(POLLS).status
    assert (quiet.state, quiet.guessed) == ("needs_input", True)
    blocked = Story().prints().shows(POLLS._replace(waiting="read")).status
    assert (blocked.state, blocked.guessed) == ("needs_input", False)


@pytest.mark.parametrize(
    "probe",
    [
        Probe("apt", waiting="hidden", canonical=False, in_transit=True),
        Probe("ssh", waiting="hidden", networked=True, **RAW),
        Probe("ssh", waiting="hidden", networked=True),
        Probe("apt", waiting="unknown"),
    ],
)
@pytest.mark.parametrize(
    ("text", "shown", "seen"),
    [
        ("Do you want to continue? [Y/n] ", {}, ("needs_input", "question")),
        (
            "Progress: [ 9%]\n*** x (Y/N) [default=N] ? ",
            {"painted": True},
            ("needs_input", "question"),
        ),
        ("postgres> ", {}, ("needs_input", None)),
        ("Reading package lists... ", {}, ("running", None)),
        ("Setting up x\nProgress: [ 45%] [###...] ", {"painted": True}, ("running", None)),
        ("cc -c main.c\n", {}, ("running", None)),
    ],
)
def test_where_no_wait_shows_the_last_line_decides(probe, text, shown, seen):
    story = Story().prints(text, **shown)
    assert story.after(0.1).shows(probe).seen == ("running", None)
    assert story.after(0.5).shows(probe).seen == seen
    assert story.after(60).shows(probe).seen == seen


def test_a_remote_shell_at_any_prompt_needs_input_and_asks_nothing():
    remote = Probe("ssh", waiting="hidden", networked=True, **RAW)
    story = Story().prints("~/src  took 45%", takes_pastes=True).after(0.5).shows(remote)
    assert story.seen == ("needs_input", None)
    assert story.types().prints("make\n").after(9).shows(remote).seen == ("running", None)


@pytest.mark.parametrize("unsettled", ["unread_input", "unread_output", "busy"])
def test_nothing_needs_input_while_the_terminal_is_unsettled(unsettled):
    assert Story().after(9).shows(READ._replace(**{unsettled: True})).status.state == "running"


@pytest.mark.parametrize(
    ("probe", "text", "shown", "question"),
    [
        (READ, "Overwrite? ", {}, "Overwrite?"),
        (READ, "", {}, ""),
        (Probe("python3", waiting="read"), "Name: ", {}, "Name:"),
        (Probe("python3", waiting="read"), "> ", {}, ">"),
        (Probe("sudo", echo=False), "[sudo] password for me: ", {}, "[sudo] password for me:"),
        (Probe("python3", waiting="read", **RAW), "Go on? ", {}, "Go on?"),
        (POLLS, "? Pick one\n> red\n  blue", {"cursor_hidden": True}, "? Pick one"),
        (POLLS, "Colour\n\u276f red\n  blue\n", {}, "blue"),
        (POLLS, "? Project name ", {}, "? Project name"),
        (POLLS._replace(networked=True), "Password: ", {}, "Password:"),
        (POLLS, "package name: (np) ", {}, "package name: (np)"),
        (POLLS, "Press Enter to go on", {}, "Press Enter to go on"),
        (POLLS, "95% full. Copy a -> b? ", {}, "95% full. Copy a -> b?"),
        (Probe("python3", waiting="read"), "(optional) Name: ", {}, "(optional) Name:"),
        (Probe("python3", waiting="read"), ">>> ", {}, None),
        (Probe("python3", waiting="read"), "(Pdb) ", {}, None),
        (Probe("python3", waiting="read", **RAW), ">>> if x:", {}, None),
        (Probe("psql", waiting="read", **RAW), "shop=# ", {}, None),
        (Probe("ipython", waiting="poll", **RAW), "In [3]: ", {}, None),
        (POLLS, "> ", {}, None),
        (POLLS, "Sure?", {"takes_screen": True}, None),
        (POLLS, "  1 root top", {"painted": True, "cursor_hidden": True}, None),
        (POLLS, "press h for help\n", {}, None),
        (POLLS._replace(networked=True), "me@web:~$ ", {}, None),
        (Probe("less", waiting="read", canonical=False), "text\n:", {}, None),
    ],
)
def test_only_a_read_a_password_or_an_inline_menu_is_a_question(probe, text, shown, question):
    story = Story().prints(text, **shown).after(1).shows(probe)
    assert (story.status.state, story.status.question) == ("needs_input", question)
    assert story.kinds == ["question"] * (question is not None)


def test_an_unfinished_command_line_is_no_question():
    story = shell().types().prints("> ").after(1).shows(PROMPT)
    assert (story.seen, story.kinds) == (("needs_input", None), [])


def test_a_question_lasts_through_typing_and_ends_with_its_answer():
    story = Story().prints("Name? ").shows(READ)
    story.types(submits=False).prints("Name? A").shows(READ).after(60).shows(READ)
    assert (story.seen, story.kinds) == (("needs_input", "question"), ["question"])
    assert story.types().seen == ("running", None)
    assert story.prints("Name? ").shows(READ).kinds == ["question"]


def test_the_question_after_a_one_key_answer_is_a_new_one():
    one_key = READ._replace(canonical=False)
    story = Story().prints("Delete? ").shows(one_key).observe(Dismissed())
    story.types(submits=False).prints("y\nDelete? ", new_line=True).shows(one_key)
    assert (story.status.attention, story.kinds) == ("question", ["question"] * 2)


def test_what_is_typed_at_a_repl_is_no_question():
    story = Story().prints("db=> ").after(1).shows(POLLS)
    assert story.types(submits=False).prints("db=> a ?").after(1).shows(POLLS).kinds == []


def test_a_read_with_line_editing_is_a_question_and_no_prompt():
    story = shell().types().marks("C").prints("Overwrite? ").after(1).shows(PROMPT)
    assert story.seen == ("needs_input", "question")


@pytest.mark.parametrize("left", ["idle", "working", "done"])
def test_a_tools_report_does_not_hide_the_scripts_next_question(left):
    story = Story().reports(left).prints("Deploy? ").shows(READ._replace(canonical=False))
    assert story.seen == ("needs_input", "question")


def test_a_quick_command_is_quick_though_its_marks_overtake_the_news_of_its_input():
    story = shell().after(60).observe(Typing(True)).marks("C").marks("D", 1)
    assert story.kinds == ["prompt"]


def test_a_dismissed_question_stays_dismissed_and_one_that_times_out_ends():
    story = Story().prints("Name? ").shows(READ).observe(Dismissed()).shows(READ)
    assert (story.seen, story.kinds) == (("needs_input", None), ["question"])
    assert story.prints("Age? ").shows(READ).seen == ("needs_input", "question")
    assert story.shows(SLEEP).seen == ("running", None)


def test_a_countdown_or_another_jobs_lines_are_the_same_question():
    story = Story().prints("Go in 9 s? ").shows(READ)
    story.prints("Go in 8 s? ").shows(READ).prints("job done\n").shows(READ)
    assert story.kinds == ["question"]


@pytest.mark.parametrize("period", [0.5, 1.5, 3])
def test_a_monitor_has_one_state_and_no_events(period):
    screen = {"painted": True, "cursor_hidden": True}
    story, states, stops = Story().prints(**screen).after(1).shows(POLLS), set(), set()
    for _ in range(20):
        states.add(story.prints(**screen).shows(DRAWS).status.state)
        states.add(story.after(0.05).shows(POLLS).status.state)
        states.add(story.after(period - 0.05).shows(POLLS).status.state)
        stops.add(story.status.stop)
    assert (states, len(stops), story.kinds) == ({"needs_input"}, 1, [])


def test_a_program_that_prints_in_bursts_settles_as_running():
    story, states = Story(), []
    for _ in range(12):
        for _ in range(30):
            story.prints("line\n").after(0.1).shows(POLLS)
        states.append(story.after(1).shows(POLLS).status.state)
    assert states[0] == "needs_input"
    assert set(states[3:]) == {"running"}


def test_each_bell_is_an_event_and_typing_clears_the_notice():
    story = Story().rings().after(3).rings().after(3).rings()
    assert (story.kinds, story.status.attention) == (["notice"] * 3, "notice")
    assert (story.types().status.attention, story.status.notice) == (None, None)


def test_a_bell_that_answers_an_input_outlasts_the_news_of_that_input():
    story = Story().prints()
    typed = Typed(1, story.status.end, True, story.status.end)
    assert story.rings().observe(typed).status.attention == "notice"


def test_a_flood_of_reports_has_a_budget_and_its_last_word_is_told():
    story = Story()
    for number in range(1000):
        story.reports("working").reports("blocked", message=str(number))
    assert len(story.kinds) == rules.EVENT_BURST
    story.shows(POLLS)
    story.now = next_probe(story.status, watched=False)
    assert [event.message for event in story.shows(POLLS)._events] == ["999"]


@pytest.mark.parametrize(("code", "result"), [(0, "done"), (7, "failed")])
def test_the_end_of_a_command_wants_attention_until_it_is_dismissed(code, result):
    story = Story().observe(Ended(code))
    assert (story.kinds, story.seen) == ([result, "exited"], ("exited", result))
    assert story.observe(Dismissed()).seen == ("exited", None)
    kept_open = Story(interactive=True).marks("S").marks("E", code).marks("D", code).shows(PROMPT)
    assert (kept_open.kinds, kept_open.seen) == ([result, "prompt"], ("prompt", result))
    assert kept_open.status.last_exit_code == code


def test_an_end_that_someone_brought_about_wants_no_attention():
    assert Story().rings().observe(Killed()).observe(Ended(129)).status.attention is None
    assert Story().types().observe(Ended(130)).kinds == ["exited"]
    assert shell().types().marks("C").observe(Ended(1)).kinds == ["exited"]
    assert shell().after(3600).observe(Ended(None)).kinds == ["lost"]
    assert Story().observe(Ended(None)).kinds == ["failed", "lost"]


def test_a_typed_command_wants_attention_only_if_it_took_long():
    assert shell().types().marks("C").after(1).marks("D", 2).kinds == ["prompt"]
    assert shell().types().marks("C").after(60).marks("D", 2).kinds == ["failed", "prompt"]


def test_a_report_decides_the_state_however_much_is_drawn():
    story = Story().reports("working").after(9).shows(POLLS._replace(waiting="read"))
    assert (story.status.state, story.status.guessed) == ("running", False)
    assert story.reports("blocked", kind="permission").seen == ("needs_input", "blocked")
    assert story.types().reports("working").seen == ("running", None)
    stop = story.reports("done").shows(POLLS).status.stop
    for _ in range(5):
        status = story.prints().after(3).shows(DRAWS).status
        assert (story.seen, status.guessed, status.current) == (
            ("needs_input", "done"),
            False,
            True,
        )
        assert status.stop == stop
    assert story.kinds == ["blocked", "done"]


def test_an_old_report_is_not_the_answer_to_a_new_input():
    story = Story().reports("done").shows(POLLS).types().prints().shows(POLLS)
    assert not story.status.current
    assert story.after(rules.REPORT_S).shows(POLLS).status.current


def test_a_script_that_goes_on_after_a_tools_done_is_running():
    story = Story().reports("done").after(1).shows(SLEEP)
    assert story.seen == ("running", "done")
    assert story.prints("Deploy? ").shows(READ).seen == ("needs_input", "question")


def test_a_prompt_removes_a_killed_programs_report_and_keeps_its_outcome_until_it_is_seen():
    killed = shell().types().marks("C").reports("blocked").marks("D", 137).shows(PROMPT)
    assert (killed.seen, killed.status.report) == (("prompt", None), None)
    ended = shell().types().marks("C").reports("error").marks("D", 1).shows(PROMPT)
    assert (ended.seen, ended.status.report.state) == (("prompt", "failed"), "error")
    assert ended.types(submits=False).status.report is None
    assert shell().reports("working").shows(PROMPT).status.state == "prompt"


def test_a_session_at_rest_is_never_probed_and_a_silent_one_less_and_less():
    for story in (shell(), Story().shows(READ), Story().reports("idle").shows(POLLS)):
        assert next_probe(story.status, watched=False) is None
    story, probes = Story().prints(), 0
    while story.now < 3700:
        story.now, probes = next_probe(story.status, watched=False), probes + 1
        story.shows(SLEEP)
    assert probes < 300


STEPS = st.lists(
    st.one_of(
        st.tuples(st.just("prints"), st.sampled_from(["x\n", "Sure? ", "$ "])),
        st.tuples(st.just("marks"), st.sampled_from("CDSE"), st.sampled_from([0, 1])),
        st.tuples(st.just("reports"), st.sampled_from(["idle", "working", "blocked", "done"])),
        st.tuples(st.just("shows"), st.sampled_from([PROMPT, READ, SLEEP, POLLS, DRAWS])),
        st.tuples(st.just("after"), st.sampled_from([0.01, 0.5, 30])),
        st.tuples(st.just("observe"), st.sampled_from([Dismissed(), Ended(0), Ended(None)])),
        st.tuples(st.sampled_from(["rings", "types"])),
    ),
    max_size=25,
)


@given(STEPS, st.booleans())
def test_attention_never_comes_without_its_event_and_nothing_follows_the_end(steps, interactive):
    story, over = Story(interactive=interactive), False
    for step, *arguments in steps:
        before = story.status
        kinds, status = getattr(story, step)(*arguments).kinds, story.status
        for raised, was in ((status.request, before.request), (status.result, before.result)):
            assert raised in (None, was) or raised in kinds
        assert not (over and kinds)
        over = status.state == "exited"
        assert (status.state == "exited") == (
            before.state == "exited" or Ended in map(type, arguments)
        )
        assert next_probe(status, watched=False) is not None or over or status.current


@given(STEPS)
def test_output_that_is_scanned_again_after_a_restart_raises_nothing(steps):
    story, found = Story(interactive=True), []
    observe = story.observe
    story.observe = lambda each: [found.append(each), observe(each)][1]
    for step, *arguments in steps:
        getattr(story, step)(*arguments)
    again = Story(interactive=True)
    again.status = again.status._replace(told=story.status.told)
    for each in found if story.status.state != "exited" else ():
        if isinstance(each, Printed | Mark | Notice | Report):
            again.observe(each)
    assert again.kinds == []
