"""Real programs, driven through the tools alone."""

import shlex
import sys
import urllib.request

from tests.support.conditions import need

PYTHON = shlex.quote(sys.executable)


class Driver:
    """Each step is one call, as an agent would make it."""

    def __init__(self, machine, command, **awaited):
        self._machine, self.uuid = machine, machine.spawn(command).uuid
        self.first = machine.call("sessions_wait", uuid=self.uuid, **awaited)
        assert self.first["reason"] == ("matched" if awaited else "needs_input"), self.first

    def send(self, **arguments):
        return self._machine.call("sessions_send_input", uuid=self.uuid, waitMs=30_000, **arguments)

    def answer(self, text, **awaited):
        return self.send(text=text, submit=True, **awaited)

    def screen(self):
        return self._machine.call("sessions_screen", uuid=self.uuid)

    def leave(self, **arguments):
        result = self.send(idleMs=30_000, **arguments)
        assert (result["reason"], result["exitCode"]) == ("exited", 0), result


def test_edit_and_save_in_vim(machine):
    file = machine.folder / "notes.txt"
    file.write_text("one\nthree\n")
    vim = Driver(machine, f"{need('vim')} -N -u NONE notes.txt", pattern="three", screen=True)
    assert vim.send(keys=["down", "O"], pattern="INSERT", screen=True)["reason"] == "matched"
    vim.send(text="två 二", pattern="二", screen=True)
    screen = vim.screen()
    assert (screen["lines"][:3], screen["altScreen"]) == (["one", "två 二", "three"], True)
    assert screen["cursor"] == {"row": 1, "col": 6}
    vim.send(keys=["esc"])
    vim.leave(text=":wq", submit=True)
    assert file.read_text() == "one\ntvå 二\nthree\n"


def test_page_and_search_in_less(machine):
    less = Driver(machine, f"seq 500 | {need('less')}", pattern="^:", screen=True)
    assert less.send(keys=["pgdn"], pattern="^78\n:", screen=True)["text"].startswith("40\n")
    less.answer("/^321", pattern=r"\A321\n(.*\n)*:", screen=True)
    assert [each["text"] for each in less.screen()["highlights"]] == ["321"]
    less.leave(text="q")


def test_the_python_repl(machine):
    python = Driver(machine, f"{PYTHON} -q")
    result = python.answer("6 * 7")
    # From 3.13 on, Python draws its prompt again as the line is typed.
    text = result["text"].removeprefix(">>> ")
    assert (result["reason"], text) == ("needs_input", "6 * 7\n42\n>>> ")
    result = python.answer("import time; time.sleep(.3); print('slept')")
    assert result["text"].endswith("\nslept\n>>> ")
    python.leave(keys=["ctrl-d"])


def test_the_node_repl(machine):
    node = Driver(machine, need("node"), pattern="^>")
    result = node.answer("[1, 2].map(n => n * 21)", pattern=r"42 \]\n>")
    assert result["text"].splitlines()[:2] == ["[1, 2].map(n => n * 21)", "[ 21, 42 ]"]
    node.leave(text=".exit", submit=True)


def test_a_pdb_breakpoint(machine):
    (machine.folder / "job.py").write_text("total = 41\nbreakpoint()\ntotal += 1\nprint(total)\n")
    pdb = Driver(machine, f"{PYTHON} job.py")
    assert pdb.first["text"].endswith("(Pdb) ")
    assert pdb.answer("p total")["text"] == "p total\n41\n(Pdb) "
    assert "-> " in pdb.answer("next")["text"]
    assert pdb.answer("continue", idleMs=30_000)["text"] == "continue\n42\n"


def test_git_add_patch(machine):
    git = f"{need('git')} -c user.name=t -c user.email=t@example.com"
    prepare = f"{git} init -q && seq 30 > f && {git} add f && {git} commit -qm first"
    assert machine.run(f"{prepare} && sed -i '1s/^/top/; $s/^/bottom/' f")["exitCode"] == 0
    add = Driver(machine, f"{git} add -p")
    assert "+top1" in add.first["text"]
    second = add.answer("n")
    assert (second["reason"], "+bottom30" in second["text"]) == ("needs_input", True)
    add.leave(text="y", submit=True)
    assert machine.run(f"{git} diff --cached -U0 --no-color | tail -n1")["text"] == "+bottom30\n"


def test_a_password_prompt(machine):
    prompt = Driver(machine, f"{PYTHON} -c 'import getpass; print(len(getpass.getpass()))'")
    assert prompt.first["text"] == "Password: "
    assert prompt.answer("correct horse", idleMs=30_000)["text"] == "\n13\n"


def test_a_dev_server(machine):
    (machine.folder / "page.txt").write_text("served")
    serve = f"{PYTHON} -m http.server 0 --bind 127.0.0.1"
    server = Driver(machine, serve, pattern=r"http://127\.0\.0\.1:\d+/")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(server.first["match"] + "page.txt") as reply:
        assert reply.read() == b"served"
    asked = {"uuid": server.uuid, "cursor": server.first["nextCursor"], "pattern": r"page.txt.*200"}
    logged = machine.call("sessions_wait", **asked)
    assert (logged["reason"], logged["state"]) == ("matched", "running")
    server.leave(keys=["ctrl-c"])
