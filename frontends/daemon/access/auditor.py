"""What the audit log says of a call: every change and every refusal, and never a secret."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from strixcore.engine import tasks
from strixcore.engine.caller import Caller, FrontEnd
from strixcore.engine.dispatch import Access
from strixcore.engine.dispatch.definition import Operation
from strixcore.engine.dispatch.dispatcher import Dispatcher
from strixcore.engine.dispatch.nodes import find_node
from strixcore.engine.tasks import scheduler
from strixcore.engine.tasks.scheduler import Timer
from strixcore.errors import Forbidden, StrixError
from strixcore.formats import clock
from strixcore.formats.shapes import JsonObject, members
from strixcore.limits import AUDIT_REFUSALS_A_MINUTE, AUDIT_TEXT_CHARS
from strixcore.results.access import AuditEntry
from strixcore.results.sessions import RunResult, RunResults

from .trail import Trail

_SLOW_CALL_SECONDS = 1
_TYPING = "sessions_send_input"
_TYPING_SECONDS = 10
_MOST_ITEMS = 100
_ID_CHARS = 80


class _Verdict(NamedTuple):
    outcome: str
    code: str | None = None
    """Never the error's message, which may quote what was sent."""


class _Place(NamedTuple):
    """Where something happened, with the names that the node and the session had."""

    node_id: str | None = None
    node: str | None = None
    uuid: str | None = None
    name: str | None = None


_NOWHERE = _Place()


@dataclasses.dataclass
class _Refusals:
    """One caller's, in the current minute."""

    since: float
    recorded: int = 0
    skipped: int = 0


@dataclasses.dataclass
class _Typing:
    """A page sends each key by itself. Those that follow the first make one entry."""

    where: tuple[Caller, _Place]
    timer: Timer
    lengths: Counter[str] = dataclasses.field(default_factory=Counter)


class Auditor:
    def __init__(self, trail: Trail, dispatcher: Dispatcher) -> None:
        self._trail = trail
        self._dispatcher = dispatcher
        self._running: dict[Operation[Any], tuple[Timer, _Place]] = {}
        self._refusals: dict[str, _Refusals] = {}
        self._typing: _Typing | None = None

    def observe(self, caller: Caller, operation: Operation[Any], outcome: object) -> None:
        """The dispatcher's observer."""
        # What needs the right to write is recorded even if it is safe to repeat.
        spec = operation.spec
        if not (spec.changes or spec.access is Access.WRITE or isinstance(outcome, Forbidden)):
            return
        place = self._place_of(operation, outcome)
        if running := self._running.pop(operation, None):
            timer, before = running
            timer.cancel()
            # The call may have removed the node or the session, and its name with it.
            place = _Place(
                before.node_id if before.node else place.node_id,
                before.node or place.node,
                place.uuid,
                place.name or before.name,
            )

        def record() -> None:
            self._record_call(caller, operation, outcome, place)

        if outcome is None and not spec.streams:
            # A long call shows while it runs, and also if the hub never sees its end.
            self._running[operation] = tasks.call_later(_SLOW_CALL_SECONDS, record), place
        else:
            # Still in this turn of the loop, but once the reply is on its way.
            scheduler.current().soon(record)

    def record_refusal(self, front_end: FrontEnd, error: Forbidden) -> None:
        """Record a request that was refused before it named an operation."""
        self._record(Caller("unknown", front_end), "request", {}, _verdict(error))

    def record_change(
        self,
        caller: Caller,
        name: str,
        arguments: JsonObject,
        *,
        node_id: str | None = None,
        error: StrixError | None = None,
    ) -> None:
        """Record a change that is no call of an operation, such as a pairing or a lock."""
        verdict = _verdict(error) if error else _Verdict("ok")
        self._record(caller, name, arguments, verdict, self._named(node_id, None))

    def _place_of(self, operation: Operation[Any], outcome: object) -> _Place:
        # A run on one target names its session only in that target's result.
        targets = outcome.results if isinstance(outcome, RunResults) else []
        sources = (outcome, operation, *(targets if len(targets) == 1 else ()))
        return self._named(_first_id(sources, "node_id"), _first_id(sources, "uuid"))

    def _named(self, node_id: str | None, uuid: str | None) -> _Place:
        """With the names that the hub itself knows. A node's word is not taken for them."""
        dispatcher = self._dispatcher
        node = name = None
        if node_id and dispatcher.fleet:
            with contextlib.suppress(StrixError):
                node = find_node(dispatcher.fleet.nodes(), node_id)
        if uuid and uuid in dispatcher.sessions:
            name = dispatcher.sessions.find(uuid).name
        elif binding := dispatcher.directory.bindings.get(uuid or ""):
            name = binding.name
        if node is None:
            return _Place(node_id, None, uuid, name)
        return _Place(node.node_id, node.name, uuid, name)

    def _record_call(
        self, caller: Caller, operation: Operation[Any], outcome: object, place: _Place
    ) -> None:
        targets = outcome.results if isinstance(outcome, RunResults) else []
        arguments = _arguments(operation)
        for shown_apart in ("nodeId", "uuid"):
            arguments.pop(shown_apart, None)
        verdict = (targets and _verdict_on_targets(targets)) or _verdict(outcome)
        name, where = operation.spec.name, (caller, place)
        typed = caller.front_end.live_view and (name, verdict.outcome) == (_TYPING, "ok")
        typed = typed and arguments.keys() <= {"text", "keys", "mouse"}
        if typed and self._typing and self._typing.where == where:
            self._typing.lengths.update({key: each["length"] for key, each in arguments.items()})
            return
        self._record(caller, name, arguments, verdict, place)
        if typed:
            self._typing = _Typing(where, tasks.call_later(_TYPING_SECONDS, self._end_typing))

    def _end_typing(self) -> None:
        typing, self._typing = self._typing, None
        if typing:
            typing.timer.cancel()
        if typing and typing.lengths:
            caller, place = typing.where
            arguments = {key: {"length": length} for key, length in typing.lengths.items()}
            self._record(caller, _TYPING, arguments, _Verdict("ok"), place)

    def _record(
        self,
        caller: Caller,
        name: str,
        arguments: JsonObject,
        verdict: _Verdict,
        place: _Place = _NOWHERE,
    ) -> None:
        skipped = self._count_refusal(caller) if verdict.outcome == "refused" else 0
        if skipped is None:
            return
        self._end_typing()
        self._trail.append(
            AuditEntry(
                number=self._trail.last + 1,
                time=clock.iso(time.time()),
                caller=caller.name,
                door=caller.front_end.name,
                operation=name,
                node_id=place.node_id,
                node=place.node,
                uuid=place.uuid,
                name=place.name,
                arguments=arguments,
                outcome=verdict.outcome,
                error=verdict.code and verdict.code[:_ID_CHARS],
                skipped=skipped,
            )
        )

    def _count_refusal(self, caller: Caller) -> int | None:
        """How many were skipped before this one, or None to skip it too.

        Someone with no rights must not be able to push the real entries out in a moment.
        """
        now = tasks.now()
        refusals = self._refusals.setdefault(caller.name, _Refusals(now))
        if now - refusals.since >= 60:
            refusals.since, refusals.recorded = now, 0
        if refusals.recorded >= AUDIT_REFUSALS_A_MINUTE:
            refusals.skipped += 1
            return None
        refusals.recorded += 1
        skipped, refusals.skipped = refusals.skipped, 0
        return skipped


def _first_id(sources: Sequence[object], name: str) -> str | None:
    for source in sources:
        if found := getattr(source, name, ""):
            return str(found[:_ID_CHARS])
    return None


def _verdict(outcome: object) -> _Verdict:
    if isinstance(outcome, StrixError):
        return _Verdict("refused" if isinstance(outcome, Forbidden) else "failed", outcome.code)
    return _Verdict("started" if outcome is None else "ok")


def _verdict_on_targets(targets: Sequence[RunResult]) -> _Verdict | None:
    """A fan-out succeeds as a call even if its command began nowhere."""
    failed = [target for target in targets if target.error]
    if not failed:
        return None
    refusal = next((each for each in failed if each.error_kind == Forbidden.kind), None)
    began = any(not target.error or target.goes_on for target in targets)
    return _Verdict(
        "partial" if began else "refused" if refusal else "failed",
        (refusal or failed[0]).error_code,
    )


def _arguments(given: Any) -> JsonObject:
    """The fields of an operation, or of an object among its arguments, that are not defaults."""
    return {
        key: {"length": len(value)} if member.field.metadata.get("private") else _bounded(value)
        for key, member in members(type(given)).items()
        if (value := getattr(given, member.name)) != member.field.default
    }


def _bounded(value: Any, chars: int = AUDIT_TEXT_CHARS) -> Any:
    if isinstance(value, str):
        return (
            value
            if len(value) <= chars
            else f"{value[:chars]}[{len(value) - chars} more characters]"
        )
    if isinstance(value, int):
        return value
    if isinstance(value, dict):
        # A free-form object is an environment, where people keep their keys.
        return {"length": len(value)}
    if isinstance(value, list):
        kept = value[:_MOST_ITEMS]
        more = [f"[{len(value) - len(kept)} more]"] if len(kept) < len(value) else []
        return [_bounded(item, chars // len(kept)) for item in kept] + more
    return _arguments(value) if dataclasses.is_dataclass(value) else value
