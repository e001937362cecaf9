"""One relay and 5,000 devices: its memory while they idle, and the rush after it is killed.

The devices run a node's own code, with its timeouts and retries, all in this process. Real ones
have a processor each, while these would time out waiting for one another. So during the rush the
clock of both sides is the relay's processor time: the only delay is the one that the relay causes.
"""

from __future__ import annotations

import contextlib
import logging
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.rows import Row
from strix_frontends.daemon.relaying import meeting, settings
from strix_frontends.daemon.relaying.account import Account
from strix_frontends.daemon.relaying.presence import Presence
from strix_frontends.relay.accounts import Accounts
from strix_frontends.relay.database import Attempt, Database
from strix_frontends.relay.folder import DATABASE, KEY
from strix_frontends.relay.mail import Console
from strix_frontends.runtime import loop
from strixcore import codec, tasks
from strixcore.trust.identity import Identity
from strixcore.wire.relay import PING_SECONDS
from tests.support.relay import Relay, answers, device, echo

DEVICES = 5_000
_BATCH = 50
_GIVE_UP_SECONDS = 120
# Some time must pass by itself, or a pause before a retry would never end.
_TRICKLE = 0.02
_RELAY_ON_PROCESSOR_TIME = f"""
import sys, time
from strix_frontends.cli.strix_relay import main
from strix_frontends.runtime.loop import Loop
Loop.now = lambda self: time.process_time() + {_TRICKLE} * time.monotonic()
del sys.argv[0]
main()
"""


class _DevicesLoop(loop.Loop):
    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0
        self.follow(time.monotonic)

    def follow(self, clock: Callable[[], float]) -> None:
        self._clock, self._offset = clock, self._now - clock()

    def now(self) -> float:
        return self._now

    def run_due(self) -> float | None:
        self._now = self._clock() + self._offset
        return super().run_due()


def run() -> list[Row]:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
    rows = []
    with contextlib.ExitStack() as stack:
        logging.disable(logging.WARNING)
        stack.callback(logging.disable, logging.NOTSET)
        for count in (DEVICES // 10, DEVICES):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            with Relay(folder / "relay") as relay:
                accounts = _enrol(relay, folder, count)
                with contextlib.closing(_DevicesLoop()) as devices:
                    rows += devices.run(_measure(devices, relay, accounts))
    return rows


async def _measure(devices: _DevicesLoop, relay: Relay, accounts: list[Account]) -> list[Row]:
    count, empty = len(accounts), _resident_kb(relay)
    nodes = [Presence(account, echo) for account in accounts]
    running = []
    for start in range(0, count, _BATCH):
        running += [tasks.Task(node.run()) for node in nodes[start : start + _BATCH]]
        await _until_each(nodes[start : start + _BATCH], online=True)
    before = _cpu_seconds(relay)
    await tasks.sleep(2 * PING_SECONDS)
    idle = 100 * (_cpu_seconds(relay) - before) / (2 * PING_SECONDS)
    assert all(node.online for node in nodes)
    each = (_resident_kb(relay) - empty) / count

    rush = await _rush(devices, relay, nodes)
    for account in accounts[1 :: count // 20]:
        stream = await meeting.dial(accounts[0], account.identity.id, wait=25)
        assert await answers(stream)
        stream.close()
    for task in running:
        task.cancel()
    await _until_each(nodes, online=False)
    name = f"A relay with {count:,} devices"
    return [
        Row(f"{name}: memory for each", each, None, "KB", "under 100", each < 100),
        Row(f"{name}: processor at rest", idle, None, "%", "under 25", idle < 25),
        Row(f"{name}: all reconnect at once", rush, None, "s", "under 30", rush < 30),
    ]


async def _rush(devices: _DevicesLoop, relay: Relay, nodes: list[Presence]) -> float:
    devices.follow(lambda: _TRICKLE * time.monotonic())
    relay.kill()
    await _until_each(nodes, online=False)
    relay.prefix = (sys.executable, "-c", _RELAY_ON_PROCESSOR_TIME)
    relay.start()
    devices.follow(lambda: _cpu_seconds(relay) + _TRICKLE * time.monotonic())
    started = tasks.now()
    await _until_each(nodes, online=True)
    devices.follow(time.monotonic)
    return tasks.now() - started


def _enrol(relay: Relay, folder: Path, count: int) -> list[Account]:
    """Write the sign-ins straight to disk, since an address gets few codes."""
    identity = Identity(relay.data / KEY)
    accounts = [device(folder / str(number)) for number in range(count)]
    with contextlib.closing(Database(relay.data / DATABASE)) as database:
        service = Accounts(identity, database, Console(), "team")
        for number, account in enumerate(accounts):
            attempt = Attempt(f"user{number}@example.com", account.identity.id, b"code")
            database.store_code(attempt, None, time.time())
            issued = service.issue(database.sign_in(attempt, "bench", "team", time.time()))
            with settings.editing(account.identity.path.with_suffix(".json")) as stored:
                stored.relay, stored.relay_key = relay.url, codec.encode(identity.public_key)
                stored.token, stored.entitlement = issued.token, issued.entitlement
    return accounts


async def _until_each(nodes: list[Presence], *, online: bool) -> None:
    with tasks.timeout(_GIVE_UP_SECONDS):
        while nodes := [node for node in nodes if node.online != online]:
            await tasks.sleep(0.02)


def _resident_kb(relay: Relay) -> float:
    pages = int(Path(f"/proc/{relay.process.pid}/statm").read_text().split()[1])
    return pages * resource.getpagesize() / 1024


def _cpu_seconds(relay: Relay) -> float:
    fields = Path(f"/proc/{relay.process.pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100
