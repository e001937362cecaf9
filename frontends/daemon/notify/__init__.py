"""The hub part that sends notifications. This file keeps the targets, in `notify.json`."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import re

from strixcore.engine import tasks
from strixcore.engine.caller import SOCKET, Caller
from strixcore.engine.dispatch import Call
from strixcore.engine.link.timing import time_scale
from strixcore.engine.ops.notifications import AddTarget, Notifications
from strixcore.errors import BadRequest, NotFound, StrixError, Unavailable, did_you_mean
from strixcore.formats import stored
from strixcore.limits import NOTIFY_TARGETS
from strixcore.results.notifications import DEFAULT_KINDS, NotifyTarget, TargetType

from ..daemon import Daemon
from .checks import Checks
from .delivery import Delivery, Shared
from .sending import Sender
from .targets import Target, scheme_of, url_check

_URL = re.compile(r"[A-Za-z0-9]{1,40}://[^\r\n]*")
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class _File:
    targets: list[Target]


class Notifier:
    """While its file cannot be read, nothing is sent and the file is left as it is."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._path = shared.folder / "notify.json"
        self._loaded: dict[str, Delivery] | None = None

    def views(self) -> list[NotifyTarget]:
        return [delivery.view() for delivery in self.load().values()]

    async def add(self, asked: AddTarget) -> NotifyTarget:
        self.load()
        target = _target(asked)
        if target.type == "desktop":
            await self._shared.sender.check_desktop(target)
        elif target.type == "url" and (
            fault := await self._shared.sender.attempt(target, url_check(target.address))
        ):
            raise BadRequest("bad_url", fault)
        deliveries = self.load()
        others = [delivery.target for delivery in deliveries.values()]
        _check_room(target, others)
        if target.name in deliveries:
            if asked.name:
                raise BadRequest("name_taken", f"a target is called {asked.name}; remove it first")
            numbered = (f"{target.name}-{number}" for number in itertools.count(2))
            name = next(name for name in numbered if name not in deliveries)
            target = dataclasses.replace(target, name=name)
        stored.save(self._path, _File([*others, target]))
        deliveries[target.name] = Delivery(target, self._shared, is_new=True)
        self._follow_nodes()
        return deliveries[target.name].view()

    def remove(self, name: str) -> None:
        removed, deliveries = self._find(name), self.load()
        others = [delivery.target for delivery in deliveries.values() if delivery is not removed]
        stored.save(self._path, _File(others))
        deliveries.pop(name).remove()
        self._follow_nodes()

    async def test(self, name: str | None) -> list[NotifyTarget]:
        deliveries = list(self.load().values()) if name is None else [self._find(name)]
        return await tasks.gather(delivery.test() for delivery in deliveries)

    def load(self) -> dict[str, Delivery]:
        if self._loaded is None:
            targets = {t.name: t for t in (stored.load(self._path, _File) or _File([])).targets}
            self._loaded = {
                name: Delivery(target, self._shared, is_new=False)
                for name, target in targets.items()
            }
            self._follow_nodes()
        return self._loaded

    def _find(self, name: str) -> Delivery:
        if (delivery := self.load().get(name)) is None:
            hint = did_you_mean(name, list(self.load()))
            raise NotFound(
                "target_not_found",
                f"no target is called {name!r}{hint}; `strix notify list` shows them",
            )
        return delivery

    def _follow_nodes(self) -> None:
        wanted = any("node_offline" in each.target.kinds for each in self.load().values())
        self._shared.checks.follow_nodes(wanted)


def _target(asked: AddTarget) -> Target:
    kind: TargetType = "url" if asked.url else "command" if asked.command else "desktop"
    address = (asked.url or asked.command or "").strip()
    if kind == "url" and not _URL.fullmatch(address):
        raise BadRequest("bad_url", "give one Apprise URL, such as ntfys://HOST/TOPIC")
    return Target(
        name=asked.name or (scheme_of(address) if kind == "url" else kind),
        type=kind,
        address=address,
        kinds=list(dict.fromkeys(asked.kinds or DEFAULT_KINDS)),
        with_text=asked.with_message or kind == "command",
        cwd=asked.cwd,
        path=asked.path,
    )


def _check_room(target: Target, others: list[Target]) -> None:
    if len(others) >= NOTIFY_TARGETS:
        raise Unavailable("too_many_targets", f"there are {NOTIFY_TARGETS}; remove some first")
    for other in others:
        same = (other.type, other.address, other.cwd) == (target.type, target.address, target.cwd)
        if same and set(other.kinds) & set(target.kinds):
            raise BadRequest(
                "target_exists",
                f"that is the target {other.name} already, which would be told twice; "
                f"to change it, run `strix notify remove {other.name}` first",
            )


async def start(daemon: Daemon) -> None:
    dispatcher, sessions = daemon.dispatcher, daemon.dispatcher.sessions
    checks = Checks(Call(dispatcher, Caller("notify", SOCKET)))
    scale = time_scale("STRIX_NOTIFY_TIME_SCALE")
    shared = Shared(sessions.log, checks, Sender(sessions.environments), daemon.folder, scale)
    notifier = dispatcher.services[Notifications] = Notifier(shared)
    try:
        notifier.load()
    except StrixError as error:
        _log.warning("no notification is sent: %s", error.message)
