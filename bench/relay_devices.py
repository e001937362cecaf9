"""A relay's memory for each idle device. The devices run a node's own code, in this process."""

from __future__ import annotations

import contextlib
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from strix_frontends.daemon.relaying import peer_streams
from strix_frontends.daemon.relaying.account import Account, editing_settings
from strix_frontends.daemon.relaying.presence import Presence
from strix_frontends.relay.accounts import Accounts
from strix_frontends.relay.database import Attempt, Database
from strix_frontends.relay.folder import DATABASE, KEY
from strix_frontends.relay.mail import Console
from strix_frontends.runtime import loop
from strixcore import codec
from strixcore.engine import tasks
from strixcore.trust.identity import Identity
from tests.support.relay import Relay, answers, device, echo

from .rows import Row, benchmark, kilobytes, under

_BATCH = 50
_GIVE_UP_SECONDS = 120


@benchmark
def relay_devices(short: bool) -> Iterator[Row]:
    count = 50 if short else 1_000
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 65_536), hard))
    with tempfile.TemporaryDirectory() as folder, Relay(Path(folder, "relay")) as relay:
        each = loop.run(_kilobytes_each(relay, _enrol(relay, Path(folder), count)))
    yield under(f"A relay's memory for each of {count:,} idle devices", each, "kB", 100)


async def _kilobytes_each(relay: Relay, accounts: list[Account]) -> float:
    empty = kilobytes([relay.process.pid], "VmRSS")
    nodes = [Presence(account, echo) for account in accounts]
    running = []
    for start in range(0, len(nodes), _BATCH):
        running += [tasks.Task(node.run()) for node in nodes[start : start + _BATCH]]
        await _until_each(nodes[start : start + _BATCH], online=True)
    assert all(node.online for node in nodes)
    full = kilobytes([relay.process.pid], "VmRSS")
    for account in accounts[1 :: len(accounts) // 10]:
        stream = await peer_streams.dial(accounts[0], account.identity.id, wait=25)
        assert await answers(stream)
        stream.close()
    for task in running:
        task.cancel()
    await _until_each(nodes, online=False)
    return (full - empty) / len(nodes)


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
            with editing_settings(account.identity.path.with_suffix(".json")) as stored:
                stored.relay, stored.relay_key = relay.url, codec.encode(identity.public_key)
                stored.token, stored.entitlement = issued.token, issued.entitlement
    return accounts


async def _until_each(nodes: list[Presence], *, online: bool) -> None:
    with tasks.timeout(_GIVE_UP_SECONDS):
        while nodes := [node for node in nodes if node.online != online]:
            await tasks.sleep(0.02)
