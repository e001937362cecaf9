"""The switcher's order, selection, layout and requests, with no process."""

import pytest
import urwid
from hypothesis import given
from hypothesis import strategies as st

from strix_frontends.cli.switcher import approval, lines, preview, screen
from strix_frontends.cli.switcher.listing import HOLD_SECONDS, Listing
from strixcore.results.sessions import SessionView
from strixcore.results.watching import Machine

HERE = [Machine(node_id=None, name="local", online=True)]
HOSTILE = "a\x1b]0;x\x07\x9b2J\r\n\u202e日本👩‍💻e\u0301\t"


def view(name, **facts):
    return SessionView(**{"uuid": name, "name": name, "liveness": "live", **facts})


def names(listing):
    return [each.name for each in listing.rows]


def test_rows_keep_their_places_for_a_moment_after_a_key():
    listing = Listing()
    listing.take(HERE, [view("a"), view("b")], 0)
    listing.move_to(1)
    listing.hold(0)
    ranked = [view("new"), view("b", attention="blocked"), view("a")]
    listing.take(HERE, ranked, HOLD_SECONDS / 2)
    assert (names(listing), listing.selected.attention) == (["a", "b", "new"], "blocked")
    listing.take(HERE, ranked, HOLD_SECONDS)
    assert (names(listing), listing.selected.name) == (["new", "b", "a"], "b")


@given(st.lists(st.tuples(st.permutations("abcde"), st.integers(0, 5), st.integers(-3, 3))))
def test_only_a_key_moves_the_selection_off_a_listed_session(steps):
    listing = Listing()
    for now, (order, count, moved) in enumerate(steps):
        before = listing.selected
        listing.take(HERE, [view(name) for name in order[:count]], now)
        assert sorted(names(listing)) == sorted(order[:count])
        if before and before.name in order[:count]:
            assert listing.selected == before
        if moved:
            listing.move_to(listing.position + moved)
            listing.hold(now)


def test_a_filter_wants_each_of_its_words_somewhere():
    listing = Listing()
    listing.take(HERE, [view("api", branch="Fix/login"), view("web", question="Fix it?")], 0)
    for text, found in ("FIX", ["api", "web"]), ("fix api", ["api"]), ("local it?", ["web"]):
        listing.set_filter(text)
        assert names(listing) == found


def test_a_preview_closes_gaps_and_keeps_the_cursor_in_sight():
    rows = ["", "answer", "", " ", "", "box", "status", ""]
    drawn = [lines.screen_line([[text, len(text)]]) for text in rows]

    def window(height, cursor):
        return [line[0][1] for line in preview.squeezed(drawn, cursor).window(height)]

    assert window(9, 5) == ["answer", "", "box", "status"]
    assert window(2, None) == ["box", "status"]
    assert window(2, 1) == ["answer", ""]


class Calls:
    """In place of the hub: calls wait here until the test answers them."""

    connect = wake = None

    def __init__(self):
        self.waiting = []

    def call(self, operation, arguments, done, failed):
        self.waiting.append(done)

    def answer(self, request_id, message="rm -r build"):
        request = {"id": request_id, "kind": "permission", "message": message}
        self.waiting.pop(0)({"uuid": "u", "state": "blocked", "request": request})


class StillPreview:
    def __init__(self, connect, uuid, changed):
        self.uuid = uuid
        self.content = preview.Content([lines.screen_line([[HOSTILE, 9, 300, "#zz", -1], [7], []])])

    def close(self):
        pass


@pytest.fixture
def shown(monkeypatch):
    monkeypatch.setattr(screen, "Preview", StillPreview)
    urwid.set_encoding("utf-8")
    calls = Calls()
    drawn = screen.Screen(calls)
    drawn.is_loading, drawn.calls = False, calls
    drawn.now = lambda cols=80, rows=24: drawn.draw(cols, rows, lambda: ([], []))
    return drawn


def blocked(name, **facts):
    return view(name, agent="claude", attention="blocked", **facts)


def test_a_decision_is_for_the_request_that_was_drawn(shown, monkeypatch):
    monkeypatch.setattr(approval.time, "monotonic", lambda: clock)
    clock = 0
    shown.listing.take(HERE, [blocked("a"), blocked("b")], 0)
    shown.now()
    shown.calls.answer("1")
    assert shown.approval.shown is None
    shown.now()
    assert shown.approval.shown.is_too_new
    clock = 1
    shown.approval.refresh()
    shown.calls.answer("2")
    assert (shown.approval.shown.request.id, shown.approval.shown.is_too_new) == ("1", False)
    shown.now()
    assert (shown.approval.shown.request.id, shown.approval.shown.is_too_new) == ("2", True)
    # An answer about the session that was selected before is not this one's request.
    shown.approval.refresh()
    shown.listing.move_to(1)
    shown.now()
    shown.calls.answer("3")
    shown.now()
    assert shown.approval.shown is None


@pytest.mark.parametrize("message", ["ls\n" * 30 + "rm -r ~", "ls" + " " * 5000 + "; rm -r ~"])
def test_a_request_whose_end_is_not_on_the_screen_is_not_whole(shown, message):
    shown.listing.take(HERE, [blocked("a")], 0)
    shown.now()
    shown.calls.answer("1", message)
    shown.now()
    assert not shown.approval.shown.is_whole


@pytest.mark.parametrize("size", [(1, 1), (10, 3), (20, 8), (80, 24), (200, 60)])
def test_any_text_stays_text_and_fills_any_window(shown, size):
    facts = dict.fromkeys(("branch", "question", "title", "current_dir", "node_id"), HOSTILE * 9)
    machines = [*HERE, Machine(node_id=HOSTILE * 9, name=HOSTILE, online=False)]
    shown.listing.take(machines, [blocked(HOSTILE, **facts), view("b", foreground=HOSTILE)], 0)
    shown.now(*size)
    shown.calls.answer("1", HOSTILE)
    shown.say(HOSTILE)
    drawn = shown.now(*size)
    assert len(drawn) == size[1]
    text = "".join(part for line in drawn + lines.diff_lines(HOSTILE, size[0]) for _, part in line)
    assert not set(text) & set("\x1b\x07\x9b\r\n\t\u202e")
