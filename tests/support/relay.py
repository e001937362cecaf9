"""A real relay process, and ways to sign in to it."""

import contextlib
import functools
import json
import re
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from strix_frontends.daemon.relaying.account import Account
from strix_frontends.daemon.relaying.presence import Presence
from strix_frontends.runtime import loop
from strixcore.engine import tasks
from strixcore.errors import StrixError
from strixcore.trust.identity import Identity
from tests.support.conditions import eventually
from tests.support.sandbox import Sandbox


class Relay:
    """`with Relay(folder) as relay:` serves at `relay.url`, and keeps its port across restarts.

    `prefix` goes before the program, as for `nsenter`. An address gets only ten codes in ten
    minutes, so tests that share a relay take a `new_email()` each.
    """

    def __init__(self, folder, *flags, host="127.0.0.1", env=None, prefix=()):
        self.box = Sandbox(folder)
        self.box.env.update(env or {})
        self.data = self.box.strix_home / "relay"
        self.host, self.port = host, 0
        self._flags, self.prefix = flags, prefix
        self._stderr = Path(folder) / "stderr"
        self._emails = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        self.box.__exit__()

    def start(self):
        listen = f"{self.host}:{self.port}"
        with self._stderr.open("ab") as stderr:
            self.process = subprocess.Popen(
                [*self.prefix, "strix-relay", "serve", "--listen", listen, *self._flags],
                env=self.box.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        with self.process.stdout as stdout:
            self.url = stdout.readline().strip()
        assert self.url, self.stderr()
        self.port = int(re.findall(r"listening at .*:(\d+)", self.stderr())[-1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def stderr(self):
        return self._stderr.read_text()

    def new_email(self):
        self._emails += 1
        return f"user{self._emails}@example.com"

    def code_for(self, email):
        """The last code that was printed for the address."""
        pattern = rf"code for {re.escape(email)}: (\d{{3}}-\d{{3}})"
        return eventually(lambda: re.findall(pattern, self.stderr()))[-1]

    def accounts(self, *arguments, **options):
        """Run `strix-relay accounts ...`."""
        done = self.box.run("strix-relay", "--json", "accounts", *arguments, **options)
        return json.loads(done.stdout)

    def sign_in_hub(self, box, email, url=None):
        box.call("account_login", step="request", email=email, relay=url or self.url)
        return box.call("account_login", step="verify", email=email, code=self.code_for(email))

    async def sign_in(self, account, email, url=None):
        """Sign in an `Account` of this process."""
        await account.request_code(email, url or self.url)
        return await account.verify(email, self.code_for(email))

    async def devices(self, folder, count, email=None):
        """So many new devices, signed in to one account."""
        email = email or self.new_email()
        made = [device(Path(tempfile.mkdtemp(dir=folder))) for _ in range(count)]
        for account in made:
            await self.sign_in(account, email)
        return made

    def sign_in_node(self, box, email, url=None):
        """Leave in the sandbox what `strixd login` would, without starting a process."""

        return loop.run(self.sign_in(device(box.strix_home, "strixd"), email, url))


def device(folder, name="strixd"):
    """An `Account` with a key of its own, as a hub or a node has."""

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return Account(Identity(folder / f"{name}.key"), folder / f"{name}.json")


def on_loop(test):
    """Let pytest run an `async def` test, and end its tasks so that none unwinds in a later one."""

    async def tidily(work):
        started, start = [], tasks.Task.__init__

        def note(task, *arguments, **options):
            start(task, *arguments, **options)
            started.append(task)

        with mock.patch.object(tasks.Task, "__init__", note):
            try:
                await work
            finally:
                for task in started:
                    task.cancel()
                    await tasks.wait(task.done)

    @functools.wraps(test)
    def run(*arguments, **fixtures):
        loop.run(tidily(test(*arguments, **fixtures)))

    return run


async def until(condition, seconds=30):
    """`eventually`, for code on the loop."""
    with tasks.timeout(seconds):
        while not (value := condition()):
            await tasks.sleep(0.005)
    return value


@contextlib.contextmanager
def refused(*codes):
    with pytest.raises(StrixError) as caught:
        yield caught
    assert caught.value.code in codes, caught.value


async def read_all(stream):
    pieces = []
    while data := await stream.read():
        pieces.append(data)
    return b"".join(pieces)


async def answers(stream):
    stream.write(b"ping")
    return await stream.read() == b"ping"


async def echo(stream):
    while data := await stream.read():
        stream.write(data)
        await stream.drain()


@contextlib.asynccontextmanager
async def present(account, serve=echo):
    """The device is listening at its relay for the length of the block."""
    presence = Presence(account, serve)
    running = tasks.Task(presence.run())
    try:
        await until(lambda: presence.online)
        yield presence
    finally:
        running.cancel()
        await tasks.wait(running.done)
