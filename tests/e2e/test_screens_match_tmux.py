"""The bytes that a real program wrote give the same screen here as in tmux."""

import subprocess

import pytest

from tests.support.conditions import eventually, need

COLS, ROWS = 70, 18
WIDE = "日本語のテキスト e\u0301 한국어 全角 😀 x"
# A program, what it first shows, and then each input with what it leads to.
SCENES = {
    "vim": (
        "vim -N -u NONE -n -c 'syntax on | set number laststatus=2' text.py",
        "text.py",
        [("40Gdd\x04:vsplit\r", "text.py.*text.py"), ("ggOnew 行", "new 行")],
    ),
    "less": ("less -N text.py", "text.py", [(" ", " 20 "), ("/line_90\r", " 91 "), ("k", " 90 ")]),
    "top": ("top -d 600", "PID", [("h", "Esc> to continue")]),
    "wide": ("head -n 30 text.py; printf '\\e[3;12Hover\\e[5;69H日本'; echo end; cat", "end", []),
}


@pytest.fixture
def in_tmux(tmp_path):
    """Gives the lines and cursor of a pane that has shown these bytes."""
    tmux = [need("tmux"), "-u", "-f", "/dev/null", "-S", "tmux.sock"]

    def ask(*arguments):
        env = {"PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "SHELL": "/bin/sh"}
        return subprocess.check_output([*tmux, *arguments], cwd=tmp_path, env=env, text=True)

    def show(output):
        (tmp_path / "output").write_bytes(output + b"\x1b]2;shown\a")
        size = ["-x", str(COLS), "-y", str(ROWS)]
        play = "stty raw -echo; cat output; exec cat >/dev/null"
        pane = ["-t", ask("new-session", "-dP", *size, play).strip()]
        eventually(lambda: ask("display", "-p", *pane, "#{pane_title}") == "shown\n")
        row, col = map(int, ask("display", "-p", *pane, "#{cursor_y} #{cursor_x}").split())
        lines = [line.rstrip(" ") for line in ask("capture-pane", "-p", *pane).splitlines()]
        return lines, (row, min(col, COLS - 1))

    ask("start-server", ";", "set", "-g", "status", "off", ";", "set", "-g", "exit-empty", "off")
    yield show
    ask("kill-server")


@pytest.mark.parametrize("scene", SCENES)
def test_the_screen_equals_capture_pane(local, in_tmux, scene):
    command, first, steps = SCENES[scene]
    need(command.split()[0])
    text = "".join(f"line_{n} = '{WIDE * (n % 3)}'\n" for n in range(120))
    (local.folder / "text.py").write_text(text)
    session = local.spawn(command, cols=COLS, rows=ROWS)
    for keys, awaited in [("", first), *steps]:
        if keys:
            # top throws away what is typed while it draws.
            eventually(lambda: session.view().state == "needs_input")
            session.send(keys.encode())
        assert session.wait(awaited, screen=True, timeout=30).reason == "matched"
        screen = session.screen()
        shown = screen.lines, (screen.cursor.row, screen.cursor.col)
        assert shown == in_tmux(session.export("raw")[: screen.next_cursor])
