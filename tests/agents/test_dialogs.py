"""Plans, questions of several parts, and dialogs that nobody is told of, on recorded screens."""

import re
from types import SimpleNamespace

import pytest

from strixcore import BadRequest
from strixcore.engine import tasks
from strixcore.engine.agents.adapter import DECISIONS, Asked, Reply
from strixcore.engine.agents.adapters.claude import Claude
from strixcore.engine.agents.adapters.gemini import Gemini
from strixcore.engine.agents.adapters.opencode import OpenCode
from strixcore.engine.agents.delivery import _fitted
from strixcore.engine.agents.dialogs import question_shown, questions
from strixcore.engine.agents.turns import Running, Turns
from strixcore.engine.agents.unreported import DialogWatch
from strixcore.results.reading import Position
from tests.agents.conftest import TOPPINGS, question

BOX = " >   Type your message or @path/to/file"
QUOTA = """\
╭─────────────────────────────────────────╮
│ Usage limit reached for all Pro models. │
│                                         │
│ ● 1. Switch to gemini-2.5-flash         │
│   2. Stop                               │
╰─────────────────────────────────────────╯"""
GEMINI_PLAN = """\
╭───────────────────────────────────────────╮
│ Ready to start implementation?            │
│  1. Allow once                            │
│ ● 1.  Yes, automatically accept edits     │
│       Approves plan and allows tools      │
│   2.  Yes, manually accept edits          │
│   3.  Type your feedback...               │
╰───────────────────────────────────────────╯"""


def shown(text):
    return SimpleNamespace(lines=text.split("\n"), cursor=Position(0, 3), highlights=[])


def finish(work):
    """The result of a coroutine that never has to wait."""
    with pytest.raises(StopIteration) as end:
        work.send(None)
    return end.value.value


class Recording:
    """A keyboard whose screen is the next of these after each key."""

    def __init__(self, *screens):
        self._screens, self.keys = screens, []

    async def press(self, data):
        self.keys.append(data)

    async def screen(self):
        return shown(self._screens[min(len(self.keys), len(self._screens) - 1)])

    async def shows(self, pattern):
        return bool(re.search(pattern, "\n".join((await self.screen()).lines), re.MULTILINE))


def test_claudes_trust_dialog_is_known_before_it_is_reported():
    rows = shown(" /srv/app\n\n \u276f No, exit\n   Yes, I trust this repository")
    rows.cursor = Position(2, 1)
    asked = Claude({}, None).request(None, [], rows)
    assert (asked.kind, asked.message) == ("trust", "Trust this folder? /srv/app")


def test_allowing_a_plan_never_accepts_edits_for_good():
    asked = Asked("permission", "Plan", DECISIONS, {"at": "1", "shown": "Ready to start"})
    dialog = {"message": "Plan", "timestamp": "1", "shown": "Ready to start"}
    gemini, keyboard = Gemini({"turn": {"dialogs": [dialog]}}, None), Recording(GEMINI_PLAN)
    finish(gemini.answer(keyboard, asked, Reply("allow")))
    assert keyboard.keys == [b"2"]
    keyboard = Recording("   1. Yes\n\n \u276f 1. Yes, and use auto mode\n   2. No")
    with pytest.raises(BadRequest, match="no plain yes"):
        finish(Claude({}, None).answer(keyboard, asked, Reply("allow")))
    assert keyboard.keys == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("kale, egg, fried", Reply(choices=[2, 1])),
        ("Ham\nKale", Reply(choices=[0, 2])),
        ("Ham, but thin", Reply(text="Ham, but thin")),
    ],
)
def test_several_choices_are_told_from_other_words(given, expected):
    [asked] = questions([question("Which?", TOPPINGS, several=True)], "multiSelect")
    assert _fitted(asked, Reply(text=given), None) == expected


def test_gemini_and_opencode_tick_what_was_chosen_and_untick_what_was_not():
    [asked] = questions([question("Which?", ["Ham", "Kale"], several=True)], "multiSelect")
    rows = "│ {} 1. [{}] Ham\n│ {} 2. [{}] Kale\n│ {}  Done\n│ Enter to select  enter toggle"
    screens = [rows.format(*each) for each in ("●x   ", "●    ", "  ●x ")]
    keyboard = Recording(*screens)
    finish(Gemini({}, None).answer(keyboard, asked, Reply(choices=[1])))
    assert keyboard.keys == [b"1", b"2", b"5"]
    asked.detail["last"] = True
    keyboard = Recording(*screens, "┃  Review")
    finish(OpenCode({}, None).answer(keyboard, asked, Reply(choices=[1])))
    assert keyboard.keys == [b"1", b"2", b"\t", b"\r"]
    # A key that is dropped must not pass for a choice.
    with pytest.raises(BadRequest, match="did not take"):
        finish(Gemini({}, None).answer(Recording(screens[1]), asked, Reply(choices=[1])))


@pytest.mark.parametrize(
    ("rows", "part"),
    [
        ("Use foo? Really\n1. A", 0),
        ("Use foo?\n1. A", 1),
        ("Use foo?\n1. Ham", 2),
        ("Review", None),
    ],
)
def test_the_part_that_shows_is_known_through_markdown_and_by_its_options(rows, part):
    texts = ("Use `foo`? Really", ["A"]), ("Use `foo`?", ["A"]), ("Use `foo`?", ["Ham"])
    parts = questions([question(*each) for each in texts], "multiSelect")
    assert question_shown(parts, rows.split("\n")) is (None if part is None else parts[part])


class WorkingGemini:
    def __init__(self, monkeypatch):
        self.now, self.text = 0.0, BOX
        monkeypatch.setattr(tasks, "now", lambda: self.now)
        self.input, self.terminal = SimpleNamespace(count=0), self
        self.status = SimpleNamespace(output_at=0.0, input_at=-9.0)
        self.turns, self.adapter = Turns(running=Running(), has_box=True), Gemini({}, None)
        self._watch = DialogWatch(self, self.turns, self.adapter)
        self.after(BOX, 2)

    async def screen(self):
        return shown(self.text)

    def after(self, text, seconds):
        """What it asks once this has been on its screen for so long."""
        self.text, self.status.output_at, end = text, self.now, self.now + seconds
        while (pause := finish(self._watch.look(None, 0))) and self.now < end:
            self.now += pause
        self.is_polled = pause is not None
        return self.turns.showing and self.turns.showing.asked


def test_a_dialog_that_no_hook_tells_of_is_a_request_until_it_goes(monkeypatch):
    gemini = WorkingGemini(monkeypatch)
    asked = gemini.after(QUOTA, 2)
    assert asked.message == "Usage limit reached for all Pro models."
    assert asked.options == ["Switch to gemini-2.5-flash", "Stop"]
    assert (gemini.adapter.in_dialog, gemini.is_polled) == (True, False)
    keyboard = Recording(QUOTA)
    finish(gemini.adapter.answer(keyboard, asked, Reply("deny")))
    assert keyboard.keys == [b"2"]
    assert (gemini.after(BOX, 4), gemini.adapter.in_dialog) == (None, False)


def test_an_unknown_dialog_is_a_request_once_nothing_is_drawn_any_more(monkeypatch):
    gemini = WorkingGemini(monkeypatch)
    assert gemini.after("Press any key", 2) is None
    assert gemini.after("Press any key", 6).message == "Press any key"


def test_a_menu_that_a_person_opens_in_mid_turn_is_no_request(monkeypatch):
    gemini = WorkingGemini(monkeypatch)
    gemini.input.count += 1
    assert gemini.after(QUOTA, 9) is None
