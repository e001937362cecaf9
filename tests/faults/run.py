"""The rounds of a run: start the work, strike, let it finish, and measure at rest."""

import threading
import time
import traceback
from collections import defaultdict

from tests.faults.schedule import measured
from tests.faults.terminals import Commands, Input, Notices, Output
from tests.faults.transfers import Copies, Tunnels

_FINISH_SECONDS = 90


class Run:
    def __init__(self, stage, checker, seed):
        self._stage, self._checker = stage, checker
        self._samples = defaultdict(list)
        self._works = [("tunnels", Tunnels(stage, checker, seed))]
        self._works += [("copies", Copies(stage, checker, 2 * seed + each)) for each in (0, 1)]
        for machine in (stage.home, *stage.nodes):
            for kind in (Output, Notices, Input, Commands):
                name = f"{machine.name}'s {kind.__name__.lower()}"
                self._works.append((name, kind(stage.hub, machine, checker)))

    def round(self, faults):
        over = threading.Event()
        for _, work in self._works:
            work.begin()
        working = [self._start(name, work.carry, over) for name, work in self._works]
        began, striking = time.monotonic(), []
        for fault in faults:
            time.sleep(max(0, began + fault.at - time.monotonic()))
            striking.append(self._start(str(fault), self._strike, fault))
        self._finish(striking)
        self._stage.await_calm()
        over.set()
        self._finish(working)
        self._measure()

    def judge_usage(self):
        """The first and last sample of each process that must have stayed flat."""
        spared = measured([node.name for node in self._stage.nodes])
        names = [name for name in self._samples if name in spared or name.endswith("keeper")]
        return {name: self._checker.usage(name, self._samples[name]) for name in names}

    def _strike(self, fault):
        machine = self._stage.machines[fault.machine]
        with (machine.notes / "faults").open("a") as notes:
            print(time.strftime("%T"), fault, file=notes)
        machine.suffer(fault)
        self._checker.count(f"faults: {fault.kind}")

    def _measure(self):
        """The least of a few looks, since a connection may be just closing."""
        looks = defaultdict(list)
        for _ in range(4):
            time.sleep(0.5)
            for machine in self._stage.machines.values():
                for name, usage in machine.usage().items():
                    looks[name].append(usage)
        for name, usages in looks.items():
            self._samples[name].append(min(usages))
            with (self._stage.home.notes.parent / "usage").open("a") as notes:
                print(name, min(usages), file=notes)

    def _start(self, name, work, *arguments):
        def guarded():
            try:
                work(*arguments)
            except Exception:
                self._checker.fail(name, traceback.format_exc())

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        return thread

    def _finish(self, threads):
        deadline = time.monotonic() + _FINISH_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
            if thread.is_alive():
                self._checker.fail(
                    thread.name, f"it hangs, {_FINISH_SECONDS} s after it should end"
                )
