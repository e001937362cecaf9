"""A ring that a test writes by hand, and the terminal's readers on it."""

import contextlib
import tempfile
from pathlib import Path

from strix_frontends.runtime.loop import Loop
from strixcore.engine import tasks
from strixcore.engine.terminal.expressions import compile_pattern
from strixcore.engine.terminal.patterns import PatternWatch
from strixcore.engine.terminal.terminal import Terminal
from strixcore.engine.terminal.text import read_text
from strixcore.formats.timeline import Moment, TimelineWriter
from strixcore.limits import UNLIMITED
from strixcore.ring import Ring, RingWriter

NONCE = "n0nce"


class Tape:
    def __init__(self, output=b"", *, size=(40, 6), capacity=1 << 23):
        self._stack = contextlib.ExitStack()
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
        self.loop = self._stack.enter_context(contextlib.closing(Loop()))
        self._writer = RingWriter(folder / "ring", capacity)
        self._stack.callback(self._writer.close)
        self.ring = Ring(folder / "ring")
        self.sizes_path = str(folder / "sizes")
        self._sizes = TimelineWriter(self.sizes_path)
        self.answers, self.answered, self.checkpoint = [], 0, None
        self.resize(*size)
        self.write(output)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._stack.close()

    @property
    def end(self):
        return self._writer.extent.end

    def write(self, output):
        self._writer.append(output.encode() if isinstance(output, str) else output)

    def resize(self, cols, rows):
        self.size = cols, rows
        self._sizes.add(Moment(self.end, 0, cols, rows), 0)

    def text(self, start=0, end=None, *, max_chars=UNLIMITED, final=True):
        end = self.end if end is None else end
        options = {"size": self.size, "max_chars": max_chars, "final": final}
        return self.loop.run(read_text(self.ring, start, end, **options))

    def watch(self, pattern, start=0, **echo):
        """A function that adds output and gives the match, if there is one by now."""
        watch = PatternWatch(compile_pattern(pattern), self.ring, start, size=self.size, **echo)

        def advance(output=b""):
            self.write(output)
            return self.loop.run(watch.advance(self.end))

        return advance

    def terminal(self):
        """The terminal as a newly started daemon would make it."""
        return Terminal(
            self.ring,
            self.sizes_path,
            NONCE,
            size=self.size,
            answered=self.answered,
            checkpoint=self.checkpoint,
            answer=self._answer,
            save=lambda checkpoint: setattr(self, "checkpoint", checkpoint),
        )

    def scan(self, terminal, output=b""):
        self.write(output)
        while terminal.catch_up():
            pass

    def screen(self, terminal, scrollback=0):
        return self.loop.run(terminal.screen(scrollback))

    def await_answers(self, count):
        async def enough():
            with tasks.timeout(30):
                while len(self.answers) < count:
                    await tasks.sleep(0.001)

        self.loop.run(enough())
        return self.answers

    def _answer(self, reply, offset):
        self.answers.append(reply)
        self.answered = offset
