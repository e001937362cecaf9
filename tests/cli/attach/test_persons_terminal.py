"""What an attached terminal is given, what it is asked, and when its keys are held back."""

import contextlib
import os
import re
import shlex
import signal
import sys

import pytest

import strixcore
from tests.support.conditions import eventually
from tests.support.window import Window

DETACH, ACKNOWLEDGE = "\x1d", "\x07"
WHITE = "rgb:ffff/ffff/ffff"
ASK = r"""
import os, tty
tty.setcbreak(0)
os.write(1, b"\x1b]11;?\x07\x1b[?996n\x1b[c")
heard = b""
while not heard.endswith(b"22c"):
    heard += os.read(0, 99)
print(os.environ.get("COLORTERM"), heard.decode().replace("\x1b", "").replace("\x07", ""))
"""
ASKS = f"{sys.executable} -c {shlex.quote(ASK)}"


class LightWindow(Window):
    """It answers as a terminal with a white background does."""

    answered = 0

    def _take_output(self):
        super()._take_output()
        for query in re.findall(rb"\x1b(\]11;\?|\[5n)", self.output)[self.answered :]:
            self.answered += 1
            self.type("\x1b[0n" if query == b"[5n" else f"\x1b]11;{WHITE}\x1b\\")


def attached(box, session, kind=Window, **options):
    return kind(box, "strix", "sessions", "attach", session.uuid, **options)


def test_a_late_attach_has_keyboard_title_cursor_and_history_and_leaves_none(machine):
    modes = r"\e[>1u\e]2;mine\a\e[5 q\e[>4;2m"
    command = rf"printf '{modes}\e[31mred\e[m\n%0250d\n' 7; seq 100; printf '\e[?1049hup'; read"
    session = machine.spawn(rf"{command}; printf '\e[?1049ldown'; cat", cols=80, rows=24)
    session.wait("up", screen=True, timeout=30)
    with attached(machine.hub, session) as window:
        window.shows("up")
        window.type("\r")
        window.shows("100\ndown")
        emulator, top = window.emulator, -window.emulator.history_rows
        assert emulator._terminal.get("kitty_keyboard_flags", "uint8_t") == 1
        assert emulator.title == "mine"
        assert b"\x1b[5 q\x1b[>4;2m" in window.output
        assert emulator.text(top, 0).split("\n")[:3] == ["red", f"{7:0250}", "1"]
        assert next(emulator.styled_history(range(top, 0)))[0].style.fg == 1
        seen = len(window.output)
        window.type(DETACH)
        assert window.status() == 0
        assert emulator._terminal.get("kitty_keyboard_flags", "uint8_t") == 0
        assert window.output.index(b"\x1b[22;0t") < window.output.index(b"mine")
        for undone in (b"\x1b[23;0t", b"\x1b[0 q", b"\x1b[>4m"):
            assert undone in window.output[seen:]


def test_a_run_hears_of_the_persons_terminal(machine):
    run = ("strix", "run", *machine.flags, "--", ASKS)
    with LightWindow(machine.hub, *run, env={"COLORTERM": "truecolor"}) as window:
        assert window.status() == 0
        assert window.lines[0] == f"truecolor ]11;{WHITE}[?997;2n[?62;22c"


def test_a_session_hears_of_the_terminal_that_is_attached(machine):
    session = machine.spawn(f"echo up; while read; do {ASKS}; done")
    with attached(machine.hub, session, LightWindow) as window:
        window.shows("up")
        window.type("\r")
        window.shows(f"]11;{WHITE}[?997;2n[?62;22c")
    assert "[0n" not in session.text()


def test_a_terminal_that_says_nothing_is_taken_for_a_dark_one(local):
    with Window(local.hub, "strix", "run", "--", ASKS) as window:
        window.shows("]11;rgb:0000/0000/0000[?997;1n[?62;22c")


@pytest.mark.parametrize("length", [1, 2, 3])
def test_attaching_in_a_circle_is_refused(shared_fleet, length):
    """The second session is on a node, and nothing in the environment says where it runs."""
    box = shared_fleet.hub
    attach = f"env -u STRIX_SESSION STRIX_HOME={box.strix_home} {box.command('strix')[0]}"
    with box.library() as hub:
        command = f'echo "up $N"; read to; {attach} sessions attach $to; echo "status $?"; cat'
        circle = [
            hub.spawn(command, node=node, env={"N": str(number)}, cols=200)
            for number, node in enumerate([None, "web", None][:length])
        ]
        try:
            for number, session in enumerate(circle[:-1], 1):
                session.send(circle[number].uuid, submit=True)
                assert session.wait(f"up {number}", screen=True, timeout=30).reason == "matched"
            circle[-1].send(circle[0].uuid, submit=True)
            eventually(lambda: "status 1" in circle[-1].screen().lines, 15)
            assert "that session shows this terminal" in "".join(circle[-1].screen().lines)
        finally:
            for session in circle:
                session.kill()


@pytest.mark.parametrize("loss", ["on the way", "while away"])
def test_no_key_follows_a_lost_one_until_that_is_acknowledged(sandbox, loss):
    with sandbox.library() as hub:
        uuid = hub.spawn('echo up; read -r line; echo "ran <$line>"; cat').uuid
    with Window(sandbox, "strix", "sessions", "attach", uuid) as window:
        window.shows("up")
        window.type("rm proj/")
        window.shows("rm proj/")
        if loss == "on the way":
            os.kill(sandbox.pid("hub.lock"), signal.SIGSTOP)
            type_and_await_reading(window, "build")
            sandbox.kill()
        else:
            sandbox.strix("hub", "stop")
            type_and_await_reading(window, "build")
            window.shows("the hub is stopped")
            assert not (sandbox.strix_home / "hub.sock").exists()
            sandbox.strix("hub", "start")
        window.shows("keys were lost")
        type_and_await_reading(window, "\r")
        window.type(f"{ACKNOWLEDGE}built\r")
        window.shows("ran <rm proj/built>")
        eventually(lambda: window.lines[0] == "up")


def test_the_rest_of_a_refused_line_is_held_back(local):
    session = local.spawn("echo up; cat")
    with attached(local.hub, session) as window:
        window.shows("up")
        with session.adopt():
            window.type("echo ")
            window.shows("has adopted")
        window.shows("keys were lost")
        type_and_await_reading(window, "rm x\r")
        window.type(f"{ACKNOWLEDGE}again\r")
        window.shows("up\nagain\nagain")


def test_a_program_whose_screen_is_no_longer_kept_is_asked_to_draw_it(sandbox):
    sandbox.strix_home.mkdir(mode=0o700)
    (sandbox.strix_home / "settings.toml").write_text("retained_bytes = 4096")
    draw = r"printf '\e[?1049h\e[Hheading'"
    ticks = r"printf '\e[5Htick%.0s' $(seq 1000); printf ed"
    with sandbox.library() as hub:
        # The hub must see the switch of screens before the small ring loses it.
        first = f'trap "{draw}" WINCH; {draw}; read -s go'
        session = hub.spawn(f"{first}; {ticks}; while :; do sleep .05; done")
        assert session.wait("heading", screen=True, timeout=30).reason == "matched"
        session.send("", submit=True)
        eventually(lambda: session.read().data.endswith(b"ed"))
        assert session.screen().stale
        with attached(sandbox, session, size=(120, 40)) as window:
            window.shows("heading")


def type_and_await_reading(window, keys):
    def count():
        with open(f"/proc/{window.process.pid}/io") as io:
            return int(io.readline().split()[1])

    before = count()
    window.type(keys)
    eventually(lambda: count() >= before + len(keys) and is_waiting(window.process.pid))


def is_waiting(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rpartition(") ")[2][0] == "S"


def test_a_redrawing_loop_shows_only_whole_frames(local):
    frame = r"printf '\e[?2026h\e[2J\e[H'; sleep .02; printf 'top\nend\e[?2026l'"
    session = local.spawn(f"while :; do {frame}; done", cols=80, rows=24)
    eventually(lambda: session.text().count("end"))
    assert {tuple(session.screen().lines[:2]) for _ in range(8)} == {("top", "end")}
    with attached(local.hub, session) as window:
        window.shows("top")
        assert b"top" in window.output.partition(b"\x1b[?2026h")[0]


def test_the_page_and_waits_get_a_frame_that_never_ends(local):
    session = local.spawn(r"printf 'old\e[?2026h\e[2J\e[Hhalf'; cat")
    eventually(lambda: session.read().data.endswith(b"half"))
    with contextlib.closing(local.hub.connect()) as page:
        page.socket.settimeout(30)
        page.request("sessions_watch_screen", {"uuid": session.uuid})
        assert session.wait("half", screen=True, timeout=30).reason == "matched"
        while (top := page.receive()["result"]["changed"]["0"]) == [["old", 3]]:
            page.send({})
        assert top == [["half", 4]]


def test_a_flood_of_queries_leaves_other_sessions_alone(sandbox):
    (sandbox.home / "flood").write_text("\x1b[c" * 700_000)
    with sandbox.library() as hub:
        other = hub.spawn("cat")
        flood = hub.spawn(
            "stty raw -echo; cat flood; printf 'over\\e[5n'; cat >got", cwd=sandbox.home
        )
        got = sandbox.home / "got"
        eventually(got.exists)
        other.send("key", submit=True)
        assert other.wait("key", timeout=20).reason == "matched"
        eventually(lambda: got.read_bytes().endswith(b"\x1b[0n"))
        assert got.stat().st_size < 3_000_000
        flood.kill()


def test_a_node_of_the_first_release_can_be_attached(old_node):
    session = old_node.spawn("echo up; cat")
    with attached(old_node.hub, session) as window:
        window.shows("up")
        window.type("one\r")
        window.shows("one\none")
        old_node.box.drop_link()
        eventually(lambda: attempt(lambda: session.send("back", submit=True)))
        window.shows("back\nback")
        window.type("two\r")
        window.shows("two\ntwo")


def attempt(call):
    with contextlib.suppress(strixcore.Unavailable):
        return call()
