"""`strix sessions attach`, `adopt` and `release`, in a real terminal."""

import re
import signal

import pytest

import strixcore
from tests.support.conditions import eventually, need
from tests.support.fleet import Fleet
from tests.support.window import Window

DETACH = "\x1d"
MODES_ON = r"printf '\e[?1003h\e[?1049h\e[>1u\e[?25l\e[31mfull'; cat"


def attached(box, session, *flags, command="attach", **window):
    return Window(box, "strix", "sessions", command, session.uuid, *flags, **window)


def test_joining_paints_the_screen_and_keeps_what_the_window_held(machine):
    session = machine.spawn(r"seq 50; printf '\e[1;32mgreen\e[m 日本'; cat", cols=80, rows=24)
    session.wait("日本", timeout=30)
    with attached(machine.hub, session, shown=b"$ mine\r\n") as window:
        window.shows("green 日本")
        assert window.lines == session.screen().lines
        assert window.history == ["$ mine", *map(str, range(1, 28))]
        green = list(window.emulator.styled_rows())[-1][0]
        assert (green.text, green.style.fg, green.style.bold) == ("green", 2, True)
        window.type(f"é\r{DETACH}")
        assert window.status() == 0
        assert window.modes == window.modes_before
        window.shows("[detached]")
    assert session.wait("^é$", cursor=0, timeout=30).reason == "matched"


def test_the_session_follows_the_window_and_gives_its_status(machine):
    session = machine.shell()
    with attached(machine.hub, session, size=(90, 20)) as window:
        window.type("stty size\r")
        window.shows("20 90")
        window.resize(70, 15)
        eventually(lambda: session.view().cols == 70)
        window.type("stty size; exit 7\r")
        assert window.status() == 7
        window.shows("15 70")


def test_a_read_only_viewer_neither_types_nor_resizes(machine):
    session = machine.spawn("echo up; cat", cols=100, rows=10)
    with attached(machine.hub, session, "--read-only") as window:
        window.shows("the session is 100x10")
        window.type("mine\r")
        session.send("theirs", submit=True)
        window.shows("theirs\ntheirs")
        window.type("\x03")
        assert window.status() == 0
    assert (session.text(), session.view().cols) == ("up\ntheirs\ntheirs\n", 100)


def test_an_adopted_session_takes_only_its_writers_keys(machine):
    session = machine.spawn("echo up; cat")
    with attached(machine.hub, session, command="adopt") as writer:
        writer.shows("up")
        with pytest.raises(strixcore.Forbidden, match="not_writer"):
            session.send("agent")
        with attached(machine.hub, session, size=(70, 20)) as other:
            other.type("other\r")
            other.shows("has adopted this session")
            writer.type("writer\r")
            other.shows("writer\nwriter")
            assert session.view().cols == 80
            machine.hub.strix("sessions", "release", session.uuid)
            other.shows("up\nwriter")
            other.type("free\r")
            writer.shows("free\nfree")
    assert session.text() == "up\nwriter\nwriter\nfree\nfree\n"


def test_a_writer_that_dies_frees_the_session(machine):
    session = machine.spawn("cat")
    with attached(machine.hub, session, command="adopt"):
        eventually(lambda: session.view().writer)
        with pytest.raises(strixcore.Forbidden), session.adopt():
            pass
    eventually(lambda: session.view().writer is None)


def test_a_script_can_adopt_a_session(machine):
    session = machine.spawn("cat")
    with machine.hub.library() as other:
        theirs = other.session(session.uuid)
        with session.adopt():
            session.send("mine", submit=True)
            with pytest.raises(strixcore.Forbidden):
                theirs.send("x")
        assert theirs.send("x").sent == 1


def test_a_query_is_answered_once_and_not_by_the_window(local):
    session = local.spawn(r"echo up; read; printf '\e['; sleep .1; printf '6n\e[c'; cat -v")
    with attached(local.hub, session) as window:
        window.shows("up")
        window.type("\r")
        window.shows("^[[3;1R^[[?62;22c")
        assert b"6n" not in window.output
        assert b"\x1b[c" not in window.output


@pytest.mark.parametrize("way", [DETACH, "\x1b[93;5u", signal.SIGTERM, "kill"])
def test_modes_that_a_program_left_on_are_undone(local, way):
    session = local.spawn(f"echo up; read; {MODES_ON}")
    with attached(local.hub, session) as window:
        window.shows("up")
        window.type("\r")
        window.shows("full")
        seen = len(window.output)
        if way == "kill":
            session.kill()
        else:
            (window.type if isinstance(way, str) else window.process.send_signal)(way)
        window.status()
        undone = b"\x1b[<1u\x1b[?1049l\x1b[?25h\x1b[?1003l\x1b[m"
        assert undone in window.output[seen:]
        assert (window.lines[0], window.modes) == ("up", window.modes_before)


def test_leaving_an_editor_that_was_joined_late_shows_the_shell_behind_it(local):
    session = local.shell(cols=80, rows=24)
    session.send(f"echo behind-$((6*7)); {need('vim')} -u NONE -n", submit=True)
    session.wait("^~", screen=True, timeout=30)
    with attached(local.hub, session) as window:
        window.shows("~\n~")
        assert window.emulator.alt_screen
        window.type(":q\r")
        window.shows("behind-42")
        eventually(lambda: window.lines == session.screen().lines)


def test_a_stalled_viewer_holds_nobody_up_and_catches_up_at_once(machine):
    flood = "yes 0123456789012345678901234567890123456789 | head -c 12000000"
    session = machine.spawn(f"echo up; read; {flood}; echo; echo over; cat")
    with attached(machine.hub, session) as window:
        window.shows("up")
        with window.stopped():
            session.send(submit=True)
            assert session.wait("^over", screen=True, timeout=60).reason == "matched"
        window.shows("over")
        assert window.lines == session.screen().lines
        assert len(window.output) < 6_000_000


def test_an_adopting_terminal_rides_out_every_restart(tmp_path):
    with Fleet(tmp_path) as fleet, fleet.hub.library() as hub:
        web = fleet.add_node("web")
        session = hub.spawn(f"echo up; {MODES_ON}", node="web")
        with attached(fleet.hub, session, command="adopt") as window:
            window.shows("full")

            def a_dot_arrives():
                # After a key that was typed into the gap, none is sent until Ctrl-G.
                window.type("\x07." if "Ctrl-G" in "".join(window.lines) else ".")
                return session.text().endswith(".")

            for number, restart in enumerate((fleet.hub.kill, web.drop_link, web.kill_strixd)):
                restart()
                fleet.await_online(web)
                eventually(a_dot_arrives)
                window.type(f"{number}\r")
                eventually(lambda n=number: session.text().count(f".{n}\n") == 2)
                assert session.view().writer
                eventually(lambda: window.lines == session.screen().lines)
            with web.unreachable():
                window.shows("reconnecting")
                window.type(DETACH)
                assert window.status() == 0
            assert not window.emulator.alt_screen
            assert window.modes == window.modes_before


def test_a_run_shows_its_bytes_and_nothing_else_through_a_restart(sandbox):
    command = r"stty -echo; printf 'a\n\e[?25l'; read; printf b; exit 4"
    with Window(sandbox, "strix", "run", "--", command) as window:
        window.shows("a")
        sandbox.kill()
        eventually(lambda: window.type("\r") or window.process.poll())
        assert window.status() == 4
        shown = re.sub(rb"(\r\n)?strix: reconnecting.*\n", b"", window.output)
        assert shown.rstrip(b"\r\n") == b"a\r\n\x1b[?25lb\x1b[?25h\x1b[m"


def test_someone_at_the_node_can_attach(shared_fleet):
    with shared_fleet.hub.library() as hub:
        session = hub.spawn("echo up; read code; exit $code", node="web")
        with Window(shared_fleet.nodes["web"], "strixd", "terms", "attach", session.uuid) as window:
            window.shows("up")
            window.type("3\r")
            assert window.status() == 3


def test_attaching_without_a_terminal_or_to_itself_is_refused(local):
    session = local.shell()
    assert (
        "needs a terminal" in local.hub.strix("sessions", "attach", session.uuid, status=2).stderr
    )
    with attached(local.hub, session, env={"STRIX_SESSION": session.uuid}) as window:
        assert window.status() == 1
        window.shows("this terminal is that session")
