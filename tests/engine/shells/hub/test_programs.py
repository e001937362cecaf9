"""Real programs, blocked or busy, and the state that each is given."""

import os
import shlex
import sys

import pytest

from strixcore.engine.sessions.probes import QUIET_S
from tests.support.conditions import eventually, missing, need
from tests.support.sshd import Sshd

PYTHON = f"{sys.executable} -IS"
SERVE = "require('http').createServer().listen(0, '127.0.0.1', () => console.log('up'))"
SHORTCUTS = "require('readline').createInterface({input: process.stdin})"


def python(code):
    return f"{PYTHON} -uc {shlex.quote(code)}"


def node(code):
    return f"node -e {shlex.quote(code)}"


# The program, its command line, and what it has shown by the time that it waits.
BLOCKED = [
    ("cat", "cat", ""),
    ("sort", "cat | sort", ""),
    ("awk", "awk '{ print }'", ""),
    ("rm", "rm -i file", "remove"),
    ("cp", "cp -i /etc/passwd file", "overwrite"),
    ("xargs", "echo file | xargs -p ls", "ls file"),
    ("ed", "ed -p 'edit:' file", "edit:"),
    ("bc", "bc", "warranty"),
    ("perl", "perl -e '<STDIN>'", ""),
    ("make", "make -f /dev/null --eval 'all:; @read x'", ""),
    ("timeout", "timeout --foreground 99 cat", ""),
    ("script", "script -qc 'echo ask; cat' /dev/null", "ask"),
    ("less", "less file", "text"),
    ("less", "seq 999 | less", "39"),
    ("more", "seq 999 | more", "More"),
    ("vim", "vim --clean file", "text"),
    ("tmux", "tmux -S socket -f /dev/null new cat", ""),
    ("top", "top -d 99", "PID"),
    ("sqlite3", "sqlite3", "sqlite>"),
    ("gdb", "gdb -nx -q", "(gdb)"),
    ("git", "git init -q; git add -N file; git add -p", "Stage"),
    ("ssh-keygen", "ssh-keygen -t ed25519 -f key", "passphrase"),
    ("openssl", "openssl passwd", "Password"),
    ("bash", "bash -c 'select x in a b; do :; done'", "#?"),
    ("bash", "bash -c 'read -t 99 -p sure'", "sure"),
    ("zsh", "zsh -fc 'read -k \"?key\"'", "key"),
    (sys.executable, f"{PYTHON} -q", ">>>"),
    (sys.executable, python("input('name')"), "name"),
    (sys.executable, python("breakpoint(); pass"), "(Pdb)"),
    (sys.executable, python("import curses; curses.wrapper(lambda w: w.getch())"), ""),
    (sys.executable, python("import threading; threading.Thread(target=input).start()"), ""),
    ("node", "node", ">"),
    ("node", node("process.stdin.resume()"), ""),
    ("node", node(f"{SERVE}; process.stdin.setRawMode(true).resume()"), "up"),
]

# The program that comes to be in front, its command line, and what it prints on the way.
BUSY = [
    ("sleep", "sleep 99", ""),
    ("sleep", "printf 'Password: '; stty -echo; sleep 99", "Password"),
    ("sleep", "stty raw; sleep 99", ""),
    ("sleep", "set -m; sleep 99 | cat", ""),
    ("tail", "tail -f file", "text"),
    ("cat", "mkfifo pipe; cat pipe", ""),
    ("flock", "exec 3<file; flock 3; flock file true", ""),
    ("watch", "watch -n 99 cat file", "text"),
    ("make", "make -f /dev/null --eval 'all:; sleep 99'", "sleep"),
    ("sha256sum", "nice sha256sum /dev/zero", ""),
    ("perl", "perl -e 'select undef, undef, undef, 99'", ""),
    ("sleep", "script -qc 'sleep 99' /dev/null", ""),
    ("gdb", "gdb -nx -q -ex 'shell echo up; sleep 99'", "up"),
    ("sqlite3", "sqlite3 -cmd '.shell echo up; sleep 99'", "up"),
    ("redis-server", "redis-server --port 0 --unixsocket socket", "eady to accept"),
    (sys.executable, f"{PYTHON} -um http.server -b 127.0.0.1 0", "Serving"),
    (sys.executable, python("import asyncio; print('up'); asyncio.run(asyncio.sleep(99))"), "up"),
    ("node", node(SERVE), "up"),
    ("node", node(f"{SERVE}; {SHORTCUTS}"), "up"),
]


def ids(table):
    return [command.replace(PYTHON, "python")[:40] for _, command, _ in table]


@pytest.fixture
def start(spawn, tmp_path):
    (tmp_path / "file").write_text("text\n")

    def start(program, command):
        path = f"{os.path.dirname(need(program))}:{os.environ['PATH']}"
        return spawn("dash", command=command, env={"PATH": path, "LESS": "", "LC_ALL": "C.UTF-8"})

    return start


@pytest.mark.parametrize(("program", "command", "shown"), BLOCKED, ids=ids(BLOCKED))
def test_a_blocked_program_needs_input(start, program, command, shown):
    waited = start(program, command).wait()
    assert waited.reason == "needs_input", waited
    assert shown in waited.text


@pytest.mark.parametrize(("program", "command", "shown"), BUSY, ids=ids(BUSY))
def test_a_busy_program_is_running(start, program, command, shown):
    shell = start(program, command)
    eventually(
        lambda: shell.is_running(os.path.basename(program)) and shown in shell.session.text()
    )
    waited = shell.session.wait(timeout=QUIET_S + 0.1)
    assert (waited.reason, waited.state) == ("timeout", "running")


@pytest.mark.parametrize("serve", ["s.accept", "lambda: select.select([s], [], [])"])
def test_a_server_with_a_thread_at_the_terminal_is_running_until_it_asks(start, serve):
    code = (
        "import select, socket, threading; s = socket.create_server(('127.0.0.1', 0));"
        f"threading.Thread(target={serve}).start(); print('up'); input();"
        "input('Press Enter to go on')"
    )
    shell = start(sys.executable, python(code))
    eventually(lambda: "up" in shell.session.text())
    waited = shell.session.wait(timeout=QUIET_S + 0.1)
    assert (waited.reason, waited.state) == ("timeout", "running")
    waited = shell.press("enter")
    assert (waited.reason, waited.guessed) == ("needs_input", True)
    assert shell.session.view().question == "Press Enter to go on"


def test_a_spinner_that_takes_keys_is_running_until_it_stops(start):
    spin = "const t = setInterval(() => process.stdout.write('.'), 20)"
    stop = "process.stdin.setRawMode(true).on('data', () => clearInterval(t))"
    shell = start("node", node(f"{spin}; {stop}"))
    assert shell.wait(r"\.{30}").state == "running"
    waited = shell.press("esc")
    assert (waited.reason, waited.guessed) == ("needs_input", True)


def test_sudo_asking_for_a_password_needs_input(start):
    # Root is never asked.
    user = "setpriv --reuid 65534 --regid 65534 --clear-groups" if os.getuid() == 0 else ""
    shell = start("sudo", f"{user} sudo -k -p 'Secret: ' true")
    waited = shell.wait()
    if (waited.reason, waited.exit_code) == ("exited", 0):
        missing("a sudo that asks for a password")
    assert (waited.reason, waited.text.endswith("Secret: ")) == ("needs_input", True), waited


def test_behind_ssh_a_question_needs_input_and_quiet_work_does_not(start, tmp_path):
    script = shlex.quote("printf 'Go on? [Y/n] '; read x; echo working; read x")
    with Sshd(tmp_path / "sshd", {"HOME": tmp_path}) as sshd:
        sshd.need_terminals()
        shell = start("ssh", f"{sshd.ssh_command} -t direct {script}")
        waited = shell.wait()
        assert (waited.reason, waited.guessed) == ("needs_input", True)
        assert shell.session.view().question == "Go on? [Y/n]"
        shell.session.send("y", submit=True)
        shell.wait("working")
        assert shell.session.wait(timeout=QUIET_S + 0.1).state == "running"
        shell.session.kill()
