"""Shells with start-up files of their own, driven through the hub's tools."""

import pytest

from tests.support.shells import furnish, shell_path


class Driven:
    def __init__(self, machine, session):
        self.machine, self.session = machine, session

    def wait(self, pattern=None):
        waited = self.session.wait(pattern, timeout=30)
        assert waited.reason != "timeout", (waited, self.session.view())
        return waited

    def type(self, line):
        self.session.send(line, submit=True)
        return self.wait()

    def press(self, key):
        self.session.send(keys=[key])
        return self.wait()

    def result(self, command, **arguments):
        """`sessions_run` in this shell."""
        asked = {"uuid": self.session.uuid, "command": command, "timeoutMs": 30_000, **arguments}
        return self.machine.call("sessions_run", **asked)["results"][0]

    def run(self, command, **arguments):
        result = self.result(command, **arguments)
        assert result["exitCode"] is not None, result
        return result["text"], result["exitCode"]

    def is_running(self, program):
        view = self.session.view()
        return (view.foreground, view.state) == (program, "running")


@pytest.fixture
def spawn(local, tmp_path):
    """The test's own folder is the shell's home. `on` picks another machine."""

    def spawn(name, rc="", command=None, on=local, env=None, **options):
        env = {**furnish(tmp_path, name, rc), **(env or {})}
        return Driven(on, on.spawn(command, shell=shell_path(name), env=env, **options))

    return spawn


@pytest.fixture
def ready(spawn):
    """As `spawn`, at the first prompt."""

    def ready(*arguments, **options):
        shell = spawn(*arguments, **options)
        assert shell.wait().reason == "prompt"
        return shell

    return ready
