"""Work in one machine's terminals: numbered output, events, input and commands.

Each kind of work has `begin`, for a calm moment, and `carry`, which goes on until `over` is set.
"""

import shlex
import sys
import threading

from strixcore import StrixError
from tests.faults.inside import counter
from tests.support.conditions import eventually


class Work:
    def __init__(self, hub, machine, checker):
        self.hub, self.machine, self.checker = hub, machine, checker
        self.node = None if machine.name == "hub" else machine.name

    def begin(self):
        pass

    def fresh_notes(self, name):
        (path := self.machine.notes / name).write_text("")
        return path

    def spawn(self, command):
        return self.hub.spawn(command, node=self.node, cwd="/")


class Output(Work):
    def begin(self):
        self._batches, self._stop = self.fresh_notes("batches"), self.machine.notes / "stop"
        self._stop.unlink(missing_ok=True)
        words = [sys.executable, "-IS", counter.__file__, str(self._batches), str(self._stop)]
        self._session = self.spawn(f"exec env -u LD_PRELOAD {shlex.join(words)}")
        eventually(lambda: counter.line(0) in self._session.read(wait=1).data)
        self._first = self._session.read().data.index(counter.line(0))

    def carry(self, over):
        threading.Thread(target=lambda: over.wait() and self._stop.touch(), daemon=True).start()
        followed = self._session.follow(self._first)
        chunks = [chunk._replace(cursor=chunk.cursor - self._first) for chunk in followed]
        noted = map(str.split, self._batches.read_text().splitlines())
        batches = [(float(when), int(lines)) for when, lines in noted]
        self.checker.output(self.machine.name, chunks, batches, self.machine.full_spells)
        if (status := self._session.wait(cursor=-1, max_chars=0).exit_code) != counter.STATUS:
            self.checker.fail(self.machine.name, f"the counter's exit code came as {status}")


class Notices(Work):
    """A program sends numbered notifications, and two clients read them as events."""

    def begin(self):
        self._sent, self._stop = self.fresh_notes("notices"), self.machine.notes / "enough"
        self._stop.unlink(missing_ok=True)
        self._after = self.hub.events().next
        sent, stop = shlex.quote(str(self._sent)), shlex.quote(str(self._stop))
        step = rf"printf '\033]9;n%d\007' $((n += 1)); date +%s >> {sent}; sleep 1"
        loop = shlex.quote(f"until [ -e {stop} ]; do {step}; done")
        self._session = self.spawn(f"exec env -u LD_PRELOAD sh -c {loop}")

    def carry(self, over):
        threading.Thread(target=lambda: over.wait() and self._stop.touch(), daemon=True).start()
        # One follows through the faults, and the other reads the stored log afterwards.
        live, late = self._read(), self._read()
        times = list(map(float, self._sent.read_text().split()))
        self.checker.events(self.machine.name, live, late, times, self.machine.full_spells)

    def _read(self):
        heard = []
        for event in self.hub.events(after=self._after, sessions=[self._session.uuid]):
            heard.append(event.message or event.kind)
            if event.kind in ("exited", "lost"):
                break
        return heard


class Changes(Work):
    """Numbers, each sent once, that the far end appends to a file."""

    def carry(self, over):
        told = []
        while not over.wait(self.pause):
            try:
                told.append(self.send(len(told)))
            except StrixError as error:
                told.append(error.code)
        self.finish()
        self.checker.changes(self.machine.name, self.kind, told, self.arrived.read_text().split())


class Input(Changes):
    kind, pause = "input", 0.4

    def begin(self):
        self.arrived = self.fresh_notes("input")
        self._session = self.spawn(f"exec cat >> {shlex.quote(str(self.arrived))}")
        # The emulator's 7 MB are loaded at its first use, which would pass for a leak.
        self._session.screen()

    def send(self, number):
        self._session.send(str(number), submit=True)
        return "done"

    def finish(self):
        self._session.send(keys=["ctrl-d"])
        eventually(lambda: self._session.view().exited)


class Commands(Changes):
    kind, pause = "command", 4

    def begin(self):
        self.arrived = self.fresh_notes("commands")

    def send(self, number):
        command = f"echo {number} >> {shlex.quote(str(self.arrived))}; echo {number}; exit 3"
        [result] = self.hub.run_on([self.node or "local"], command)
        if result.error and not result.uuid:
            return result.error_code
        if (result.exit_code, result.text.strip()) != (3, str(number)):
            self.checker.fail(self.machine.name, f"command {number} gave {result}")
        return "done"

    def finish(self):
        def ours():
            listed = self.hub.sessions(self.node)
            return [v for v in listed if not v.exited and "exit 3" in (v.exec_cmd or "")]

        eventually(lambda: not ours())
