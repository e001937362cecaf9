"""What Gemini CLI's hooks, title and transcript add up to, with no process."""

import itertools
import json
from types import SimpleNamespace

import pytest

from strixcore.engine.agents.adapter import Asked, Began, Conversation, Ended, Resumed
from strixcore.engine.agents.adapters import gemini
from strixcore.engine.agents.dialogs import best_shown

READY, WORKING, BLOCKED = "◇  Ready (a)", "✦  Working… (a)", "✋  Action Required (a)"


class Script:
    def __init__(self, path):
        self._path, self._times, self._memo = path, itertools.count(10**6), {}

    def hook(self, event, session="one", **more):
        path = self._path.with_name("inner.jsonl") if session == "inner" else self._path
        about = {"session_id": session, "transcript_path": str(path), **more}
        about |= {"hook_event_name": event, "timestamp": str(next(self._times))}
        gemini.Gemini(self._memo, place=None).hear(about)

    def record(self, kind, content, **more):
        record = {"timestamp": str(next(self._times)), "type": kind, "content": content, **more}
        with self._path.open("a") as file:
            print(json.dumps(record), file=file)

    def reply(self, text, copy=None, session="one"):
        self.record("gemini", text)
        self.hook("AfterAgent", session, prompt_response=copy or f"{text} {text[1:]}")

    def ask(self, command):
        self.hook("Notification", details={"type": "exec", "title": "Run", "command": command})

    def facts(self, title, *kinds):
        """Each look is a new daemon's, which has only what was stored."""
        self._memo = json.loads(json.dumps(self._memo))
        facts = gemini.Gemini(self._memo, place=None).read(SimpleNamespace(title=title))
        return [fact for fact in facts if isinstance(fact, kinds or Ended)]


@pytest.fixture
def script(tmp_path):
    script = Script(tmp_path / "chat.jsonl")
    script.hook("BeforeAgent")
    return script


@pytest.mark.parametrize("title", [READY, None])
def test_turns_that_went_by_unseen_each_keep_their_own_ending(script, title, monkeypatch):
    if title is None:
        monkeypatch.setattr(gemini, "_READY_S", 0)
    script.reply("First")
    script.hook("BeforeAgent")
    script.record("info", "Request cancelled.")
    script.hook("BeforeAgent")
    script.record("gemini", "I will look.", toolCalls=[{}])
    script.record("error", "[API Error: no]")
    script.hook("AfterAgent", prompt_response="I will look.")
    script.hook("BeforeAgent")
    script.reply("Last")
    assert script.facts(title) == [
        Ended("done", "First"),
        Ended("interrupted"),
        Ended("error", "[API Error: no]"),
        Ended("done", "Last"),
    ]


def test_a_title_that_is_late_or_flickers_ends_no_turn(script):
    assert script.facts(READY) == []
    script.record("gemini", "I will look.", toolCalls=[{}])
    assert script.facts(WORKING) + script.facts(READY) == []


def test_a_turn_that_ends_without_a_word_is_over_once_the_title_has_rested(script, monkeypatch):
    monkeypatch.setattr(gemini, "_READY_S", 0)
    assert script.facts(WORKING) == []
    assert script.facts(READY) == [Ended("interrupted")]


def test_a_users_hook_that_sends_it_back_to_work_keeps_the_turn_open(script):
    script.reply("Too soon")
    assert script.facts(WORKING, Began, Ended) == [Began()]
    script.record("warning", "Agent execution blocked: run the tests")
    script.hook("BeforeAgent")
    script.reply("Tested")
    assert script.facts(READY, Began, Ended) == [Ended("done", "Tested")]


def test_a_gemini_that_a_tool_runs_does_not_answer_for_it(script):
    script.hook("SessionStart", "inner")
    script.hook("BeforeAgent", "inner")
    script.hook("AfterAgent", "inner", prompt_response="Inner")
    script.reply("Outer")
    assert script.facts(READY) == [Ended("done", "Outer")]


def test_the_new_id_that_a_fallback_model_brings_loses_no_answer_and_no_conversation(tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"sessionId": "one"}\n')
    script = Script(tmp_path / "chat.jsonl")
    script.hook("BeforeAgent")
    script.reply("Switched", session="two")
    assert script.facts(READY) == [Ended("done", "Switched")]
    script.hook("BeforeAgent", "two")
    assert script.facts(WORKING, Conversation) == [Conversation("one")]


def test_a_slow_title_is_no_interruption(script, monkeypatch):
    adapter, status = gemini.Gemini(script._memo, place=None), SimpleNamespace(title=READY)
    clock = SimpleNamespace(monotonic=iter([1, 9, 99]).__next__)
    monkeypatch.setattr(gemini, "time", clock)
    assert [Ended("interrupted") in adapter.read(status) for _ in range(3)] == [False, False, True]


def test_a_loop_ends_the_turn_only_once_its_dialog_is_closed(script, monkeypatch):
    monkeypatch.setattr(gemini, "_READY_S", 0)
    monkeypatch.setattr(gemini.Gemini, "in_dialog", True)
    script.hook("AfterAgent", prompt_response="again again")
    assert script.facts(READY) == []
    script.record("info", "A potential loop was detected.")
    assert script.facts(READY) == [Ended("error", "A potential loop was detected.")]


def test_a_plan_is_read_from_its_file(tmp_path):
    for folder in "chats", "one/plans":
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "one/plans/a.md").write_text("1. Test it")
    script = Script(tmp_path / "chats/chat.jsonl")
    script.hook("BeforeAgent")
    script.hook("BeforeTool", tool_input={"plan_filename": "a.md"})
    script.hook("Notification", details={"type": "exit_plan_mode", "title": "Plan Approval"})
    [asked] = script.facts(BLOCKED, Asked)
    assert (asked.kind, asked.message) == ("permission", "Carry out this plan?\n\n1. Test it")


@pytest.mark.parametrize(
    ("kept", "written"),
    [
        ("a  b", "a <!-- note --> b"),
        ("# Title", "<!-- head\nof two lines -->\n# Title\n\n<!-- foot -->"),
        ("👩💻 ok", "👩\u200d💻 ok"),
    ],
)
def test_what_the_transcript_leaves_out_of_an_answer_is_put_back(script, kept, written):
    script.reply(kept, copy=f"Earlier <!-- x --> words\n{written} {written[-2:]}")
    assert script.facts(READY) == [Ended("done", written)]


def test_it_is_blocked_only_while_the_title_says_so(script):
    script.ask("make")
    assert script.facts(WORKING, Asked) == []
    assert [each.message for each in script.facts(BLOCKED, Asked)] == ["exec: make"]
    assert script.facts(WORKING, Asked, Resumed) == [Resumed()]
    # The title says the same when a running command has long waited for input.
    assert [each.kind for each in script.facts(BLOCKED, Asked)] == ["question"]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (["│ rm a │"], "rm a"),
        (["│ rm a -r │", "│ f /b │"], "rm a -rf /b"),
        (["│ make test-a… │"], "one of these: make test-all\nor: make test-api"),
        (["│ make test-api │", "│ + rm a │"], "one of these: rm a\nor: make test-api"),
        (["│ ? │"], None),
    ],
)
def test_of_several_requests_the_one_that_shows_is_named_or_else_all_that_fit(rows, expected):
    commands = "rm a", "rm a -rf /b", "make test-all", "make test-api"
    found = best_shown([Asked("permission", each) for each in commands], rows)
    assert (found and found.message) == expected


@pytest.mark.parametrize(("text", "draft", "erased"), [("62;22c", "", 6), ("62c", "62c", 0)])
def test_a_terminals_late_reply_is_erased_and_a_draft_is_not(text, draft, erased):
    adapter, cursor = gemini.Gemini({}, place=None), SimpleNamespace(row=0, col=3 + len(text))
    assert adapter.draft(SimpleNamespace(lines=[f" > {text}"], cursor=cursor)) == draft
    assert adapter.paste("Hello").index(b"\x1b[200~") == erased
