"""The shells that we support, and one of them on a bare PTY, with no hub in between."""

import collections
import contextlib
import os
import re
import select
import signal
import time
from pathlib import Path

from ptyprocess import PtyProcess

from strix_frontends.keeper.killing import session_processes
from strix_frontends.keeper.probe import probe
from strixcore.engine.sessions.judge import judge
from strixcore.engine.sessions.status import Probed, Status
from strixcore.engine.shells import launch
from strixcore.engine.terminal.scanner import Mark
from tests.support.conditions import eventually, need

# Debian has fish 3. $STRIX_TEST_FISH4 adds a fish 4, which is a different program.
FISHES = ("fish", "fish4") if os.environ.get("STRIX_TEST_FISH4") else ("fish",)
SHELLS = ("bash", "zsh", *FISHES, "dash")
Verdict = collections.namedtuple("Verdict", "state guessed")
NONCE = "n0nce"

_RC_FILES = {"bash": ".bashrc", "zsh": ".zshrc", "dash": ".shrc"}
_MARK = re.compile(rb"\x1b\]7843;n0nce;([^\x07]*)\x07")
_FOLDER_REPORT = re.compile(rb"\x1b\]7;[^\x07]*\x07")
_ANSWERS = {b"\x1b[0c": b"\x1b[?62c", b"\x1b[6n": b"\x1b[1;1R"}


def shell_path(name):
    if name == "fish4":
        return os.environ["STRIX_TEST_FISH4"]
    return need(name)


def spelled(name, posix, fish):
    return fish if name.startswith("fish") else posix


def furnish(home, name, rc=""):
    """Write a shell's rc file, and give the variables that lead the shell to it."""
    path = Path(home, _RC_FILES.get(name, ".config/fish/config.fish"))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(rc + "\n")
    # Without these, a new fish spends a minute of processor time reading every man page.
    for folder in (".local/share", ".cache"):
        Path(home, folder, "fish/generated_completions").mkdir(parents=True, exist_ok=True)
    return {"HOME": str(home), "ENV": str(Path(home, ".shrc"))}


class BareShell:
    def __init__(self, home, name, rc="", command=None, keep_open=False, env=None):
        self.name, self.path, self.folder = name, shell_path(name), Path(home, "it's a f!older")
        env = {
            "PATH": os.environ["PATH"],
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            **furnish(home, name, rc),
            **(env or {}),
        }
        plan = launch.prepare_shell(self.folder, self.path, env, NONCE, command, keep_open)
        self.process = PtyProcess.spawn(plan.argv, cwd=home, env=plan.env, dimensions=(40, 120))
        self.process.delayafterclose = 0
        self.marked, self.interactive = plan.marked, command is None or keep_open
        self.output = b""
        self.ended = False
        self._entered_at = -1
        self._stirred = time.monotonic()

    def close(self):
        def survivors():
            pids = session_processes(self.process.pid)
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return pids

        eventually(lambda: not survivors())
        self.process.wait()
        self.process.close()

    @property
    def marks(self):
        return [mark.decode() for mark in _MARK.findall(self.output)]

    def drain(self):
        while not self.ended and select.select([self.process.fd], [], [], 0)[0]:
            try:
                data = self.process.read(65536)
            except EOFError:
                self.ended = True
                break
            self.output += data
            self._stirred = time.monotonic()
            for query in re.findall(b"|".join(map(re.escape, _ANSWERS)), data):
                os.write(self.process.fd, _ANSWERS[query])
        return self.output

    def send(self, data):
        self.drain()
        data = data.encode() if isinstance(data, str) else data
        if b"\r" in data:
            self._entered_at = len(self.marks)
        os.write(self.process.fd, data)
        self._stirred = time.monotonic()

    def verdict(self):
        self.probe = probe(self.process.fd, self.process.pid)
        seen = len(self.output)
        if len(self.drain()) > seen:
            self.probe = self.probe._replace(busy=True)
        marks = self.marks
        before = Status(
            self.interactive,
            self.marked,
            mark=Mark(marks[-1][0], None, 0, 1) if marks else None,
            submit_cursor=1 if self._entered_at == len(marks) else -1,
            output_at=self._stirred,
        )
        status, _ = judge(before, Probed(self.probe, 0), time.monotonic())
        return Verdict(status.state, status.guessed)

    def settle(self):
        """The first verdict that is not `running`."""
        return self.until(lambda: (verdict := self.verdict()).state != "running" and verdict)

    def until(self, condition):
        try:
            return eventually(lambda: [self.drain(), condition()][1])
        except AssertionError:
            self.verdict()
            raise AssertionError(f"{self.probe} {self.marks} {self.output[-1500:]}") from None

    def type(self, line):
        """Enter a line at the prompt. Gives the marks that it caused, and the next verdict."""
        self.settle()
        before = len(self.marks)
        self.send(line + "\r")
        verdict = self.settle()
        return self.marks[before:], verdict

    def start(self, command, cwd=None, env=None):
        self.settle()
        shell = self.probe.foreground if self.probe.shell == "other" else self.path
        self.send(launch.prepare_line(self.folder, shell, NONCE, command, cwd, env or {}) + b"\r")

    def run(self, command, **options):
        """The output and status of a command that is run with `prepare_line`."""
        self.start(command, **options)
        assert self.settle().state == "prompt", self.output
        return self.last_result()

    def last_result(self):
        tail = self.output.rpartition(b"n0nce;S\x07")[2]
        end = _MARK.search(tail)
        assert end, self.output
        return _FOLDER_REPORT.sub(b"", tail[: end.start()]).decode().replace("\r\n", "\n"), int(
            end[1][2:]
        )

    def finish(self):
        """The output after mark S, and the status, of a shell that ends."""
        self.until(lambda: self.ended)
        status = self.process.wait()
        text = self.output.rpartition(b"n0nce;S\x07")[2].decode().replace("\r\n", "\n")
        return text, 128 + self.process.signalstatus if status is None else status
