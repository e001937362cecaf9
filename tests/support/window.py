"""A terminal window for a command to run in: a PTY, with an emulator that shows its output."""

import contextlib
import os
import select
import signal
import subprocess
import termios

from strixcore.engine.terminal.emulator import Emulator
from tests.support.conditions import eventually


class Window:
    def __init__(self, box, program, *arguments, size=(80, 24), shown=b"", env=None):
        """`shown` is what the window held before."""
        self._master, self._slave = os.openpty()
        self.emulator = Emulator(size, 2000)
        self.emulator.write(shown)
        self.output = b""
        self.resize(*size)
        self.modes_before = self.modes
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *box.command(program, *arguments)],
            env={**box.env, "TERM": "xterm-256color", **(env or {})},
            cwd=box.home,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave),
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if exception[0]:
            print("The window showed:", *self.lines, sep="\n")
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def modes(self):
        return termios.tcgetattr(self._slave)

    @property
    def lines(self):
        self._take_output()
        return self.emulator.lines(0, self.emulator.size[1])

    @property
    def history(self):
        self._take_output()
        return self.emulator.lines(-self.emulator.history_rows, 0)

    def shows(self, text):
        eventually(lambda: text in "\n".join(self.lines))

    def type(self, keys):
        os.write(self._master, keys.encode())

    def resize(self, cols, rows):
        self.emulator.resize((cols, rows))
        termios.tcsetwinsize(self._master, (rows, cols))

    @contextlib.contextmanager
    def stopped(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def status(self):
        eventually(lambda: self._take_output() or self.process.poll() is not None)
        self._take_output()
        return self.process.returncode

    def _take_output(self):
        for _ in range(1000):
            if not select.select([self._master], [], [], 0.001)[0]:
                break
            data = os.read(self._master, 65536)
            self.output += data
            self.emulator.write(data)
