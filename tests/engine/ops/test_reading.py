"""Screens, searches and exports of real sessions."""

import json
import subprocess
import uuid

import pytest

import strixcore
from strixcore.results.reading import Highlight, Position
from tests.support.conditions import eventually, need

MENU = r"printf '\e]0;Pick\a\e[?1049h\e[?1h\e[H one\n\e[7m two\e[m \e[2mhint\e[m\e[5;9H'"


def finished(machine, command, **options):
    session = machine.spawn(command, **options)
    assert session.wait(idle=60, timeout=60).reason == "exited"
    return session


def test_a_screen_has_its_cursor_title_highlights_and_state(machine):
    session = machine.spawn(f"{MENU}; read", cols=30, rows=5)
    session.wait(timeout=30)
    screen = session.screen()
    assert screen.lines == [" one", " two hint", "", "", ""]
    assert (screen.cursor, screen.title, screen.state) == (Position(4, 8), "Pick", "needs_input")
    assert (screen.cols, screen.rows, screen.alt_screen, screen.stale) == (30, 5, True, False)
    assert screen.highlights == [
        Highlight(row=1, col=0, end_col=4, style="reverse", text=" two"),
        Highlight(row=1, col=5, end_col=9, style="dim", text="hint"),
    ]


def test_an_ended_session_keeps_its_screen_and_history(machine):
    session = finished(machine, "seq 3000", rows=3)
    screen = session.screen(scrollback=10**6)
    assert screen.history + screen.lines == [*map(str, range(1999, 3001)), ""]
    assert screen.state == "exited"
    printed = machine.hub.strix("sessions", "screen", session.uuid[:8], "--scrollback", 1).stdout
    assert printed == "2998\n2999\n3000\n"


def test_screen_and_modes_outlast_a_resize_and_the_hub(sandbox):
    with sandbox.library() as hub:
        corner = r"printf '\e[99;99HX\e[7H'"
        session = hub.spawn(
            f"{MENU}; read -s; {corner}; read -s; {corner}; cat -v", cols=30, rows=8
        )
        session.wait(timeout=30)
        for size in ((40, 9), (50, 10)):
            session.resize(*size)
            session.send(submit=True)
            session.wait("X", timeout=30)
        session.wait(timeout=30)
        before = session.screen()
        assert before.lines[8:] == [" " * 39 + "X", " " * 49 + "X"]
        sandbox.kill()
        assert session.screen() == before
        session.send(keys=["up"], submit=True)
        assert session.wait(r"^\^\[OA\n\^\[OA", screen=True, timeout=30).reason == "matched"


def test_a_screen_is_stale_after_an_overrun_until_it_is_cleared(machine):
    flood = "yes 0123456789012345678901234567890123456789 | head -n 250000"
    session = machine.spawn(rf"{flood}; echo last; read; printf '\e[H\e[2Jnew'; read", rows=4)
    assert session.wait(timeout=60, max_chars=0).reason == "needs_input"
    screen = session.screen()
    assert (screen.lines, screen.stale) == (["0123456789" * 4] * 2 + ["last", ""], True)
    assert "no longer kept" in machine.hub.strix("sessions", "export", session.uuid).stderr
    session.send(submit=True)
    session.wait("new", timeout=30)
    screen = session.screen()
    assert (screen.lines, screen.stale) == (["new", "", "", ""], False)


def test_a_search_covers_one_session_or_its_whole_machine(machine):
    word = uuid.uuid4().hex
    older = finished(machine, rf"printf 'a\n\e[1m{word[:9]}\e[m{word[9:]} 1\nb\n'", name=word)
    newer = finished(machine, f"echo {word} 2; echo {word} 3")
    found = machine.library.search(word, node=machine.node)
    assert [(each.uuid, each.node_id, each.line[-1]) for each in found.matches] == [
        (session.uuid, machine.node, digit)
        for session, digit in ((newer, "2"), (newer, "3"), (older, "1"))
    ]
    assert not found.truncated
    [only] = machine.call("sessions_search", pattern=word, uuid=word, context=2)["matches"]
    assert (only["before"], only["after"]) == (["a"], ["b"])
    assert older.text(only["cursor"]) == f"{word} 1\nb\n"
    assert newer.search(word, max_matches=1).truncated
    assert not newer.search(word, max_matches=2).truncated
    assert newer.search(word, cursor=found.matches[1].cursor).matches == found.matches[1:2]


def test_the_search_command_acts_like_grep(local):
    session = finished(local, "printf 'one\\nTwo\\nthree\\n'")
    search = ("sessions", "search")
    assert local.hub.strix(*search, "-i", "two", "-C1", session.uuid).stdout == "one\nTwo\nthree\n"
    assert f"{session.uuid[:8]}: three\n" in local.hub.strix(*search, "^three$").stdout
    assert local.hub.strix(*search, "four", session.uuid, status=1).stdout == ""
    assert "not a regular expression" in local.hub.strix(*search, "(", status=1).stderr


def test_a_search_that_runs_out_of_time_says_so(local):
    session = finished(local, "seq 100000")
    found = local.call("sessions_search", uuid=session.uuid, pattern="^100000$", timeoutMs=0)
    assert found == {"matches": [], "truncated": True, "droppedBefore": 0}


def test_damaged_output_hides_no_other_sessions_matches(local):
    word = uuid.uuid4().hex
    whole, damaged = (finished(local, f"echo {word}") for _ in range(2))
    next(local.box.strix_home.rglob(f"{damaged.uuid}/ring")).write_bytes(b"")
    assert [each.uuid for each in local.library.search(word).matches] == [whole.uuid]
    with pytest.raises(strixcore.Unavailable, match="damaged_output"):
        damaged.search(word)


def test_exports_give_the_text_and_the_exact_bytes(machine):
    session = finished(machine, r"printf '\e[1m1%%\rdone\e[m \377\n'; seq 40000")
    assert session.export("raw") == b"".join(chunk.data for chunk in session.follow())
    text = "done \ufffd\n" + "".join(f"{n}\n" for n in range(1, 40001))
    assert session.export("text").decode() == text
    assert machine.hub.json("sessions", "export", session.uuid, "--format", "text")["text"] == text


def test_asciinema_plays_a_recording_with_its_pauses_and_sizes(machine):
    command = r"stty -echo; printf 'one \342\202'; sleep .4; printf '\254\e[c\n'; read; echo two"
    session = machine.spawn(command, cols=50, rows=9)
    session.wait("€", timeout=30)
    session.resize(60, 12)
    session.send(submit=True)
    eventually(lambda: session.view().exited)
    cast = machine.folder / "session.cast"
    cast.write_text(machine.hub.strix("sessions", "export", session.uuid).stdout)
    header, *events = map(json.loads, cast.read_text().splitlines())
    assert (header["version"], header["width"], header["height"]) == (2, 50, 9)
    first, second = (next(at for at, _, text in events if word in text) for word in ("one", "€"))
    assert second - first > 0.05
    assert [at for at, *_ in events] == sorted(at for at, *_ in events)
    assert [text for _, kind, text in events if kind == "r"] == ["60x12"]
    play = [need("asciinema"), "play", "--speed", "10", cast]
    options = {"env": machine.hub.env, "stdin": subprocess.DEVNULL, "start_new_session": True}
    assert subprocess.check_output(play, **options) == "one €\r\ntwo\r\n".encode()
