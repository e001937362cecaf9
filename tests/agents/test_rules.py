"""The rules of a turn, with no agent and no clock."""

from hypothesis import given
from hypothesis import strategies as st

from strixcore.engine.agents.adapter import Asked, Began, Ended, Ready, Resumed, Said
from strixcore.engine.agents.turns import FACT_S, START_S, Prompt, Seen, Turns
from strixcore.formats.shapes import from_json, to_json
from strixcore.results.sessions import ProgramStatus


class Play:
    """A step is a fact, a report's state, or the seconds for which nothing has happened."""

    def __init__(self, *steps):
        self.turns, self.seen, self.inputs = Turns("claude", heard=True), Seen(None, 0), 0
        self(*steps)

    def __call__(self, *steps):
        for step in steps:
            if isinstance(step, str):
                self.seen = Seen(ProgramStatus(state=step), self.seen.at + 1)
            elif isinstance(step, float):
                self.seen = self.seen._replace(seconds=step)
            else:
                self.turns.learn(step, self.seen, self.inputs)
            self.turns.follow(self.seen, self.inputs)
            # As if the daemon were killed after every step.
            self.turns = from_json(Turns, to_json(self.turns))
        return self

    def type(self, key):
        self.turns.prompt = Prompt(key, "Hello", self.inputs)
        self.inputs += 1
        return self

    @property
    def endings(self):
        answers = self.turns.unsaved
        return [(e.state, e.key, e.error or answers.get(str(e.number))) for e in self.turns.endings]


def test_a_reply_ends_nothing_while_the_agent_works_on():
    play = Play("idle").type("a")(Began(), "working", Said("Started", final=False), 99.0)
    assert play.endings == []
    assert play(Began(automatic=True), Said("Finished"), "done").endings == [
        ("done", "a", "Finished")
    ]


def test_the_last_turns_report_does_not_end_the_next():
    play = Play("idle", Began(), "working", Said("One"), "done").type("a")(Began(), FACT_S)
    assert play.endings == [("done", None, "One")]
    assert play(START_S).endings[1:] == [("interrupted", "a", None)]


def test_only_a_prompt_taken_after_ours_was_typed_acknowledges_it():
    play = Play("idle")
    play.turns.prompt = Prompt("a", "Hello", typed_at=0)
    assert play(Began(), "working", Said("Theirs"), "done").turns.prompt
    play.inputs += 1
    assert play("working", Began(automatic=True), Said("Its own"), "done").turns.prompt
    assert not play(Began()).turns.prompt


def test_an_ending_with_no_answer_waits_for_one_and_then_takes_the_screen():
    play = Play("idle", Began(), "working", "done", FACT_S / 2)
    assert play.endings == []
    assert play(FACT_S).turns.endings[0].source == "screen"


def test_work_of_its_own_is_no_turn_and_an_idle_report_is_an_interruption():
    play = Play("idle", "working", "idle", 1.0)
    assert (play.endings, play.turns.running) == ([], None)
    assert play(Began(), "working", "idle", 1.0).endings == [("interrupted", None, None)]


def test_after_an_interruption_what_runs_in_the_background_holds_up_no_turn():
    play = Play("idle", Began(), "working", Said("Serving", final=False))
    play.turns.leave_in_background(play.seen.at)
    play.type("a")(Began(), "blocked", "working", Said("Two"), 99.0)
    assert play.endings == [("interrupted", None, "Serving"), ("done", "a", "Two")]
    assert play.turns.running is None


def test_an_agent_with_no_reports_gets_its_status_from_its_facts():
    play, asked = Play(), Asked("permission", "rm\nit")
    steps = Ready(), Began(), asked, Resumed(), Ended("error", "No"), Began(), Ended("interrupted")
    states = []
    # Its input box shows.
    play.turns.ready = True
    for offset, step in enumerate(steps, 1):
        play.seen = Seen(None, offset)
        states.append(((stated := play(step).turns.stated()).state, stated.message))
    assert states == [
        *(("idle", None), ("working", None), ("blocked", "rm it"), ("working", None)),
        *(("error", "No"), ("working", None), ("idle", None)),
    ]


@given(st.lists(st.tuples(st.sampled_from(["done", "error", "idle"]), *[st.booleans()] * 3)))
def test_each_turn_ends_once_with_its_own_words_in_whichever_order_they_come(script):
    play, expected = Play("idle"), []
    for number, (end, hook_begins, hook_ends, look_is_late) in enumerate(script[:30]):
        key = words = str(number)
        facts = {"done": [Said(words)], "error": [Ended("error", words)], "idle": []}[end]
        play.type(key)
        if look_is_late:
            play(Began(), *facts, end)
        else:
            play(*([Began(), "working"] if hook_begins else ["working", Began()]), 99.0)
            assert play.endings == expected
            play(*([*facts, end] if hook_ends else [end, *facts]))
        expected.append(("interrupted", key, None) if end == "idle" else (end, key, words))
        assert play(1.0).endings == expected
